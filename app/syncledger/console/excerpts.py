"""Stored JSON as text for a page."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from syncledger.domain.proposals import Evidence, Withdrawal

_MOST_SHOWN = 2000
# Indenting can make deeply nested JSON a hundred times longer.
_MOST_INDENTED = 64 * 1024


@dataclass(frozen=True, slots=True)
class Excerpt:
    """As much of a piece of evidence as a panel shows. Five whole ones could hold 80 MiB."""

    id: str
    author: str
    created_at: datetime
    withdrawal: Withdrawal | None
    content: str
    content_length: int
    source: str
    source_length: int

    @classmethod
    def of(cls, evidence: Evidence) -> Excerpt:
        content, source = as_prose(evidence.content), as_prose(evidence.source)
        shown = content[:_MOST_SHOWN], len(content), source[:_MOST_SHOWN], len(source)
        return cls(evidence.id, evidence.author, evidence.created_at, evidence.withdrawal, *shown)


def as_json(value: object) -> str:
    text = msgspec.json.encode(value)
    return (text if len(text) > _MOST_INDENTED else msgspec.json.format(text, indent=2)).decode()


def as_prose(value: msgspec.Raw) -> str:
    """A JSON string without its quotes. Any other value stays JSON, with its numbers as they were filed."""
    return msgspec.json.decode(value, type=str) if bytes(memoryview(value)[:1]) == b'"' else as_json(value)
