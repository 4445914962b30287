"""An effect's ORM session either commits its writes or fails the effect."""

import asyncio
import json
import secrets
from contextlib import suppress

import psycopg
import pytest
from sqlalchemy import create_engine, insert, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from syncledger.authorities.remote.conformance import Samples, delivery_of
from syncledger.db.database import deadline_in
from syncledger.domain.outcomes import Confirmed, NotSent, Refused
from syncledger.kit import Authority, Refuse


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "kit_notes"
    id: Mapped[str] = mapped_column(primary_key=True)
    words: Mapped[str] = mapped_column(default="")


async def effect(connection, steps, decision):
    session = AsyncSession(connection)
    for step in steps:
        match step:
            case "read":
                old = await session.get(Note, "old")
            case "lock":
                await session.get(Note, "old", with_for_update=True)
            case "add":
                session.add(Note(id="new"))
            case "change" | "keep":
                old.words = "!" if step == "change" else ""
            case "delete":
                await session.delete(old)
            case "core":
                await connection.execute(insert(Note).values(id="new"))
            case "disguised":
                await session.execute(text("WITH x AS (INSERT INTO kit_notes VALUES ('new', '')) SELECT 1"))
            case "savepoint":
                async with session.begin_nested():
                    await session.get(Note, "absent")
            case "fail":
                with suppress(DBAPIError):
                    await session.execute(text("SELECT 1 / 0"))
            case "uncounted":
                await connection.execute(text("SET LOCAL track_counts = off"))
            case "refuse":
                raise Refuse("no", "No.")
            case "flush" | "commit" | "rollback" | "close" | "reset":
                await getattr(session, step)()
            case _:
                await connection.execute(insert(Note).values(id=step))


WRITES = "add", "read change", "read delete", "add flush", "read change flush", "disguised", "read core"
LOST = (
    *(f"{writes} {end}" for writes in WRITES for end in ("close", "")),
    *("add reset", "add close read commit", "read commit change close", "add flush savepoint close"),
    *("add flush fail close", "uncounted disguised close"),
)
KEPT = {
    **dict.fromkeys(("add commit close", "read core commit", "core read close", "read close core"), "new old"),
    **dict.fromkeys(("add commit read close", "add commit read"), "new old"),
    **dict.fromkeys(("read close", "read", "lock close", "read keep close", "read fail close"), "old"),
    **dict.fromkeys(("add rollback close", "add flush rollback close", "read delete rollback read close"), "old"),
    "read change commit close": "old!",
    "read delete commit close": "",
}


@pytest.mark.parametrize(
    ("steps", "outcome", "left"),
    [
        *((steps, NotSent, "old") for steps in LOST),
        *((steps, Confirmed, left) for steps, left in KEPT.items()),
        ("add flush refuse", Refused, "old"),
    ],
)
def test_an_effect_is_applied_only_with_its_writes(calm_stack, caplog, steps, outcome, left):
    name, url = "t" + secrets.token_hex(6), calm_stack.store_urls["foundation"]
    authority = Authority(name, effect, database_url=url, token="t" * 32, timeout=20)
    engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url))
    with engine.begin() as connection:
        Base.metadata.drop_all(connection)
        Base.metadata.create_all(connection)
        connection.execute(insert(Note).values(id="old"))
        authority.create_tables(connection)
    changes = [json.dumps(each.split()).encode() for each in ("before", steps, "after")]

    async def apply():
        try:
            return await authority.apply([delivery_of(name, Samples(each), each) for each in changes], deadline_in(20))
        finally:
            await authority.database.close()

    outcomes = asyncio.run(apply())
    assert list(map(type, outcomes)) == [Confirmed, outcome, Confirmed]
    assert ("await session.commit()" in caplog.text) == (outcome is NotSent)
    with engine.connect() as connection:
        assert sorted(connection.scalars(select(Note.id + Note.words))) == ["after", "before", *left.split()]
    engine.dispose()
