"""All that operator commands print goes through here, where users' text is made safe for a terminal."""

import json
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import typer
lazy from msgspec import to_builtins  # spells times as the service does, so that `frozen` keeps its fingerprint
lazy from rich.cells import cell_len

from syncledger.cli.errors import Exit

Columns = Mapping[str, Callable[[Any], object]]
_JOINERS = "\u200c\u200d"  # invisible, but part of Persian and of emoji


def safe(text: str) -> str:
    """Spells out whatever could move the cursor, start a line or reorder one."""
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or each in _JOINERS or unicodedata.category(each) == "Zs" else ascii(each)[1:-1]
        for each in text
    )


def say(line: str = "", colour: str | None = None, err: bool = False) -> None:
    typer.secho(safe(line), fg=colour, err=err)


def tell(line: str) -> None:
    """What is not the result goes to standard error."""
    say(line, err=True)


def print_json(value: object, indent: int | None = 2) -> None:
    """In ASCII, which is safe for a terminal too."""
    typer.echo(json.dumps(value, indent=indent, default=to_builtins))


def text_of(value: object) -> str:
    match value:
        case None | "" | []:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case datetime():
            return f"{value:%Y-%m-%dT%H:%M:%SZ}"
        case list():
            return ", ".join(map(text_of, value))
        case dict():
            return ", ".join(f"{name}={text_of(each)}" for name, each in value.items())
    return str(value)


def columns(*names: str, **computed: Callable[[Any], object]) -> Columns:
    def field(name: str) -> Callable[[Any], object]:
        return lambda item: item[name]

    return {name: field(name) for name in names} | computed


def table(items: Iterable[object], shown: Columns) -> None:
    """One line an item and nothing cut off, so that ids can be copied and lines searched."""
    rows = [[text_of(value(item)) for value in shown.values()] for item in items]
    if rows:
        _aligned([[name.upper() for name in shown], *rows])
    else:
        tell("None.")


def fields(values: Mapping[str, object], err: bool = False) -> None:
    _aligned([[name, text_of(value)] for name, value in values.items()], err)


def listing(items: Iterable[object], shown: Columns, as_json: bool, limit: int = 0) -> None:
    """With a `limit`, `items` has one more if the list goes on."""
    found = list(items)
    kept = found[: limit or None]
    if as_json:
        print_json(kept)
    else:
        table(kept, shown)
    if len(found) > len(kept):
        tell(f"These are the newest {limit:,}. --limit 0 lists all.")


def one_more(limit: int) -> int | None:
    return limit + 1 if limit else None


def result[T](value: T, as_json: bool, show: Callable[[T], None], needs_attention: bool = False) -> None:
    if as_json:
        print_json(value)
    else:
        show(value)
    if needs_attention:
        raise typer.Exit(Exit.NEEDS_ATTENTION)


def _aligned(rows: Sequence[Sequence[str]], err: bool = False) -> None:
    cells = [[safe(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )
    typer.echo("\n".join(lines), err=err)
