"""Effects that go wrong, on a real database."""

import asyncio
import json
import secrets
from contextlib import suppress

import psycopg
import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncSession

from syncledger.authorities.remote.conformance import Samples, delivery_of
from syncledger.db.database import deadline_in
from syncledger.domain.outcomes import Confirmed, NotSent, Refused
from syncledger.kit import Authority, Refuse

TOKEN = "t" * 32
DEFERRED = "DEFERRABLE INITIALLY DEFERRED"
ENDINGS = (
    "COMMIT",
    "END",
    "COMMIT AND CHAIN",
    "COMMIT; BEGIN",
)
ROLLBACKS = (
    "/* a comment */ ROLLBACK",
    "rollback and chain; INSERT INTO {table} VALUES ('alone'); COMMIT",
    "SELECT 1; ABORT; INSERT INTO {table} VALUES ('alone')",
    "/* a /* nested */ comment */ ROLLBACK; INSERT INTO {table} VALUES ('alone')",
    "SELECT 1; -- a comment\n ROLLBACK; INSERT INTO {table} VALUES ('alone')",
)
ON_THE_DRIVER = "ROLLBACK", "ROLLBACK AND CHAIN", "ROLLBACK; BEGIN; SAVEPOINT sa_savepoint_1; SAVEPOINT sa_savepoint_2"


async def effect(connection, change, decision):
    await connection.execute(text(f"INSERT INTO {change['table']} VALUES (:value)"), change)
    match change["value"]:
        case "raises":
            raise KeyError
        case "sends a NUL":
            await connection.execute(text("SELECT :value"), {"value": "\0"})
        case "hides an error":
            with pytest.raises(DBAPIError):
                await connection.execute(text("SELECT 1 / 0"))
        case "commits":
            await connection.commit()
        case "rolls back":
            await connection.rollback()
        case sql if sql in ENDINGS:
            with suppress(DBAPIError, RuntimeError):
                await connection.execute(text(sql.format(**change)))
            await connection.execute(text(f"INSERT INTO {change['table']} VALUES ('later')"))
        case sql if sql in ("COMMIT;", *ROLLBACKS):
            await connection.execute(text(sql.format(**change)))
        case sql if sql in ON_THE_DRIVER:
            await (await connection.get_raw_connection()).driver_connection.execute(sql)
        case "returns too much":
            return {"text": "x" * 20_000}
        case "returns no object":
            return [1]
        case "breaks a deferred constraint":
            await connection.execute(text(f"UPDATE {change['table']} SET parent = 'none' WHERE value = :value"), change)
        case "after":
            await connection.execute(text(f"DELETE FROM {change['table']} WHERE value = :value"), change)
            async with AsyncSession(connection) as session:  # as the docs advise
                await session.execute(text(f"INSERT INTO {change['table']} VALUES (:value)"), change)
                await session.commit()
        case "refuses":
            raise Refuse("not_now", "Later.", "degraded")
        case "commits a session and refuses":
            async with AsyncSession(connection) as session:
                await session.execute(text(f"INSERT INTO {change['table']} VALUES ('more')"))
                await session.commit()
            raise Refuse("no", "No.")
    return None


@pytest.fixture
def url(calm_stack):
    return calm_stack.store_urls["foundation"]


@pytest.mark.parametrize(
    ("bad", "outcome"),
    [
        *((bad, NotSent) for bad in ("raises", "sends a NUL", "hides an error", "commits", "rolls back")),
        *((bad, NotSent) for bad in ("returns too much", "returns no object", "breaks a deferred constraint")),
        *((bad, NotSent) for bad in ("COMMIT;", *ENDINGS, *ROLLBACKS, *ON_THE_DRIVER)),
        *((bad, Refused) for bad in ("refuses", "commits a session and refuses")),
    ],
)
def test_a_bad_effect_leaves_nothing_and_fails_no_neighbour(url, bad, outcome):
    name = "t" + secrets.token_hex(6)
    authority = Authority(name, effect, database_url=url, token=TOKEN)
    engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url))
    with engine.begin() as connection:
        connection.execute(text(f"CREATE TABLE {name} (value text UNIQUE, parent text)"))
        connection.execute(text(f"ALTER TABLE {name} ADD FOREIGN KEY (parent) REFERENCES {name} (value) {DEFERRED}"))
        authority.create_tables(connection)
        authority.create_tables(connection)
    changes = [json.dumps({"table": name, "value": value}).encode() for value in ("before", bad, "after")]

    async def apply():
        try:
            return await authority.apply([delivery_of(name, Samples(each), each) for each in changes], deadline_in(20))
        finally:
            await authority.database.close()

    outcomes = asyncio.run(apply())
    assert list(map(type, outcomes)) == [Confirmed, outcome, Confirmed]
    assert not getattr(outcomes[1], "outage", False)
    with engine.connect() as connection:
        assert sorted(connection.scalars(text(f"SELECT value FROM {name}"))) == ["after", "before"]
    engine.dispose()


def test_health_and_drift_need_no_receipts_table(url):
    async def drift(connection, project):
        return list(await connection.scalars(text("SELECT 'documents/' || :project"), {"project": project}))

    async def ask():
        authority = Authority("unmade", effect, database_url=url, token=TOKEN, drift=drift)
        try:
            return (await authority.health()).detail, (await authority.drift("p", None)).items
        finally:
            await authority.database.close()

    assert asyncio.run(ask()) == (
        "The authority's tables are missing or of another release. Call its create_tables.",
        ["documents/p"],
    )


@pytest.mark.parametrize("wrong", [{"name": "Search"}, {"name": "graph"}, {"token": ""}, {"database_url": "mysql://"}])
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))} "):
        Authority(**{"name": "search", "effect": effect, "database_url": "postgresql://", "token": TOKEN} | wrong)
