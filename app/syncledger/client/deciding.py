"""Reviews, decisions and their recovery."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Unpack

from syncledger.client.base import Routes, call, paged
from syncledger.client.requests import Listing, Paging, Request, creating, given

if TYPE_CHECKING:
    from syncledger.api.views.decisions import AttemptView, DecisionView, ReviewResultsView
    from syncledger.api.views.memories import MemoryView
    from syncledger.api.views.operations import AuditView, RecoveryView
    from syncledger.api.views.proposals import ProposalSummaryView, ProposalView
    from syncledger.api.views.testimonies import LedgerEntryView, TestimonyView
    from syncledger.domain.decisions import DecisionState
    from syncledger.domain.frozen import Verdict


class Deciding(Routes):
    @call
    def decide(self, proposal_id: str, verdict: Verdict, reason: str, *, fingerprint: str) -> Request[DecisionView]:
        """A store that has not applied it is no error: read the decision's `status`."""
        return self._decide(proposal_id, verdict, reason, fingerprint)

    @call
    def approve(self, proposal: ProposalSummaryView, reason: str) -> Request[DecisionView]:
        """`decide`, with the fingerprint of the proposal as you read it."""
        return self._decide(proposal["id"], "approve", reason, proposal["fingerprint"])

    @call
    def reject(self, proposal: ProposalSummaryView, reason: str) -> Request[DecisionView]:
        return self._decide(proposal["id"], "reject", reason, proposal["fingerprint"])

    @call
    def decide_all(self, reviews: Iterable[tuple[ProposalSummaryView, Verdict, str]]) -> Request[ReviewResultsView]:
        """Up to 500 of (proposal, verdict, reason). Each item of the answer has a `decision` or a `problem`."""
        items = [
            {"proposal_id": proposal["id"], **_review(verdict, reason, proposal["fingerprint"])}
            for proposal, verdict, reason in reviews
        ]
        return Request("POST", self._path("decisions"), {"items": items})

    @call
    def get_decision(self, id: str) -> Request[DecisionView]:
        return Request("GET", self._path("decisions", id))

    @paged
    def decisions(
        self,
        *,
        status: str | None = None,
        state: DecisionState | None = None,
        exhausted: bool | None = None,
        needs_attention: bool | None = None,
        evidence_id: str | None = None,
        memory_id: str | None = None,
        **paging: Unpack[Paging],
    ) -> Listing[DecisionView]:
        return Listing(
            self._path("decisions"),
            status=status,
            state=state,
            exhausted=exhausted,
            needs_attention=needs_attention,
            evidence_id=evidence_id,
            memory_id=memory_id,
            **paging,
        )

    @paged
    def attempts(self, decision_id: str, **paging: Unpack[Paging]) -> Listing[AttemptView]:
        return Listing(self._path("decisions", decision_id, "attempts"), **paging)

    @call
    def get_ledger_entry(self, decision_id: str) -> Request[LedgerEntryView]:
        return Request("GET", self._path("decisions", decision_id, "ledger-entry"))

    @call
    def get_testimony(self, decision_id: str, authority: str) -> Request[TestimonyView]:
        """What that authority itself holds of the decision."""
        return Request("GET", self._path("decisions", decision_id, "testimonies", authority))

    @call
    def retry(self, decision_id: str) -> Request[DecisionView]:
        """Spends an attempt, so it is not sent again if its answer is lost."""
        return Request("POST", self._path("decisions", decision_id, "retry"), repeatable=False)

    @call
    def reconcile(self, decision_id: str) -> Request[DecisionView]:
        return Request("POST", self._path("decisions", decision_id, "reconcile"))

    @call
    def cancel(self, decision_id: str, reason: str) -> Request[DecisionView]:
        return Request("POST", self._path("decisions", decision_id, "cancel"), {"reason": reason})

    @call
    def acknowledge_all(self, decision_ids: Iterable[str], reason: str) -> Request[ReviewResultsView]:
        """Closes up to 500 stale or conflicting decisions. Each item of the answer has a `decision` or a `problem`."""
        return Request("POST", self._path("acknowledgements"), {"decision_ids": list(decision_ids), "reason": reason})

    @call
    def reopen(self, decision_id: str, reason: str) -> Request[DecisionView]:
        return Request("POST", self._path("decisions", decision_id, "reopen"), {"reason": reason}, repeatable=False)

    @call
    def compensate(self, decision_id: str, reason: str, *, idempotency_key: str | None = None) -> Request[ProposalView]:
        """Drafts the inverse change, for a review of its own."""
        return creating(self._path("decisions", decision_id, "compensate"), {"reason": reason}, idempotency_key)

    @call
    def recover(
        self,
        *,
        all_projects: bool = False,
        authority: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        dry_run: bool = False,
        reopen_reason: str | None = None,
    ) -> Request[RecoveryView]:
        """Retries a backlog, oldest first. Call again with `cursor` while the answer has a `next_cursor`."""
        reopen = None if reopen_reason is None else {"reason": reopen_reason}
        body = given(
            authority=authority, since=since, until=until, limit=limit, cursor=cursor, dry_run=dry_run, reopen=reopen
        )
        path = "/v1/recoveries" if all_projects else self._path("recoveries")
        return Request("POST", path, body, repeatable=dry_run)

    @call
    def audit(self, *, repair: bool = False, accept_reason: str | None = None) -> Request[AuditView]:
        """With `accept_reason`, an admin gives up whatever is still lost."""
        accept = None if accept_reason is None else {"reason": accept_reason}
        return Request("POST", self._path("audits"), given(repair=repair, accept=accept))

    @call
    def archive_memory(self, id: str, reason: str) -> Request[MemoryView]:
        return Request("POST", self._path("memory-archivals"), {"id": id, "reason": reason})

    def _decide(self, proposal_id: str, verdict: Verdict, reason: str, fingerprint: str) -> Request[DecisionView]:
        return Request("POST", self._path("proposals", proposal_id, "decision"), _review(verdict, reason, fingerprint))


def _review(verdict: Verdict, reason: str, fingerprint: str) -> dict[str, str]:
    return {"verdict": verdict, "reason": reason, "proposal_fingerprint": fingerprint}
