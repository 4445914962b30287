"""Memories."""

from datetime import datetime
from typing import Any, TypedDict

from syncledger.authorities.foundation.memories import Memory
from syncledger.authorities.foundation.rules import MemoryState

MemoryTransitionView = TypedDict(
    "MemoryTransitionView", {"from": MemoryState | None, "to": MemoryState, "replay_id": str | None, "at": datetime}
)


class MemoryView(TypedDict):
    id: str
    state: MemoryState
    scope: str
    content: Any
    fingerprint: str
    evidence_ids: list[str]
    transitions: list[MemoryTransitionView]


def memory_view(memory: Memory) -> MemoryView:
    return {
        "id": memory.id,
        "state": memory.state,
        "scope": memory.scope,
        "content": memory.content,
        "fingerprint": memory.fingerprint,
        "evidence_ids": list(memory.evidence_ids),
        "transitions": [
            {"from": each.from_state, "to": each.to_state, "replay_id": each.replay_id, "at": each.at}
            for each in memory.transitions
        ],
    }
