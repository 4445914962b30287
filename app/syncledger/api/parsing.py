"""Reads a JSON body, and refuses by name any value that could not come back exactly."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from syncledger.domain import limits
from syncledger.domain.problems import InvalidRequest, refuse_if_any

Path = tuple[str | int, ...]
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_TOO_DEEP = f"JSON may nest {limits.JSON_DEPTH} levels at most."


class _Repeated(str):
    """Stands for the value of a key that an object has twice."""


def pointer_to(path: Path) -> str:
    pointer = "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)
    return pointer.encode(errors="backslashreplace").decode()


def parse(body: bytes | bytearray) -> dict[str, Any] | None:
    # Counted before any is built: 16 MiB of tiny values would take seconds and hundreds of megabytes.
    if (
        len(body) > limits.JSON_VALUES
        and _separators(body) > limits.JSON_VALUES
        and _separators(_STRING.sub(b"", body)) > limits.JSON_VALUES
    ):
        raise InvalidRequest.at("", f"A body may hold {limits.JSON_VALUES:,} values at most.")
    try:
        value = json.loads(body, object_pairs_hook=_object)
    except RecursionError:
        raise InvalidRequest.at("", _TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise InvalidRequest.at("", f"Not JSON: {error.msg} (line {error.lineno}, column {error.colno}).") from None
    except UnicodeDecodeError:
        raise InvalidRequest.at("", "The body must be UTF-8.") from None
    except ValueError:
        raise InvalidRequest.at("", "An integer has too many digits. Send it as a string.") from None
    if value is None:
        return None
    if not isinstance(value, dict):
        raise InvalidRequest.at("", "The body must be a JSON object.")
    refuse_if_any(_faults(value, ()))
    return value


def _separators(text: bytes | bytearray) -> int:
    return sum(map(text.count, (b",", b":", b"[", b"{")))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        seen = set()
        for name, _ in pairs:
            if name in seen:
                value[name] = _Repeated()
            seen.add(name)
    return value


def _faults(container: dict[str, Any] | list[Any], path: Path) -> Iterator[tuple[str, str]]:
    if len(path) >= limits.JSON_DEPTH:
        yield pointer_to(path), _TOO_DEEP
        return
    for name, value in container.items() if isinstance(container, dict) else enumerate(container):
        kind = type(value)
        if kind is float and not math.isfinite(value):
            yield pointer_to((*path, name)), "This number is not finite, or too large to keep. Send it as a string."
        elif (kind is str and _broken(value)) or (type(name) is str and _broken(name)):
            yield pointer_to((*path, name)), "This text has half of a surrogate pair, which UTF-8 cannot hold."
        elif kind is dict or kind is list:
            yield from _faults(value, (*path, name))
        elif kind is _Repeated:
            yield pointer_to((*path, name)), "This key appears twice in its object."


def _broken(text: str) -> bool:
    try:
        return not text.isascii() and not text.encode()
    except UnicodeEncodeError:
        return True
