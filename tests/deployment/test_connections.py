"""Which connections go back to the pool."""

import asyncio

import pytest
from sqlalchemy import Integer, Text, bindparam, func, select

from syncledger.db.database import LARGE_MESSAGE, Database
from syncledger.db.rows import Query
from syncledger.ledger import tables

EXCHANGE = Query(
    select(
        func.pg_backend_pid().label("pid"),
        func.length(bindparam("sent", type_=Text)),
        func.repeat("x", bindparam("answered", type_=Integer)),
    ),
    dict,
)


@pytest.mark.parametrize(
    ("sent", "answered", "kept"),
    [(LARGE_MESSAGE // 2, LARGE_MESSAGE // 2, True), (LARGE_MESSAGE + 1, 0, False), (0, LARGE_MESSAGE + 1, False)],
)
def test_a_connection_whose_buffers_have_grown_is_not_kept(stack, sent, answered, kept):
    async def two_backends():
        database, pids = Database(tables.metadata, stack.store_urls["ledger"], timeout=60), []
        for _ in range(2):
            async with database.read() as tx:
                pids.append((await EXCHANGE.one(tx, sent="x" * sent, answered=answered))["pid"])
        await database.close()
        return pids

    first, second = asyncio.run(two_backends())
    assert (first == second) is kept
