"""`backup` and `restore`, for embedded databases."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from syncledger.cli.errors import CommandFailed, Exit
from syncledger.cli.starting import read
from syncledger.embedded import dumps
from syncledger.embedded.folder import default_folder
from syncledger.settings import PREFIX, Settings


def back_up(backup: Path, data_dir: Path | None) -> None:
    folder = _data_folder(data_dir)
    with _naming_files():
        dumps.back_up(folder, backup.resolve())
    typer.echo(f"Backed up {folder} to {backup}")


def restore(backup: Path, data_dir: Path | None, replace: bool) -> None:
    folder = _data_folder(data_dir)
    with _naming_files():
        before = set(folder.glob("replaced-*"))
        restored = dumps.restore(backup.resolve(), folder, replace)
    typer.echo(f"Restored in {folder}: {', '.join(restored)}")
    for aside in set(folder.glob("replaced-*")) - before:
        typer.echo(f"What was there before is in {aside}. Delete it when you no longer need it.")
    typer.echo("Start the service, then run `syncledger audit --repair` for each project.")


def _data_folder(data_dir: Path | None) -> Path:
    if not data_dir and read(Settings).store_urls:
        raise CommandFailed(
            f"this is for embedded databases, but {PREFIX}DATABASE_URL is set. "
            "Use pg_dump and pg_restore on your own databases, or pass --data-dir.",
            Exit.USAGE,
        )
    return (data_dir or default_folder()).resolve()


@contextmanager
def _naming_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandFailed(error) from None
