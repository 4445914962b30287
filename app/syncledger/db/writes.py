"""All of a transaction's writes as one statement, with one parameter for each table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import count
from operator import attrgetter, itemgetter
from typing import Any, Literal

import msgspec
from sqlalchemy import (
    ARRAY,
    JSON,
    Column,
    ColumnElement,
    FromClause,
    Select,
    Table,
    Text,
    any_,
    cast,
    column,
    delete,
    false,
    func,
    literal_column,
    select,
    tuple_,
    update,
)
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.sql import dml
from sqlalchemy.sql.selectable import CTE

from syncledger.db.database import Transaction
from syncledger.db.rows import ONE, Compiled, given, packed, same_key

Row = dict[str, Any] | msgspec.Struct

_write_numbers = count()
_by_parameter = attrgetter("parameter")


class Write:
    """A way to change one table with a list of rows. Run it with `write`.

    With `gate`, a row is written only if that write, in the same statement, changed the row whose key it also holds.
    """

    statement: dml.Insert | dml.Update | dml.Delete

    def __init__(self, table: Table, columns: Sequence[Column[Any]], gate: Swap | None = None) -> None:
        self.parameter = f"{table.name}_{next(_write_numbers)}"
        columns = list({each.name: each for each in (*(gate.key if gate else ()), *columns)}.values())
        self._rows = given(self.parameter, *columns)
        if gate:
            passed = tuple_(*(self._rows.c[each.name] for each in gate.key)).in_(select(gate.cte))
            self._rows = select(self._rows).where(passed).subquery()
        names = [each.name for each in columns]
        self._items, self._attributes = itemgetter(*names), attrgetter(*names)
        self._as_text = [
            (place, packed if isinstance(each.type, JSON) else _array_literal)
            for place, each in enumerate(columns)
            if isinstance(each.type, JSON | ARRAY)
        ]

    @cached_property
    def cte(self) -> CTE:
        return self.statement.cte(f"write_{self.parameter}")

    def pack(self, rows: Sequence[Row]) -> str:
        """The rows are all dicts, or all structs."""
        values_of: Callable[[Any], Any] = self._items if isinstance(rows[0], dict) else self._attributes
        if not self._as_text:
            return packed(list(map(values_of, rows)))
        flat = list(map(list, map(values_of, rows)))
        for place, as_text in self._as_text:
            for values in flat:
                if values[place] is not None:
                    values[place] = as_text(values[place])
        return packed(flat)


class Insert(Write):
    def __init__(
        self, table: Table, existing: Literal["fail", "keep", "replace"] = "fail", gate: Swap | None = None
    ) -> None:
        columns = [each for each in table.c if each.server_default is None]
        super().__init__(table, columns, gate)
        names = [each.name for each in columns]
        statement = insert(table).from_select(names, select(*(self._rows.c[name] for name in names)))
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
        self.statement = _update(table, self._rows, names)


class Swap(Write):
    """Sets some columns of each row whose `version` is still `expected_version`. `write` returns their keys."""

    def __init__(self, table: Table, *names: str) -> None:
        self.key = list(table.primary_key)
        expected = Column("expected_version", table.c.version.type)
        super().__init__(table, [*self.key, *(table.c[name] for name in names), table.c.version, expected])
        unchanged = table.c.version == self._rows.c.expected_version
        self.statement = _update(table, self._rows, (*names, "version")).where(unchanged).returning(*self.key)


class Delete(Write):
    """Removes rows that no other transaction can be changing, or with `contested`, leaves those to the other."""

    def __init__(self, table: Table, gate: Swap | None = None, contested: bool = False) -> None:
        super().__init__(table, list(table.primary_key), gate)
        places = select(_place_of(table, self._rows, contested)).select_from(self._rows)
        self.statement = delete(table).where(_place(table) == any_(func.array(places.scalar_subquery())))


Writes = Mapping[Write, Sequence[Row]]


async def write(tx: Transaction, writes: Writes) -> set[tuple[str, ...]]:
    """Each row may be changed only once, since all of this is one statement."""
    wanted = tuple(sorted((each for each, rows in writes.items() if rows), key=_by_parameter))
    if not wanted:
        return set()
    swapped = await _combined(wanted).run(tx, {each.parameter: each.pack(writes[each]) for each in wanted})
    return set(map(tuple, swapped))


@cache
def _combined(writes: tuple[Write, ...]) -> Compiled:
    swapped = [cast(column, Text) for each in writes if isinstance(each, Swap) for column in each.cte.c]
    result = select(*swapped) if swapped else select(ONE).where(false())
    return Compiled(result.add_cte(*(each.cte for each in writes)))


def _update(table: Table, rows: FromClause, names: Iterable[str]) -> dml.Update:
    return update(table).values({name: rows.c[name] for name in names}).where(_place(table) == _place_of(table, rows))


def _array_literal(names: object) -> str:
    """Without control characters, which no name has, JSON and PostgreSQL quote strings alike."""
    return "{" + packed(names)[1:-1] + "}"


def _place(table: Table) -> ColumnElement[Any]:
    return literal_column(f"{table.fullname}.ctid")


def _place_of(table: Table, keys: FromClause, unless_locked: bool = False) -> ColumnElement[Any]:
    # A plain join would leave the planner free to read the whole table.
    same = table.alias()
    place: Select[Any] = select(column("ctid")).select_from(same).where(same_key(same, keys)).correlate(keys)
    return (place.with_for_update(skip_locked=True) if unless_locked else place).scalar_subquery()


def locked_or_added(table: Table, keys: str, **defaults: str) -> CTE:
    """Locks the row of each key in the parameter `keys` names, or adds it. `defaults` are SQL literals."""
    rows = select(given(keys, *table.primary_key), *map(literal_column, defaults.values()))
    any_column = next(iter(defaults))
    return (
        insert(table)
        .from_select([*table.primary_key.columns.keys(), *defaults], rows)
        .on_conflict_do_update(index_elements=list(table.primary_key), set_={any_column: table.c[any_column]})
        .returning(table)
        .cte()
    )
