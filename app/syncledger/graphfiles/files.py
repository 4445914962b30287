"""Reading and writing a graph file of either format, compressed or not."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from syncledger.graphfiles import graphml, nodelink, writing
from syncledger.graphfiles.model import Choices, Document, Graph, GraphFileError
from syncledger.graphfiles.vocabulary import graph_of


@dataclass(frozen=True, slots=True)
class Format:
    read: Callable[[bytes, Choices], Document]
    write: Callable[[Graph], Iterable[bytes]]
    gzipped: bool = False


_GRAPHML, _JSON = Format(graphml.read, writing.as_graphml), Format(nodelink.read, writing.as_json)
_FORMATS = {"graphml": _GRAPHML, "graphmlz": _GRAPHML, "xml": _GRAPHML, "json": _JSON, "cyjs": _JSON}


def format_of(path: Path, named: str | None = None) -> Format:
    name = path.name.lower()
    if found := _FORMATS.get(named or name.removesuffix(".gz").rpartition(".")[2]):
        return replace(found, gzipped=name.endswith((".gz", ".graphmlz")))
    raise GraphFileError("Its name ends in neither .graphml nor .json. Say which it is with --format.")


def read(data: bytes, format: Format, choices: Choices) -> Graph:
    try:
        data = gzip.decompress(data) if format.gzipped else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GraphFileError(f"This is not gzip that can be read: {error}.") from None
    return graph_of(format.read(data, choices), choices)


def write(graph: Graph, path: Path, format: Format) -> None:
    """A failure leaves an earlier file as it was."""
    data = b"".join(format.write(graph))
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(gzip.compress(data) if format.gzipped else data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
