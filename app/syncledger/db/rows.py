"""Rows in and out as JSON: one parameter for a whole batch, and one statement for all of a transaction's writes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import count
from operator import attrgetter, itemgetter
from typing import Any, Generic, Literal, TypeVar

import msgspec
from sqlalchemy import (
    ARRAY,
    JSON,
    Column,
    ColumnElement,
    Executable,
    FromClause,
    Select,
    Table,
    Text,
    and_,
    any_,
    bindparam,
    cast,
    column,
    delete,
    func,
    literal,
    literal_column,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import JSONB, insert
from sqlalchemy.sql.dml import UpdateBase
from sqlalchemy.sql.selectable import CTE

from syncledger.db.database import Transaction

T = TypeVar("T")
Row = dict[str, Any] | msgspec.Struct
Lock = Literal["update", "share"]

ONE: ColumnElement[int] = literal_column("1")
_encode = msgspec.json.Encoder().encode
_write_numbers = count()
_by_parameter = attrgetter("parameter")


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
    row = select(*columns or [table]).select_from(table).where(_same_key(table, keys)).correlate(keys).limit(ONE)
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


class Query(Generic[T]):
    """A statement whose rows are read into `row_type`."""

    def __init__(self, statement: Select[Any] | CTE, row_type: type[T]) -> None:
        rows = statement if isinstance(statement, CTE) else statement.subquery()
        self._statement = select(cast(func.row_to_json(rows.table_valued()), Text)).select_from(rows)
        self._decode = msgspec.json.Decoder(row_type).decode

    async def all(self, tx: Transaction, **parameters: Any) -> list[T]:
        return [self._decode(row) for (row,) in await tx.execute(self._statement, parameters)]

    async def first(self, tx: Transaction, **parameters: Any) -> T | None:
        return next(iter(await self.all(tx, **parameters)), None)

    async def one(self, tx: Transaction, **parameters: Any) -> T:
        (row,) = await self.all(tx, **parameters)
        return row


class Write:
    """A way to change one table with a list of rows. Run it with `write`."""

    statement: UpdateBase

    def __init__(self, table: Table, columns: Sequence[Column[Any]]) -> None:
        self.parameter = f"{table.name}_{next(_write_numbers)}"
        self._rows = given(self.parameter, *columns)
        names = [each.name for each in columns]
        self._items, self._attributes = itemgetter(*names), attrgetter(*names)
        self._as_text = [
            (place, packed if isinstance(each.type, JSON) else _array_literal)
            for place, each in enumerate(columns)
            if isinstance(each.type, JSON | ARRAY)
        ]

    def pack(self, rows: Iterable[Row]) -> str:
        flat = [list(self._items(row) if isinstance(row, dict) else self._attributes(row)) for row in rows]
        for place, as_text in self._as_text:
            for values in flat:
                if values[place] is not None:
                    values[place] = as_text(values[place])
        return packed(flat)


class Insert(Write):
    def __init__(self, table: Table, existing: Literal["fail", "keep", "replace"] = "fail") -> None:
        super().__init__(table, [each for each in table.c if each.server_default is None])
        statement = insert(table).from_select(self._rows.c.keys(), select(self._rows))
        if existing == "keep":
            statement = statement.on_conflict_do_nothing()
        elif existing == "replace":
            others = {each.name: statement.excluded[each.name] for each in table.c if not each.primary_key}
            statement = statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)
        self.statement = statement


class Update(Write):
    """Sets some columns of rows that this transaction has locked."""

    def __init__(self, table: Table, *names: str) -> None:
        super().__init__(table, [*table.primary_key, *(table.c[name] for name in names)])
        values = {name: self._rows.c[name] for name in names}
        self.statement = update(table).values(values).where(_place(table) == _place_of(table, self._rows))


class Delete(Write):
    """Removes rows that no other transaction can be changing."""

    def __init__(self, table: Table) -> None:
        super().__init__(table, list(table.primary_key))
        places = select(_place_of(table, self._rows)).select_from(self._rows)
        self.statement = delete(table).where(_place(table) == any_(func.array(places.scalar_subquery())))


Writes = Mapping[Write, Sequence[Row]]


async def write(tx: Transaction, writes: Writes) -> None:
    """Each row may be changed only once, since all of this is one statement."""
    if wanted := tuple(sorted((each for each, rows in writes.items() if rows), key=_by_parameter)):
        await tx.execute(_combined(wanted), {each.parameter: each.pack(writes[each]) for each in wanted})


@cache
def _combined(writes: tuple[Write, ...]) -> Executable:
    return select(ONE).add_cte(*(each.statement.cte(f"write_{each.parameter}") for each in writes))


def _array_literal(names: object) -> str:
    """Without control characters, which no name has, JSON and PostgreSQL quote strings alike."""
    return "{" + packed(names)[1:-1] + "}"


def _same_key(table: Table | FromClause, keys: FromClause) -> ColumnElement[bool]:
    return and_(*(each == keys.c[each.name] for each in table.primary_key))


def _place(table: Table) -> ColumnElement[Any]:
    return literal_column(f"{table.fullname}.ctid")


def _place_of(table: Table, keys: FromClause) -> ColumnElement[Any]:
    # A plain join would leave the planner free to read the whole table.
    same = table.alias()
    return select(column("ctid")).select_from(same).where(_same_key(same, keys)).correlate(keys).scalar_subquery()
