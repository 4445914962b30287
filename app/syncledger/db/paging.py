"""Pages by key, so that the last page of a list costs what the first does."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from sqlalchemy import BigInteger, ColumnElement, Integer, Select, Uuid, bindparam, func, select

from syncledger.db.database import Transaction
from syncledger.db.rows import Query
from syncledger.domain import limits
from syncledger.domain.problems import InvalidRequest

Order = Literal["asc", "desc"]
Position = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Text = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]


@dataclass(frozen=True, slots=True)
class Paging:
    limit: int = 100
    cursor: str | None = None
    order: Order = "asc"


@dataclass(frozen=True, slots=True)
class Page[T]:
    items: list[T]
    next_cursor: str | None


def cursor_at(key: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")


def key_in(cursor: str, key_type: Any, pointer: str = "/query/cursor") -> Any:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=key_type)
    except ValueError, msgspec.MsgspecError:
        raise InvalidRequest.at(pointer, "Not a cursor of this list. Send next_cursor as you got it.") from None


def page_of[T](items: list[T], paging: Paging) -> Page[T]:
    """For a short list that is already in memory."""
    start = key_in(paging.cursor, Position) if paging.cursor else 0
    end = start + paging.limit
    ordered = items if paging.order == "asc" else items[::-1]
    return Page(ordered[start:end], cursor_at(end) if end < len(items) else None)


class Listing[T]:
    """A list with optional filters.

    `rows` is given the names of the filters in use and returns a statement, which takes each as a parameter.
    A statement with a `size` column is also cut off by bytes.
    """

    def __init__(self, rows: Callable[[frozenset[str]], Select[Any]], key: str, row_type: type[T]) -> None:
        self._rows = rows
        self._key = key
        self._row_type = row_type
        self._shapes: dict[tuple[frozenset[str], Order, bool], tuple[Query[T], Any]] = {}

    async def page(self, tx: Transaction, paging: Paging, **filters: Any) -> Page[T]:
        filters = {name: value for name, value in filters.items() if value is not None}
        shape = frozenset(filters), paging.order, paging.cursor is not None
        if shape not in self._shapes:
            self._shapes[shape] = self._build(*shape)
        query, key_type = self._shapes[shape]
        if paging.cursor is not None:
            after = key_in(paging.cursor, key_type)
            filters["after"] = str(after) if key_type is UUID else after

        rows = await query.all(tx, most=paging.limit + 1, **filters)
        cut_by_size = sum(getattr(row, "size", 0) for row in rows) >= limits.BATCH_BYTES
        items = rows[: paging.limit]
        more = len(rows) > paging.limit or cut_by_size
        return Page(items, cursor_at(getattr(items[-1], self._key)) if more else None)

    def _build(self, filters: frozenset[str], order: Order, resumed: bool) -> tuple[Query[T], Any]:
        statement = self._rows(filters)
        key = statement.selected_columns[self._key]
        if resumed:
            after = bindparam("after", type_=BigInteger if isinstance(key.type, Integer) else key.type)
            statement = statement.where(key > after if order == "asc" else key < after)
        statement = statement.order_by(_ordered(key, order)).limit(bindparam("most", type_=Integer))
        if "size" in statement.selected_columns:
            rows = statement.subquery()
            bytes_before = func.sum(rows.c.size).over(order_by=_ordered(rows.c[self._key], order)) - rows.c.size
            summed = select(rows, bytes_before.label("bytes_before")).subquery()
            statement = select(summed).where(summed.c.bytes_before < limits.BATCH_BYTES)
        key_type = UUID if isinstance(key.type, Uuid) else Position if isinstance(key.type, Integer) else _Text
        return Query(statement, self._row_type), key_type


def _ordered(key: ColumnElement[Any], order: Order) -> ColumnElement[Any]:
    return key.asc() if order == "asc" else key.desc()
