"""Turns the fields that a view declares as times into datetimes. Nothing else in an answer is looked at."""

from datetime import datetime
from typing import Any

# The views' fields that are times or lead to one, with their types. A test holds this to `api/views`.
FIELDS: dict[str, dict[str, str]] = {
    "AttemptView": {
        "started_at": "datetime",
        "dispatch_accepted_at": "datetime",
        "receipt_observed_at": "datetime",
        "provider_readback_at": "datetime",
    },
    "AuthorityView": {"since": "datetime", "answered_at": "datetime"},
    "CancellationView": {"requested_at": "datetime", "settled_at": "datetime"},
    "DecisionView": {
        "cancellation": "CancellationView",
        "frozen": "FrozenDecisionView",
        "sync_records": "SyncRecordView",
        "lease": "LeaseView",
        "outbox": "OutboxView",
    },
    "EventView": {"at": "datetime"},
    "EvidenceView": {"created_at": "datetime", "withdrawal": "WithdrawalView"},
    "FrozenDecisionView": {"decided_at": "datetime"},
    "HeldView": {"receipt": "ReceiptView"},
    "KeyView": {"created_at": "datetime", "expires_at": "datetime", "revoked_at": "datetime"},
    "LeaseView": {"request": "SyncRecordView", "release": "SyncRecordView"},
    "LedgerEntryView": {"decision": "DecisionView", "attempts": "AttemptView"},
    "MemberView": {"granted_at": "datetime"},
    "MemoryTransitionView": {"at": "datetime"},
    "MemoryView": {"transitions": "MemoryTransitionView"},
    "MintedKeyView": {"created_at": "datetime", "expires_at": "datetime", "revoked_at": "datetime"},
    "OutboxView": {"acked_at": "datetime"},
    "PolicyRevisionView": {"at": "datetime"},
    "ProjectView": {"created_at": "datetime"},
    "ProposalSummaryView": {"created_at": "datetime", "withdrawal": "WithdrawalView"},
    "ProposalView": {"created_at": "datetime", "withdrawal": "WithdrawalView"},
    "ReceiptView": {"applied_at": "datetime"},
    "RefreshResultView": {"proposal": "ProposalSummaryView"},
    "RefreshResultsView": {"items": "RefreshResultView"},
    "ReviewResultView": {"decision": "DecisionView"},
    "ReviewResultsView": {"items": "ReviewResultView"},
    "RevisionView": {"at": "datetime"},
    "SyncRecordView": {"receipt": "ReceiptView"},
    "TestimonyView": {"held": "HeldView"},
    "WithdrawalView": {"at": "datetime"},
}


def with_times(value: Any, view: str) -> Any:
    """`value` is of the type `view`, or a list of such, or null."""
    if isinstance(value, list):
        return [with_times(each, view) for each in value]
    if value is not None:
        if view == "datetime":
            return datetime.fromisoformat(value)
        for name, inner in FIELDS.get(view, {}).items():
            if name in value:
                value[name] = with_times(value[name], inner)
    return value
