"""What to send, and which page comes next. No I/O, so both clients share it."""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

from syncledger.domain import limits

POLL_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Request[T]:
    method: str
    path: str
    body: Mapping[str, object] | None = None
    query: Mapping[str, Any] = field(default_factory=dict)
    idempotency_key: str | None = None
    repeatable: bool = True  # if it did arrive, a second copy changes nothing more
    insistent: bool = False  # outlasts any outage


def creating(path: str, body: Mapping[str, object] | None, idempotency_key: str | None) -> Request[Any]:
    return Request("POST", path, body, idempotency_key=idempotency_key or str(uuid.uuid4()))


def given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


class Paging(TypedDict, total=False):
    limit: int | None  # of all items; pages are fetched as they are needed
    order: Literal["asc", "desc"]


class Listing[T]:
    def __init__(self, path: str, limit: int | None = None, **query: object) -> None:
        self.pause = 0.0
        self._left = math.inf if limit is None else limit
        self._last: Request[Any] = Request("GET", path, query=given(**query))
        self.request = self._page(self._last.query.get("cursor"))

    def take(self, page: Mapping[str, Any]) -> list[T]:
        """The page's items. Afterwards `request` asks for the next page, or is None."""
        items: list[T] = page["items"]
        self._left -= len(items)
        self.request = self._page(page["next_cursor"]) if page["next_cursor"] else None
        return items

    def _page(self, cursor: str | None) -> Request[Any] | None:
        if self._left <= 0:
            return None
        query = given(cursor=cursor, limit=min(self._left, limits.PAGE_ITEMS))
        return replace(self._last, query={**self._last.query, **query})


class Unpaged[T](Listing[T]):
    """A list that comes whole, and takes no paging parameters."""

    def _page(self, cursor: str | None) -> Request[Any] | None:
        return self._last


class Trail[T](Listing[T]):
    """A list whose last page still has a cursor."""

    def __init__(self, path: str, limit: int | None, cursor: str | None, follow: bool) -> None:
        super().__init__(path, limit, cursor=cursor)
        # Only from the second page on, so that a wrong address is still reported.
        self._last = replace(self._last, insistent=follow)
        self._follow = follow

    def take(self, page: Mapping[str, Any]) -> list[T]:
        items = super().take(page)
        self.pause = POLL_SECONDS if self._follow and not items else 0
        if not items and not self._follow:
            self.request = None
        return items
