"""The folder that holds one settlement. Nothing outside it is read, and nothing in it is replaced."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from syncledger.domain.values import new_id

# Room for the longest answer: 10,000 resources with the longest ids.
MOST_BYTES = 64 * 1024 * 1024
_NOT_IN_A_NAME = re.compile(r"[\\\0\ud800-\udfff]")  # the last are bytes that are not UTF-8


class BadFile(Exception):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path}: {fault}")
        self.path = path


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def fault(self, name: str, fault: str) -> BadFile:
        return BadFile(self.root / name, fault)

    def name_of(self, output: Path) -> str:
        """Documents name each other by relative paths, which is what lets the folder move."""
        if os.path.realpath(output.parent) != os.path.realpath(self.root):
            raise BadFile(output, f"It must be in the same folder as its input, {self.root}.")
        return output.name

    def read(self, name: str) -> bytes:
        with self._file(name) as path:
            if path.stat().st_size > MOST_BYTES or not path.is_file():
                raise BadFile(path, "It is not a regular file of at most 64 MiB.")
            return path.read_bytes()

    def write(self, name: str, data: bytes) -> None:
        with self._file(name) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                _create(path, data)
        if self.read(name) != data:
            raise self.fault(name, "It exists with other content, and is left as it is. Choose another output.")

    @contextmanager
    def _file(self, name: str) -> Iterator[Path]:
        steps = name.split("/")
        if {"", ".", ".."} & set(steps) or _NOT_IN_A_NAME.search(name):
            raise self.fault(name, f"It is not a plain path inside {self.root}.")
        path = self.root
        try:
            for step in steps:
                path /= step
                if path.is_symlink():
                    raise BadFile(path, "It is a symbolic link.")
            yield path
        except OSError as error:
            raise self.fault(name, f"{error.strerror}.") from None


def _create(path: Path, data: bytes) -> None:
    """Whole or not at all. Unlike a rename, a link cannot replace what another process has just written."""
    partial = path.with_name(f".{new_id()}.partial")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileExistsError):
            os.link(partial, path)
    finally:
        partial.unlink(missing_ok=True)
