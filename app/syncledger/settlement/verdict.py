"""Judges a snapshot, dimension by dimension. A decision is settled when nothing is missing."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import get_args

from msgspec import to_builtins

from syncledger.domain.decisions import Decision, Holder
from syncledger.domain.frozen import needs_lease
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.domain.records import OWED, SyncRecord
from syncledger.domain.testimony import Testimony
from syncledger.domain.values import frozen_json
from syncledger.settlement.documents import (
    Binding,
    Dimension,
    Entry,
    File,
    Missing,
    ProvenStep,
    Settlement,
    Snapshot,
    Standing,
)
from syncledger.settlement.gaps import Gap, advice_for
from syncledger.settlement.proofs import proofs

LEDGER = "ledger"
MOST_RESOURCES_NAMED = 10
Round = Mapping[str, Testimony | None]  # one answer from each authority


def judge(snapshot: Snapshot, source: File) -> Settlement:
    binding, entry = snapshot.binding, snapshot.ledger[-1]
    missing = [*_identity(snapshot), *_logical_state(snapshot), *_delivery(binding, entry)]
    proven: list[list[ProvenStep]] = []
    for place in range(len(snapshot.ledger)):
        heard = {name: answers[place] for name, answers in snapshot.authorities.items()}
        steps, gaps = _steps(binding, entry, heard)
        proven.append(steps)
        missing += [*gaps, *_post_states(heard), *_lease(heard, steps)]
    missing = list(dict.fromkeys(missing))

    dimensions: dict[Dimension, Standing] = dict.fromkeys(get_args(Dimension), "proven")
    if not needs_lease(binding.mode, binding.change_fingerprints):
        dimensions["lease"] = "not_needed"
    if binding.mode == "direct":
        dimensions["delivery"] = "not_needed"
    for each in missing:
        dimensions[each.dimension] = "unproven"
    return Settlement(
        snapshot=source,
        binding=binding,
        verdict="UNSETTLED" if missing else "SETTLED",
        complete=not missing,
        dimensions=dimensions,
        steps=[step for step in proven[-1] if step in proven[0]],
        missing_evidence=missing,
        next_actions=advice_for(missing),
    )


def _identity(snapshot: Snapshot) -> Iterator[Missing]:
    executors = snapshot.binding.executors
    if len({entry.instance for entry in snapshot.ledger}) > 1:
        yield Gap.INSTANCE_CHANGED.at("identity", LEDGER)
    unbroken = [holder.epoch for holder in executors] == list(range(1, len(executors) + 1))
    if not unbroken or any(entry.outbox and entry.outbox.holders != executors for entry in snapshot.ledger):
        yield Gap.EXECUTORS_DIFFER.at("identity", LEDGER)
    for name, answers in snapshot.authorities.items():
        if None in answers:
            yield Gap.NO_ANSWER.at("identity", name)
        if len({each.instance for each in answers if each}) > 1:
            yield Gap.INSTANCE_CHANGED.at("identity", name)
        if not all(_holders_agree(each, executors) for each in answers if each):
            yield Gap.EXECUTORS_DIFFER.at("identity", name)


def _holders_agree(testimony: Testimony, executors: Sequence[Holder]) -> bool:
    lease = testimony.post_state.lease if testimony.post_state else None
    if lease is None:
        return True
    # A lease's holders only grow, so they begin with those that its receipts name.
    holders = to_builtins(list(lease.holders))
    receipts = (each.receipt for each in testimony.held if each.receipt and each.step != "change")
    named = ((receipt.result or {}).get("holders") for receipt in receipts)
    kept = all(isinstance(each, list) and each == holders[: len(each)] for each in named)
    return kept and _among(lease.holders, executors)


def _among(holders: Sequence[Holder], executors: Sequence[Holder]) -> bool:
    """A subsequence: an executor that never called Foundation never took the lease over."""
    rest = iter(executors)
    return all(holder in rest for holder in holders)


def _logical_state(snapshot: Snapshot) -> Iterator[Missing]:
    binding, entry = snapshot.binding, snapshot.ledger[-1]
    if snapshot.ledger[0].records != entry.records:
        yield Gap.MOVED.at("logical_state", LEDGER)
    frozen = [(name, "change") for name in binding.change_fingerprints]
    if needs_lease(binding.mode, binding.change_fingerprints):
        frozen += [(FOUNDATION, "lease"), (FOUNDATION, "release")]
    kept = [
        (record.authority, record.step)
        for record in entry.records
        if record.authority in binding.change_fingerprints or record.state != "skipped"
    ]
    owed = any(record.state in OWED for record in entry.records)
    if owed:
        yield Gap.NOT_FINAL.at("logical_state", LEDGER)
    if sorted(kept) != sorted(frozen) or not (owed or _follows_from_records(binding, entry)):
        yield Gap.RECORDS_DISAGREE.at("logical_state", LEDGER)


def _follows_from_records(binding: Binding, entry: Entry) -> bool:
    records = tuple(
        SyncRecord(
            id=record.id,
            position=position,
            authority=record.authority,
            change_fingerprint=binding.change_fingerprints.get(record.authority),
            step=record.step,
            state=record.state,
        )
        for position, record in enumerate(entry.records)
    )
    derived = Decision(
        project=binding.project,
        id=binding.decision_id,
        proposal_id=entry.frozen.proposal_id,
        replay_id=binding.replay_id,
        sequence=0,
        title="",
        verdict=entry.frozen.verdict,
        scope=entry.frozen.scope,
        size=0,
        frozen=frozen_json(entry.frozen),
        fingerprint=binding.decision_fingerprint,
        decided_at=datetime.min,
        records=records,
    )
    # Or a change that was merely marked as skipped would leave the decision applied.
    passed_over = derived.current is None and any(
        each.change_fingerprint and each.state == "skipped" for each in records
    )
    said = entry.status, entry.state, entry.effect, entry.final, [record.effect for record in entry.records]
    return not passed_over and said == (
        derived.status,
        derived.state,
        derived.effect,
        derived.final,
        [record.effect for record in records],
    )


def _steps(binding: Binding, entry: Entry, heard: Round) -> tuple[list[ProvenStep], list[Missing]]:
    steps, missing = [], []
    for record, found in proofs(binding, entry, heard):
        if isinstance(found, Gap):
            dimension: Dimension = "effects" if record.step == "change" else "lease"
            missing.append(found.at(dimension, record.authority, f"Step: {record.step}."))
        else:
            applied = found == "receipt"
            steps.append(ProvenStep(record.authority, record.step, "committed" if applied else "not_committed", found))
    return steps, missing


def _post_states(heard: Round) -> Iterator[Missing]:
    for name, testimony in heard.items():
        if testimony is None:
            continue
        applied = any(each.receipt for each in testimony.held if each.step == "change")
        traces = testimony.post_state.traces if testimony.post_state else []
        if applied and not traces and name in (GRAPH, FOUNDATION):
            yield Gap.NO_POST_STATE.at("effects", name)
        if differing := [trace.resource for trace in traces if not (applied and trace.sound)]:
            named = ", ".join(differing[:MOST_RESOURCES_NAMED])
            yield Gap.POST_STATE_DIFFERS.at("effects", name, f"{len(differing)} in all: {named}")


def _lease(heard: Round, steps: Sequence[ProvenStep]) -> Iterator[Missing]:
    foundation = heard.get(FOUNDATION)
    if foundation is None:
        return
    lease = foundation.post_state.lease if foundation.post_state else None
    proof = {each.step: each.proof for each in steps if each.authority == FOUNDATION}
    requested = "lease" in proof and proof["lease"] != "never_sent"
    if requested or (lease and (lease.holders or lease.memories_held)):
        # A lease that is merely missing is not a released one.
        released = proof.get("release") == "receipt" and lease and lease.released and not lease.memories_held
        if not released:
            yield Gap.LEASE_NOT_RELEASED.at("lease", FOUNDATION)


def _delivery(binding: Binding, entry: Entry) -> Iterator[Missing]:
    outbox = entry.outbox
    if (binding.mode == "executor" or outbox) and not (outbox and outbox.id == binding.outbox_id and outbox.acked_at):
        yield Gap.NOT_ACKED.at("delivery", LEDGER)
