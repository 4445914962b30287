"""Reading and writing a graph file of either format."""

import os
from pathlib import Path
from types import ModuleType

from syncledger.graphfiles import graphml, nodelink
from syncledger.graphfiles.model import Graph, GraphFileError
from syncledger.graphfiles.vocabulary import Vocabulary, graph_of, networkx_of

_FORMATS = {"graphml": graphml, "xml": graphml, "json": nodelink}


def format_of(path: Path, named: str | None) -> ModuleType:
    if found := _FORMATS.get(named or path.suffix[1:].lower()):
        return found
    raise GraphFileError("Its name ends in neither .graphml nor .json. Say which it is with --format.")


def read(data: bytes, format: ModuleType, vocabulary: Vocabulary) -> Graph:
    return graph_of(format.read(data), vocabulary)


def write(graph: Graph, path: Path, format: ModuleType) -> None:
    """A failure leaves an earlier file as it was."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            format.write(networkx_of(graph, format.can_hold), file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
