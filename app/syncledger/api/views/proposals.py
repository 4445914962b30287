"""Evidence, proposals and previews."""

from datetime import datetime
from typing import Annotated, Any, NotRequired, TypedDict, cast

import msgspec
from pydantic import Field

from syncledger.api.replies import ProblemDetails
from syncledger.api.views.decisions import BaselineView
from syncledger.api.views.graphs import EdgeValue, NodeValue, value_view
from syncledger.api.views.picking import picked
from syncledger.authorities.foundation import rules as foundation
from syncledger.authorities.graph.elements import Kind, Op
from syncledger.domain.proposals import Evidence, Proposal, ProposalStatus
from syncledger.workflow.preview import ChangeKind, Preview
from syncledger.workflow.proposals import Filed


class WithdrawalView(TypedDict):
    by: str
    reason: str
    at: datetime


class EvidenceView(TypedDict):
    id: str
    fingerprint: str
    content: Any
    source: Any
    author: str
    created_at: datetime
    withdrawal: WithdrawalView | None


class GraphOperationView(TypedDict):
    op: Op
    id: str
    labels: NotRequired[list[str]]
    source: NotRequired[str]
    target: NotRequired[str]
    type: NotRequired[str]
    properties: NotRequired[dict[str, Any]]
    unset: NotRequired[list[str]]


class MemoryOperationView(TypedDict):
    """Holds the memory as it was when the proposal was filed."""

    op: foundation.Op
    memory_id: str
    content: Any
    scope: NotRequired[str]
    evidence_ids: NotRequired[list[str]]
    version: NotRequired[int]


class ProposedChangesView(TypedDict, total=False, extra_items=Any):  # type: ignore[call-arg]
    """A further authority's change stands under its name, as filed."""

    graph: list[GraphOperationView]
    foundation: list[MemoryOperationView]


class ProposalSummaryView(TypedDict):
    id: str
    fingerprint: str
    status: ProposalStatus
    title: str
    author: str
    graph: str
    scope: str
    evidence_ids: list[str]
    baseline: BaselineView | None
    change_fingerprints: dict[str, str]
    created_at: datetime
    decision_id: str | None
    superseded_by: str | None
    withdrawal: WithdrawalView | None
    refreshes: str | None
    compensates: str | None


class ProposalView(ProposalSummaryView):
    changes: ProposedChangesView
    ordering_keys: Annotated[dict[str, list[str]], Field(description="By further authority.")]


class ElementPreviewView(TypedDict):
    kind: Kind
    id: str
    change: ChangeKind
    before: NodeValue | EdgeValue | None
    after: NodeValue | EdgeValue | None


class MemoryPreviewView(TypedDict):
    id: str
    op: foundation.Op
    content: Any
    before: foundation.MemoryState | None
    after: foundation.MemoryState


class StalenessView(TypedDict):
    pointer: str
    reason: str
    detail: str
    refreshable: Annotated[bool, Field(description="Whether refreshing the proposal would mend this.")]


class WarningView(TypedDict):
    authority: str
    reason: Annotated[str, Field(examples=["scope_not_registered"])]
    detail: str


class PreviewView(TypedDict):
    proposal_id: str
    proposal_fingerprint: str
    revision: int | None
    elements: list[ElementPreviewView]
    memories: list[MemoryPreviewView]
    further: Annotated[dict[str, Any], Field(description="Further authorities' changes. Only applying checks them.")]
    stale: list[StalenessView]
    warnings: Annotated[list[WarningView], Field(description="What would leave an approval degraded.")]
    unchecked: Annotated[
        list[str], Field(description="Further authorities, and those that are down, whose `before` is null.")
    ]


class _Operations(msgspec.Struct):
    operations: msgspec.Raw


def evidence_view(evidence: Evidence) -> EvidenceView:
    return picked(EvidenceView, evidence)


class RefreshResultView(TypedDict):
    http_status: int
    proposal: NotRequired[ProposalSummaryView]
    problem: NotRequired[ProblemDetails]


class RefreshResultsView(TypedDict):
    items: list[RefreshResultView]


def proposal_summary_view(proposal: Proposal) -> ProposalSummaryView:
    return picked(ProposalSummaryView, proposal)


def proposal_view(filed: Filed) -> ProposalView:
    further = filed.further
    changes = {
        name: body if name in further else msgspec.json.decode(body, type=_Operations).operations
        for name, body in filed.bodies.items()
    }
    keys = {name: [key.partition(":")[2] for key in change.ordering_keys] for name, change in further.items()}
    return {
        **proposal_summary_view(filed.proposal),
        "changes": cast(ProposedChangesView, changes),
        "ordering_keys": keys,
    }


def preview_view(preview: Preview) -> PreviewView:
    return {
        "proposal_id": preview.proposal.id,
        "proposal_fingerprint": preview.proposal.fingerprint,
        "revision": preview.revision,
        "elements": [
            {
                "kind": kind,
                "id": id,
                "change": each.change,
                "before": value_view(each.before),
                "after": value_view(each.after),
            }
            for (kind, id), each in preview.elements.items()
        ],
        "memories": cast("list[MemoryPreviewView]", preview.memories),
        "further": dict(preview.further),
        "stale": cast("list[StalenessView]", preview.stale),
        "warnings": cast("list[WarningView]", preview.warnings),
        "unchecked": preview.unchecked,
    }
