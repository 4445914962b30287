"""Which connections stay in the pool."""

import asyncio
import secrets
from urllib.parse import urlsplit

import psycopg
import pytest
from sqlalchemy import Integer, Text, bindparam, func, select

from syncledger.db.database import Database
from syncledger.db.pool import LARGE_MESSAGE
from syncledger.db.rows import Query
from syncledger.ledger import tables

ECHO = Query(
    select(
        func.pg_backend_pid().label("pid"),
        func.repeat(bindparam("text", type_=Text), bindparam("times", type_=Integer)),
    ),
    dict,
)


def backends_used(url, text, times):
    """By three transactions in a row."""

    async def pids():
        database = Database(tables.metadata, url, timeout=60)
        for _ in range(3):
            async with database.read() as tx:
                yield (await ECHO.one(tx, text=text, times=times))["pid"]
        await database.close()

    async def count():
        return len({pid async for pid in pids()})

    return asyncio.run(count())


@pytest.fixture(autouse=True)
def patient_renewal(monkeypatch):
    monkeypatch.setattr("syncledger.db.pool._RENEWAL_SECONDS", 60)


@pytest.mark.parametrize("character", ["x", "界"])
def test_a_connection_whose_buffers_have_grown_is_replaced(stack, character):
    url, many = stack.store_urls["ledger"], LARGE_MESSAGE // len(character.encode()) + 1
    assert backends_used(url, character * (many // 2), times=1) == 1
    assert backends_used(url, character * many, times=0) == 3
    assert backends_used(url, character, times=many) == 3


def test_it_is_kept_if_the_server_takes_no_other(stack):
    url, role = stack.store_urls["ledger"], "only_" + secrets.token_hex(4)
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{role}' CONNECTION LIMIT 1")
    address = urlsplit(url)
    limited = address._replace(netloc=f"{role}:{role}@{address.hostname}:{address.port}").geturl()
    assert backends_used(limited, "x", times=LARGE_MESSAGE + 1) == 1


@pytest.mark.parametrize(("options", "most"), [({}, 8), ({"pool_size": 3}, 3)])
def test_the_pool_has_its_size(stack, options, most):
    async def backend(database):
        async with database.read() as tx:
            return (await ECHO.one(tx, text="", times=0))["pid"]

    async def backends():
        database = Database(tables.metadata, stack.store_urls["ledger"], timeout=60, **options)
        used = await asyncio.gather(*(backend(database) for _ in range(100)))
        await database.close()
        return set(used)

    assert len(asyncio.run(backends())) == most
