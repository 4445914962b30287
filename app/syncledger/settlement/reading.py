"""Documents and answers to bytes and back. What could be read in two ways is refused."""

import json
from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import replace

from syncledger.domain.values import canonical, fingerprint, fingerprint_of
from syncledger.settlement.documents import Document, File
from syncledger.settlement.folder import Folder


def sealed[D: Document](document: D) -> D:
    content = msgspec.to_builtins(document)
    del content["digest"]
    return replace(document, digest=fingerprint_of(content))


def bytes_of(document: Document) -> bytes:
    return msgspec.json.format(canonical(document), indent=2) + b"\n"


def parse[T](folder: Folder, name: str, data: bytes, kind: type[T]) -> T:
    try:
        json.loads(data.decode(), object_pairs_hook=_refuse_duplicates)  # msgspec would keep the last
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise folder.fault(name, f"It is damaged, or another kind of file: {error}.") from None


def read_document[D: Document](folder: Folder, name: str, kind: type[D]) -> tuple[D, File]:
    data = folder.read(name)
    document = parse(folder, name, data, kind)
    if bytes_of(sealed(document)) != data:
        raise folder.fault(name, "It has changed since it was written. Use a copy that is the same byte for byte.")
    return document, File(name, fingerprint(data))


def check_bound(folder: Folder, bound: File, found: str, by: str) -> None:
    if found != bound.fingerprint:
        raise folder.fault(bound.path, f"It does not have the fingerprint that {by} records for it.")


def _refuse_duplicates(pairs: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is repeated")
