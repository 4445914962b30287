"""What the raw answers say, once they are known to be about the bound decision."""

from typing import get_args

from msgspec import Raw, Struct
from msgspec.structs import asdict

from syncledger.domain.decisions import Outbox
from syncledger.domain.frozen import Frozen, replay_id_for, replay_id_of
from syncledger.domain.outcomes import Receipt
from syncledger.domain.records import AttemptOutcome, Effect, State, Step
from syncledger.domain.testimony import Testimony
from syncledger.domain.values import fingerprint, fingerprint_of
from syncledger.settlement.documents import Attempt, Binding, Entry, Record
from syncledger.settlement.folder import Folder
from syncledger.settlement.reading import parse

_ANOTHER = "It is about another decision or store than the one that it was captured for."


class _Record(Struct):
    id: str
    authority: str
    state: State
    effect: Effect
    receipt: Receipt | None


class _Lease(Struct):
    request: _Record
    release: _Record


class _Decision(Struct):
    id: str
    fingerprint: str
    frozen: Raw
    status: str
    state: str
    effect: str
    final: bool
    sync_records: list[_Record]
    lease: _Lease | None
    outbox: Outbox | None


class _Attempt(Struct):
    checkpoint_index: int
    number: int
    outcome: AttemptOutcome | None


class _Entry(Struct):
    instance: str
    decision: _Decision
    attempts: list[_Attempt]


def read_entry(folder: Folder, name: str, data: bytes, binding: Binding | None) -> Entry:
    answer = parse(folder, name, data, _Entry)
    decision = answer.decision
    frozen = parse(folder, name, bytes(decision.frozen), Frozen)
    if not decision.fingerprint == fingerprint(decision.frozen) == fingerprint_of(frozen):
        raise folder.fault(name, "Its frozen decision does not match its fingerprint.")
    if (decision.id, frozen.replay_id) != (frozen.decision_id, replay_id_of(frozen.project, frozen.proposal_id)):
        raise folder.fault(name, "Its ids are not those of its frozen decision.")
    if binding and decision.fingerprint != binding.decision_fingerprint:
        raise folder.fault(name, _ANOTHER)

    steps: list[tuple[Step, _Record]] = [("change", each) for each in decision.sync_records]
    if decision.lease:
        steps = [("lease", decision.lease.request), *steps, ("release", decision.lease.release)]
    records = [Record(**asdict(record), step=step, attempts=[]) for step, record in steps]
    for attempt in answer.attempts:
        if attempt.checkpoint_index not in range(len(records)):
            raise folder.fault(name, "It has an attempt that belongs to none of its records.")
        records[attempt.checkpoint_index].attempts.append(Attempt(attempt.number, attempt.outcome))
    return Entry(
        answer.instance,
        frozen,
        decision.status,
        decision.state,
        decision.effect,
        decision.final,
        records,
        decision.outbox,
    )


def read_testimony(folder: Folder, name: str, data: bytes, binding: Binding, authority: str) -> Testimony:
    testimony = parse(folder, name, data, Testimony)
    about = (
        testimony.authority,
        testimony.decision_fingerprint,
        [(each.step, each.replay_id) for each in testimony.held],
    )
    steps = [(step, replay_id_for(step, binding.replay_id)) for step in get_args(Step)]
    if about != (authority, binding.decision_fingerprint, steps):
        raise folder.fault(name, _ANOTHER)
    return testimony


def binding_of(entry: Entry) -> Binding:
    frozen, outbox = entry.frozen, entry.outbox
    return Binding(
        project=frozen.project,
        decision_id=frozen.decision_id,
        replay_id=frozen.replay_id,
        decision_fingerprint=fingerprint_of(frozen),
        change_fingerprints=frozen.change_fingerprints,
        mode=frozen.mode,
        outbox_id=outbox.id if outbox else None,
        executors=outbox.holders if outbox else (),
    )
