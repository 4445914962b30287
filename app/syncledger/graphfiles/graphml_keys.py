"""GraphML's <key>s, which give each attribute its name, its type and its default."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from xml.etree.ElementTree import Element

import msgspec

from syncledger.graphfiles import yed
from syncledger.graphfiles.model import NESTED, Attributes, GraphFileError, brief, some

# Starts the id of an exported key for both 1 and 0.5. It is declared as a double, and 1 must not come back as 1.0.
MIXED_NUMBERS = "syncledger.number."
_EXPORTED_ID = re.compile(rf"(d|{re.escape(MIXED_NUMBERS)})\d+")
_KINDS = "node", "edge"


def _number(text: str) -> float:
    return int(text) if text.removeprefix("-").isdecimal() else float(text)


def _boolean(text: str) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}[text.lower()]


def _json_or_text(text: str) -> Any:
    try:
        return msgspec.json.decode(text) if text.lstrip().startswith(("[", "{")) else text
    except msgspec.DecodeError, RecursionError:
        return text


_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("int", "integer", "long"), int),
    **dict.fromkeys(("float", "double"), float),
    "number": _number,
    "boolean": _boolean,
    "string": str,
    "json": _json_or_text,
}


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    type: str | None = None  # text, if the file does not say
    drawing: bool = False  # one of yEd's own

    def value(self, text: str) -> object:
        if self.type is None or self.type in ("string", "json"):
            return _PARSERS[self.type or "string"](text)
        try:
            return _PARSERS[self.type](text.strip()) if text.strip() else math.nan
        except ValueError, KeyError:
            raise ValueError(f"{brief(self.name)} is declared as {self.type}, and {brief(text)} is not") from None


class Keys:
    def __init__(self, root: Element) -> None:
        self.defaults: dict[str, Attributes] = {kind: {} for kind in _KINDS}
        self.names: dict[str, set[str]] = {kind: set() for kind in _KINDS}
        # Neo4j, Gephi and TinkerPop give a node's key and an edge's the same id.
        self._keys: dict[tuple[str, str | None], Key] = {}
        self._by_id: dict[str | None, Key] = {}
        self._untyped: set[str] = set()
        declared = root.findall("key")
        for element in declared:
            self._declare(element)
        self._ids_are_names = bool(declared) and all(id == key.name for id, key in self._by_id.items())
        self.like_an_export = all(
            _EXPORTED_ID.fullmatch(id or "") and not key.drawing for id, key in self._by_id.items()
        )

    def find(self, kind: str, id: str | None) -> Key:
        key = self._keys.get((kind, id))
        if key is None and id and self._ids_are_names:  # Neo4j declares no key for a property of several types
            key = Key(id)
        if (key := key or self._by_id.get(id)) is None:
            raise ValueError(f"no <key> declares {brief(id)}")
        if key.type is None and not key.drawing:
            self._untyped.add(key.name)
        return key

    def name_of(self, id: str | None) -> str | None:
        return self._by_id[id].name if id in self._by_id else id

    def notes(self) -> list[str]:
        names = some(sorted(self._untyped))
        return [f"Attributes with no declared type are read as text: {names}."] if names else []

    def _declare(self, element: Element) -> None:
        if (id := element.get("id")) is None:
            raise GraphFileError(f"A <key> has no 'id', only {brief(element.attrib)}.")
        name = element.get("attr.name", element.get("yfiles.type", id))
        self._by_id[id] = Key(name, drawing=yed.declared(element))
        for kind in _KINDS:
            if element.get("for", "all").strip().lower() not in (kind, "all"):
                continue
            key = self._by_id[id] = replace(self._by_id[id], type=_type_of(element, kind, name))
            key = self._keys[kind, id] = _reconciled(self._keys.get((kind, id), key), key, id)
            if key.drawing:
                continue
            self.names[kind].add(name)
            if (default := element.findtext("default", "")).strip():
                try:
                    self.defaults[kind][name] = key.value(default)
                except ValueError as error:
                    raise GraphFileError(f"A <default> cannot be read: {error}.") from None


def _type_of(element: Element, kind: str, name: str) -> str | None:
    type = element.get("attr.type", "").strip().lower() or None
    # `attr.list` marks Neo4j's arrays.
    if "attr.list" in element.attrib or (type in (None, "string") and name in (NESTED, kind == "node" and "labels")):
        return "json"
    if type and type not in _PARSERS and not yed.declared(element):
        raise GraphFileError(f"The <key> {brief(name)} has the unknown type {brief(type)}. Declare it as a string.")
    return "number" if element.get("id", "").startswith(MIXED_NUMBERS) else type


def _reconciled(earlier: Key, key: Key, id: str) -> Key:
    """With `named_key_ids`, NetworkX declares an id once for each type that its values have."""
    if earlier == key:
        return key
    if earlier.name == key.name and {earlier.type, key.type} <= {"int", "long", "float", "double", "number"}:
        return replace(key, type="number")
    raise GraphFileError(f"Two different <key>s have the id {brief(id)}. Give each its own.")
