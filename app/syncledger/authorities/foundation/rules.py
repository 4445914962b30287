"""A memory's lifecycle, and Foundation's own checks of a decision."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from syncledger.domain.outcomes import Refusal
from syncledger.domain.projects import FOUNDATION
from syncledger.domain.proposals import Change
from syncledger.domain.values import fingerprint

MemoryState = Literal["candidate", "active", "archived", "rejected"]
Op = Literal["create", "activate", "archive", "restore", "reject"]

# The states that each operation starts from, and the one that it leads to. None is a memory that does not exist.
LIFECYCLE: dict[Op, tuple[tuple[MemoryState | None, ...], MemoryState]] = {
    "create": ((None,), "active"),
    "activate": (("candidate",), "active"),
    "archive": (("active",), "archived"),
    "restore": (("archived", "rejected"), "active"),
    "reject": (("candidate",), "rejected"),
}
ARCHIVABLE: tuple[MemoryState, ...] = ("candidate", "active")  # by an operator, outside review


class Registration(Struct, frozen=True):
    project: str
    active: bool
    scopes: tuple[str, ...]


class MemoryHead(Struct, frozen=True):
    """A memory without its content."""

    project: str
    id: str
    scope: str
    state: MemoryState
    fingerprint: str
    evidence_ids: tuple[str, ...]
    version: int  # how many transitions it has had
    leased_by: str | None = None  # a decision's replay id


class Operation(Struct, frozen=True, omit_defaults=True):
    """For an existing memory, content, scope and evidence are what Foundation held when the proposal was filed."""

    op: Op
    memory_id: str
    content: Raw = Raw()
    scope: str | None = None
    evidence_ids: tuple[str, ...] | None = None
    version: int | None = None  # for a compensation: the memory may not have moved since


class FoundationChange(Struct, frozen=True):
    operations: list[Operation]


read_change = msgspec.json.Decoder(FoundationChange).decode


class Move(Struct, frozen=True):
    operation: Operation
    before: MemoryState | None
    after: MemoryHead


def as_change(operations: list[Operation]) -> Change:
    return Change.of(FoundationChange(operations), FOUNDATION, (operation.memory_id for operation in operations))


def standing(registration: Registration | None, scope: str) -> Refusal | None:
    if registration is None or not registration.active:
        return Refusal("degraded", "registration_inactive", "The project has no active registration with Foundation.")
    if scope not in registration.scopes:
        return Refusal("degraded", "scope_not_registered", f"The scope {scope!r} is not registered with Foundation.")
    return None


def judge(
    operations: Sequence[Operation],
    project: str,
    scope: str,
    evidence_ids: tuple[str, ...],
    memories: Mapping[tuple[str, str], MemoryHead],
) -> tuple[list[Move], dict[int, Refusal]]:
    """The moves that the operations make, and the refusal of each that cannot, by its index."""
    moves = []
    refusals = {}
    moved: dict[str, MemoryHead] = {}
    for index, operation in enumerate(operations):
        id = operation.memory_id
        memory = moved.get(id) or memories.get((project, id))
        if memory is None and operation.op == "activate" and operation.scope is not None:
            # No memory is ever deleted, so a restore has lost this candidate. The decision froze all that it was.
            known_by = fingerprint(operation.content), operation.evidence_ids or ()
            memory = MemoryHead(project, id, operation.scope, "candidate", *known_by, 1)
            moves.append(Move(operation, None, memory))
        before = memory.state if memory else None
        starts, end = LIFECYCLE[operation.op]
        if operation.op == "reject" and not (memory and before in starts and memory.scope == scope):
            continue
        if fault := _fault(operation, memory, scope, evidence_ids):
            detail = f"Memory operation {index + 1} ({operation.op} {id!r}): {fault[1]}."
            refusals[index] = Refusal("stale", fault[0], detail)
            continue
        memory = memory or MemoryHead(project, id, scope, end, fingerprint(operation.content), evidence_ids, 0)
        moved[id] = replace(memory, state=end, version=memory.version + 1)
        moves.append(Move(operation, before, moved[id]))
    return moves, refusals


def hopeless(
    operations: Sequence[Operation],
    project: str,
    scope: str,
    evidence_ids: tuple[str, ...],
    memories: Mapping[tuple[str, str], MemoryHead],
) -> dict[int, str]:
    """Why each operation could never apply, by its index. Other decisions may move its memory first.

    A memory that the operations create need not be among `memories`: only its absence could suit them.
    """
    _, refusals = judge(operations, project, scope, evidence_ids, memories)
    for state in get_args(MemoryState):
        if not refusals:
            break
        later = {key: replace(each, state=state) for key, each in memories.items() if state in _ahead_of(each.state)}
        _, still = judge(operations, project, scope, evidence_ids, {**memories, **later})
        stuck = {operations[index].memory_id for index in still}
        refusals = {index: each for index, each in refusals.items() if operations[index].memory_id in stuck}

    def remedy(operation: Operation) -> str:
        if (project, operation.memory_id) in memories:
            return "No other decision can change that."
        return "A new memory is active once it is created, and only its first operation may create it."

    return {index: f"{refusal.detail} {remedy(operations[index])}" for index, refusal in refusals.items()}


def activated_by(operations: Iterable[Operation]) -> list[str]:
    return list(dict.fromkeys(operation.memory_id for operation in operations if operation.op == "activate"))


def inverse(operations: Iterable[Operation], versions: Mapping[str, int]) -> list[Operation]:
    """Archives what these operations left active and restores what they took out of use, at the versions they left."""
    first: dict[str, Operation] = {}
    last: dict[str, Operation] = {}
    for operation in operations:
        first.setdefault(operation.memory_id, operation)
        last[operation.memory_id] = operation
    return [
        replace(operation, op="restore" if operation.op == "archive" else "archive", version=versions.get(id, 0))
        for id, operation in first.items()
        if (operation.op == "archive") == (last[id].op == "archive")
    ]


def _ahead_of(state: MemoryState) -> set[MemoryState]:
    """The states that a memory is in or can still reach."""
    reached = {state}
    while more := {end for starts, end in LIFECYCLE.values() if reached.intersection(starts)} - reached:
        reached |= more
    return reached


def _fault(
    operation: Operation, memory: MemoryHead | None, scope: str, evidence_ids: tuple[str, ...]
) -> tuple[str, str] | None:
    if memory and operation.op not in ("create", "reject"):
        if memory.scope != scope:
            return "scope_binding_mismatch", f"the memory belongs to the scope {memory.scope!r}"
        if memory.fingerprint != fingerprint(operation.content):
            return "content_binding_mismatch", "the memory does not have the content that was reviewed"
        if operation.op == "activate" and not set(memory.evidence_ids).issubset(evidence_ids):
            return "evidence_binding_mismatch", "the memory rests on evidence that the decision does not cite"
        if operation.version not in (None, memory.version):
            return "resource_compare_and_set_failed", "the memory has moved since the decision that this compensates"
    if (memory.state if memory else None) not in LIFECYCLE[operation.op][0]:
        found = f"the memory is {memory.state}" if memory else "there is no such memory"
        return "resource_compare_and_set_failed", found
    return None
