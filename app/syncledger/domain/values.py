"""Canonical JSON, fingerprints, ids and time."""

import hashlib
import random
import time
from collections.abc import Sized
from datetime import UTC, datetime

import msgspec

_encoder = msgspec.json.Encoder(order="sorted")
_last_tick = 0


def canonical(value: object) -> bytes:
    """Compact, key-sorted UTF-8 JSON. A `msgspec.Raw` inside it is kept byte for byte."""
    return _encoder.encode(value)


def frozen_json(value: object) -> msgspec.Raw:
    return msgspec.Raw(canonical(value))


def fingerprint(data: bytes | msgspec.Raw) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def fingerprint_of(value: object) -> str:
    return fingerprint(canonical(value))


def new_id() -> str:
    """A version 7 UUID. Ids rise with time, so a primary key also lists its rows oldest first."""
    global _last_tick
    _last_tick = max(_last_tick + 1, time.time_ns() // 1_000_000 << 12)
    return _as_uuid(f"{_last_tick:015x}{random.getrandbits(64):016x}", version=7)


def derived_id(*parts: str) -> str:
    """A version 8 UUID that is always the same for the same parts."""
    return _as_uuid(hashlib.sha256(canonical(parts)).hexdigest(), version=8)


def _as_uuid(digits: str, version: int) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{version}{digits[12:15]}-8{digits[15:18]}-{digits[18:30]}"


def now() -> datetime:
    return datetime.now(UTC)


def size_of_ids(ids: Sized) -> int:
    """In bytes, as a JSON list."""
    return 39 * len(ids)
