"""Keeps somebody else's effect from ending the transaction, which would part its writes from its receipt."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, event, text
from sqlalchemy.ext.asyncio import AsyncConnection

_RULE = "An effect may not commit or roll back: that would part it from its receipt. Raise Refuse."
# COMMIT runs a held cursor's query, and this one fails. So the server refuses a commit however it is spelt.
_BAR_COMMIT = text(f"DECLARE syncledger_no_commit CURSOR WITH HOLD FOR SELECT current_setting('{_RULE}')")
# The cursor dies with its transaction, so this also fails unless that is still the one that locked the receipts.
_ALLOW_COMMIT = text("CLOSE syncledger_no_commit")
# No server refuses a rollback, and what follows one in the same text would commit by itself.
_ROLLBACK = re.compile(
    r"(^|;|\*/)(\s|--[^\r\n]*)*+(ABORT|ROLLBACK(?!(\s+WORK|\s+TRANSACTION)?\s+TO\b))\b", re.IGNORECASE
)


def _forbid(_: Connection) -> NoReturn:
    raise RuntimeError(_RULE)


def _screen(connection: Connection, cursor: object, statement: str, *_: object) -> None:
    driver: Any = connection.connection.driver_connection
    if driver.info.transaction_status is TransactionStatus.IDLE or _ROLLBACK.search(statement):
        _forbid(connection)


_GUARDS: dict[str, Callable[..., None]] = {"commit": _forbid, "rollback": _forbid, "before_cursor_execute": _screen}


@asynccontextmanager
async def confined(tx: AsyncConnection) -> AsyncIterator[None]:
    await tx.execute(_BAR_COMMIT)
    for name, guard in _GUARDS.items():
        event.listen(tx.sync_connection, name, guard)
    try:
        yield
    finally:
        for name, guard in _GUARDS.items():
            event.remove(tx.sync_connection, name, guard)
    await tx.execute(_ALLOW_COMMIT)
