"""Reads a store's listing to its end."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from syncledger.db.failures import Cause, StoreFailure
from syncledger.db.paging import Page

# How far a listing may outgrow what the ledger expects. A store that invents cursors would never end.
SPARE_PAGES, SPARE_ITEMS = 2_000, 1_000_000
log = logging.getLogger(__name__)


async def pages[T](
    store: str, fetch: Callable[[str | None], Awaitable[Page[T]]], expected: float = 0
) -> AsyncIterator[list[T]]:
    """Empty pages are left out. `expected` is about how many items there are."""
    cursor, items = None, 0
    seen: set[int] = set()
    while True:
        page = await fetch(cursor)
        if page.items:
            yield page.items
        if (cursor := page.next_cursor) is None:
            return
        items += len(page.items)
        if hash(cursor) in seen or len(seen) > expected + SPARE_PAGES or items > expected + SPARE_ITEMS:
            log.warning("%s repeats a cursor or lists far more than it was sent, so its listing may never end", store)
            raise StoreFailure(store, Cause.UNREADABLE)
        seen.add(hash(cursor))
