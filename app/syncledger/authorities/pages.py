"""Reads a store's listing to its end."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from syncledger.db.failures import Cause, StoreFailure
from syncledger.db.paging import Page

log = logging.getLogger(__name__)


async def pages[T](store: str, fetch: Callable[[str | None], Awaitable[Page[T]]]) -> AsyncIterator[list[T]]:
    """Empty pages are left out."""
    cursor, seen = None, set()
    while True:
        page = await fetch(cursor)
        if page.items:
            yield page.items
        if (cursor := page.next_cursor) is None:
            return
        if cursor in seen:
            log.warning("%s gave the same cursor twice, so its listing would never end", store)
            raise StoreFailure(store, Cause.UNREADABLE)
        seen.add(cursor)
