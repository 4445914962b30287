"""What the ledger and each authority hold of one decision."""

from typing import Annotated, TypedDict

from pydantic import Field

from syncledger.api.views.decisions import AttemptView, DecisionView, HolderView, ReceiptView
from syncledger.domain.records import Step

Instance = Annotated[str, Field(description="The same for as long as the same database answers.")]


class LedgerEntryView(TypedDict):
    instance: Instance
    decision: DecisionView
    attempts: list[AttemptView]


class HeldView(TypedDict):
    step: Step
    replay_id: str
    fence: int
    receipt: ReceiptView | None


class TraceView(TypedDict):
    """A resource is sound if `written` equals `intended`, and `present` equals `latest`."""

    resource: str
    version: int | None
    intended: Annotated[str | None, Field(description="What the change says.")]
    written: Annotated[str | None, Field(description="What the store's history has for this decision.")]
    latest: Annotated[str | None, Field(description="What that history ends with.")]
    present: str | None


class LeaseStateView(TypedDict):
    holders: list[HolderView]
    released: bool
    memories_held: int


class PostStateView(TypedDict):
    traces: list[TraceView]
    lease: LeaseStateView | None


class TestimonyView(TypedDict):
    authority: str
    instance: Instance
    decision_fingerprint: str
    held: list[HeldView]
    post_state: Annotated[PostStateView | None, Field(description="Null if the store shows only receipts and fences.")]
