"""Decisions, their sync records and attempts."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired, TypedDict, cast

from pydantic import Field

from syncledger.api.replies import ProblemDetails
from syncledger.domain.access import Actor
from syncledger.domain.decisions import Action, CancellationOutcome, Decision, DecisionEffect, DecisionState
from syncledger.domain.frozen import Verdict
from syncledger.domain.projects import BaselinePolicy, Mode
from syncledger.domain.records import AttemptOutcome, Effect, InvocationState, State, Step, SyncRecord
from syncledger.domain.values import now

ReceiptOutcome = Literal["applied", "stale", "degraded", "conflict"]
Readback = Literal["committed", "not_committed"]


class BaselineView(TypedDict):
    revision: int
    fingerprint: str


# `Frozen` again, since a type checker can read only a TypedDict that is spelled out.
class FrozenDecisionView(TypedDict):
    """Sent as the very bytes that `fingerprint` was taken of."""

    project: str
    decision_id: str
    graph: str
    scope: str
    mode: Mode
    proposal_id: str
    proposal_fingerprint: str
    change_fingerprints: dict[str, str]
    baseline: BaselineView | None
    baseline_policy: BaselinePolicy
    evidence_ids: list[str]
    evidence_fingerprint: str
    policy_revision: int
    reviewer: str
    credential_id: str
    verdict: Verdict
    reason: str
    replay_id: str
    decided_at: datetime


class ReceiptView(TypedDict):
    id: str
    replay_id: str
    decision_fingerprint: str
    attempt: int
    outcome: ReceiptOutcome
    persisted: bool
    deduplicated: bool
    reason: str | None
    result: dict[str, Any] | None
    applied_at: datetime | None


class SyncRecordView(TypedDict):
    id: str
    authority: str
    state: State
    effect: Effect
    reason: Annotated[str | None, Field(examples=["foundation_sync_failed"])]
    detail: str | None
    attempts: int
    max_attempts: int
    blocked_by: str | None
    receipt: ReceiptView | None


class CancellationView(TypedDict):
    by: str
    reason: str
    requested_at: datetime
    settled_at: datetime | None
    outcome: CancellationOutcome


class LeaseView(TypedDict):
    """In executor mode: the steps before and after the sync records."""

    request: SyncRecordView
    release: SyncRecordView


class HolderView(TypedDict):
    epoch: int
    executor: str


class OutboxView(TypedDict):
    id: str
    holders: list[HolderView]
    acked_at: datetime | None


class DecisionView(TypedDict):
    id: str
    title: str
    status: Annotated[str, Field(examples=["applied", "applied_with_foundation_pending"])]
    state: DecisionState
    waiting_on: str | None
    final: bool
    exhausted: bool
    reason: Annotated[str | None, Field(examples=["foundation_sync_failed"])]
    effect: DecisionEffect
    cancellation: CancellationView | None
    refreshed_as: Annotated[str | None, Field(description="The proposal that took this stale decision's place.")]
    fingerprint: str
    frozen: FrozenDecisionView
    sync_records: list[SyncRecordView]
    lease: LeaseView | None
    outbox: OutboxView | None
    next_actions: Annotated[list[Action], Field(description="What this caller may do.")]


class ReviewResultView(TypedDict):
    http_status: int
    decision: NotRequired[DecisionView]
    problem: NotRequired[ProblemDetails]


class ReviewResultsView(TypedDict):
    items: list[ReviewResultView]


class AttemptView(TypedDict):
    """A time that was never observed is null."""

    authority: str
    step: Step
    number: int
    by: str
    checkpoint_index: int
    invocation_state: InvocationState
    started_at: datetime
    dispatch_accepted_at: datetime | None
    receipt_observed_at: datetime | None
    provider_readback_at: datetime | None
    outcome: AttemptOutcome | None
    readback: Readback | None
    detail: str | None


def decision_view(decision: Decision, actor: Actor) -> DecisionView:
    at = now()
    return {
        "id": decision.id,
        "title": decision.title,
        "status": decision.status,
        "state": decision.state,
        "waiting_on": decision.waiting_on,
        "final": decision.final,
        "exhausted": decision.exhausted,
        "reason": decision.why(at),
        "effect": decision.effect,
        "cancellation": _cancellation_view(decision),
        "refreshed_as": decision.refreshed_as,
        "fingerprint": decision.fingerprint,
        "frozen": cast(FrozenDecisionView, decision.frozen),
        "sync_records": [_record_view(record, at) for record in decision.changing],
        "lease": _lease_view(decision, at),
        "outbox": cast("OutboxView | None", decision.outbox),
        "next_actions": decision.next_actions(actor),
    }


def attempt_views(decision: Decision) -> list[AttemptView]:
    at = now()
    return [
        {
            "authority": record.authority,
            "step": record.step,
            "number": attempt.number,
            "by": attempt.by,
            "checkpoint_index": record.position,
            "invocation_state": (
                "interrupted"
                if attempt.invocation_state == "in_flight" and not record.in_flight(at)
                else attempt.invocation_state
            ),
            "started_at": attempt.started_at,
            "dispatch_accepted_at": attempt.dispatch_accepted_at,
            "receipt_observed_at": attempt.receipt_observed_at,
            "provider_readback_at": attempt.provider_readback_at,
            "outcome": attempt.outcome,
            "readback": attempt.readback,
            "detail": attempt.detail,
        }
        for record in decision.records
        for attempt in record.history
    ]


def _record_view(record: SyncRecord, at: datetime) -> SyncRecordView:
    return {
        "id": record.id,
        "authority": record.authority,
        "state": record.state,
        "effect": record.effect,
        "reason": record.why(at),
        "detail": record.detail,
        "attempts": record.attempts,
        "max_attempts": record.max_attempts,
        "blocked_by": record.blocked_by,
        "receipt": cast("ReceiptView | None", record.receipt),
    }


def _lease_view(decision: Decision, at: datetime) -> LeaseView | None:
    first, last = decision.records[0], decision.records[-1]
    return {"request": _record_view(first, at), "release": _record_view(last, at)} if first.step == "lease" else None


def _cancellation_view(decision: Decision) -> CancellationView | None:
    if (cancellation := decision.cancellation) is None:
        return None
    return {
        "by": cancellation.by,
        "reason": cancellation.reason,
        "requested_at": cancellation.requested_at,
        "settled_at": cancellation.settled_at,
        "outcome": decision.cancellation_outcome,
    }
