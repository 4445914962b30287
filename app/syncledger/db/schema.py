"""Building blocks for table definitions."""

from typing import Any

from sqlalchemy import Column, DateTime, Index, MetaData, Text, Uuid, text

# Byte order: faster than a locale's, the same on every server, and the same as Python's.
Name = Text(collation="C")
Id = Uuid(as_uuid=False)
Time = DateTime(timezone=True)


def store_metadata(name: str, revision: str) -> MetaData:
    """`revision` is the migration that the code expects the store to be at."""
    return MetaData(schema=name, info={"revision": revision})


def key(name: str, type_: Any) -> Column[Any]:
    return Column(name, type_, primary_key=True, autoincrement=False)


def required(name: str, type_: Any) -> Column[Any]:
    return Column(name, type_, nullable=False)


def filter_index(name: str, project: str, filtered: str, order: str) -> Index:
    """For listing by one column.

    The predicate is always true. It hides the index from queries that do not name that column: while a table is
    young, the planner would otherwise pick it for lookups by primary key and read the whole project each time.
    """
    return Index(name, project, filtered, order, postgresql_where=text(f"{filtered} IS NOT NULL"))
