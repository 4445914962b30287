"""Reads a JSON body, and refuses by name any value that could not come back exactly."""

import asyncio
import gc
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from syncledger.domain import limits
from syncledger.domain.problems import MOST_ERRORS, InvalidRequest, refuse_if_any

Path = tuple[str | int, ...]
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_VALUES_AT_A_TIME = 2000
_TOO_DEEP = f"JSON may nest {limits.JSON_DEPTH} levels at most."


class _Repeated(str):
    """Stands for the value of a key that an object has twice."""


def pointer_to(path: Path) -> str:
    # Cut short, or a hundred faults under one huge key would each repeat it.
    parts = (str(part)[: limits.ID_LENGTH] for part in path)
    pointer = "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in parts)
    return pointer.encode(errors="backslashreplace").decode()


def parse(body: bytes | bytearray) -> dict[str, Any] | None:
    value = _load(body, limits.JSON_VALUES)
    refuse_if_any(filter(None, _faults(value or {})))
    return value


async def parse_gently(body: bytes | bytearray, most_values: int) -> dict[str, Any] | None:
    """The same, giving way to other requests as it goes."""
    value, faults = _load(body, most_values), []
    for fault in _faults(value or {}):
        if fault is None:
            await asyncio.sleep(0)
        else:
            faults.append(fault)
            if len(faults) == MOST_ERRORS:
                break
    refuse_if_any(faults)
    return value


def _load(body: bytes | bytearray, most_values: int) -> dict[str, Any] | None:
    # Counted before any is built: 16 MiB of tiny values would take seconds and hundreds of megabytes.
    if (
        len(body) > most_values
        and _separators(body) > most_values
        and _separators(_STRING.sub(b"", body)) > most_values
    ):
        raise InvalidRequest.at("", f"A body may hold {most_values:,} values at most.")
    collecting = gc.isenabled()
    gc.disable()  # it would walk the new values over and over, and they have no cycles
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
    finally:
        if collecting:
            gc.enable()
    if value is None:
        return None
    if not isinstance(value, dict):
        raise InvalidRequest.at("", "The body must be a JSON object.")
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


def _faults(body: dict[str, Any]) -> Iterator[tuple[str, str] | None]:
    """None marks a good moment to pause."""
    path: list[str | int] = []
    unfinished: list[Iterator[tuple[Any, Any]]] = [iter(body.items())]
    seen = 0
    while unfinished:
        for name, value in unfinished[-1]:
            if (seen := seen + 1) % _VALUES_AT_A_TIME == 0:
                yield None
            kind = type(value)
            if kind is float and not math.isfinite(value):
                fault = "This number is not finite, or too large to keep. Send it as a string."
            elif (kind is str and _broken(value)) or (type(name) is str and _broken(name)):
                fault = "This text has half of a surrogate pair, which UTF-8 cannot hold."
            elif kind is _Repeated:
                fault = "This key appears twice in its object."
            elif kind is not dict and kind is not list:
                continue
            elif len(unfinished) >= limits.JSON_DEPTH:
                fault = _TOO_DEEP
            else:
                path.append(name)
                unfinished.append(iter(value.items()) if kind is dict else enumerate(value))
                break
            yield pointer_to((*path, name)), fault
        else:
            unfinished.pop()
            del path[-1:]


def _broken(text: str) -> bool:
    try:
        return not text.isascii() and not text.encode()
    except UnicodeEncodeError:
        return True
