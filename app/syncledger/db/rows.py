"""Rows in and out as JSON: one parameter for a whole batch, and one decoder call for each row read."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

import msgspec
from sqlalchemy import (
    ClauseElement,
    Column,
    ColumnElement,
    FromClause,
    Select,
    Table,
    Text,
    and_,
    bindparam,
    cast,
    func,
    literal,
    literal_column,
    make_url,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.selectable import CTE

from syncledger.db.database import Transaction
from syncledger.db.pool import note_message

Lock = Literal["update", "share"]

ONE: ColumnElement[int] = literal_column("1")
_DIALECT = make_url("postgresql+psycopg://").get_dialect()(paramstyle="pyformat")  # type: ignore[call-arg]
_encode = msgspec.json.Encoder().encode


def packed(value: object) -> str:
    return _encode(value).decode()


def constant(word: str) -> ColumnElement[str]:
    """One of our own words, written into the statement. A parameter would hide a partial index from a prepared plan."""
    assert word.isidentifier()
    return literal_column(f"'{word}'", Text)


def given(parameter: str, *columns: Column[Any]) -> FromClause:
    """The rows in a `packed` parameter, in their order. Each is an array, which PostgreSQL reads twice as fast as an
    object. JSON columns travel as text, since it refuses to unpack a NUL but will store JSON that spells one."""
    rows = func.jsonb_array_elements(cast(bindparam(parameter, type_=Text), JSONB)).column_valued("r")
    texts = (rows.op("->>", return_type=Text)(literal_column(str(place))) for place in range(len(columns)))
    typed = (
        (text if isinstance(each.type, Text) else cast(text, each.type)).label(each.name)
        for text, each in zip(texts, columns, strict=True)
    )
    return select(*typed).subquery()


def keys_of(keys: Iterable[Sequence[Any]]) -> str:
    """A parameter for `given`. Sorted, so that all who lock these rows do it in the same order."""
    return packed(sorted(set(keys)))  # type: ignore[type-var]


def matching(table: FromClause, *names: str) -> ColumnElement[bool]:
    """Each named column equals the parameter of the same name."""
    return and_(true(), *(table.c[name] == bindparam(name) for name in sorted(names)))


def lookup(table: Table, keys: FromClause | str, *columns: Any, lock: Lock | None = None) -> Select[Any]:
    """The row of each key, found through the primary key one by one, whatever the table's statistics say."""
    keys = given(keys, *table.primary_key) if isinstance(keys, str) else keys
    row = select(*columns or [table]).select_from(table).where(same_key(table, keys)).correlate(keys).limit(ONE)
    found = (row.with_for_update(of=table, read=lock == "share", key_share=lock == "update") if lock else row).lateral()
    return select(found).select_from(keys.join(found, true()))


def stored_fingerprint(value: ColumnElement[Any]) -> ColumnElement[str]:
    """The fingerprint of a JSON column's bytes as they are now."""
    return literal("sha256:") + func.encode(func.sha256(func.convert_to(cast(value, Text), "UTF8")), "hex", type_=Text)


def as_object(statement: Select[Any]) -> ColumnElement[Any]:
    """A correlated query's only row, as a JSON column."""
    rows = statement.subquery()
    return select(func.row_to_json(rows.table_valued())).select_from(rows).scalar_subquery()


def as_array(statement: Select[*tuple[Any, ...]]) -> ColumnElement[Any]:
    """A query's rows, as a JSON column."""
    rows = statement.subquery()
    array = func.coalesce(func.json_agg(rows.table_valued()), literal_column("'[]'"))
    return select(array).select_from(rows).scalar_subquery()


class Compiled:
    """A statement that is compiled once. SQLAlchemy's own cache would hash the whole tree on every call."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement

    @cached_property
    def _compiled(self) -> tuple[str, dict[str, Any]]:
        compiled = self._statement.compile(dialect=_DIALECT)
        assert isinstance(compiled, SQLCompiler)
        return str(compiled), {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}

    async def run(self, tx: Transaction, parameters: dict[str, Any]) -> Sequence[Any]:
        sql, constants = self._compiled
        note_message(tx, (each for each in parameters.values() if type(each) is str))
        return (await tx.exec_driver_sql(sql, constants | parameters)).all()


class Query[T]:
    """A statement whose rows are read into `row_type`."""

    def __init__(self, statement: Select[*tuple[Any, ...]] | CTE, row_type: type[T]) -> None:
        rows = statement if isinstance(statement, CTE) else statement.subquery()
        self._statement = Compiled(select(cast(func.row_to_json(rows.table_valued()), Text)).select_from(rows))
        self._decode = msgspec.json.Decoder(row_type).decode

    async def all(self, tx: Transaction, **parameters: Any) -> list[T]:
        rows = [row for (row,) in await self._statement.run(tx, parameters)]
        note_message(tx, [max(rows, key=len, default="")])
        return list(map(self._decode, rows))

    async def first(self, tx: Transaction, **parameters: Any) -> T | None:
        return next(iter(await self.all(tx, **parameters)), None)

    async def one(self, tx: Transaction, **parameters: Any) -> T:
        (row,) = await self.all(tx, **parameters)
        return row


def same_key(table: Table | FromClause, keys: FromClause) -> ColumnElement[bool]:
    return and_(*(each == keys.c[each.name] for each in table.primary_key))
