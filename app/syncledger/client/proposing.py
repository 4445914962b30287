"""Evidence, candidate memories and proposals."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, Unpack

from syncledger.client.base import Routes, call, paged
from syncledger.client.requests import Listing, Paging, Request, creating

if TYPE_CHECKING:
    from syncledger.api.views.memories import MemoryView
    from syncledger.api.views.proposals import (
        EvidenceView,
        GraphOperationView,
        PreviewView,
        ProposalSummaryView,
        ProposalView,
        RefreshResultsView,
    )
    from syncledger.authorities.foundation.rules import Op
    from syncledger.domain.proposals import ProposalStatus

    class MemoryOperation(TypedDict):
        op: Op
        memory_id: str
        content: NotRequired[Any]

    class Changes(TypedDict, total=False):
        graph: Sequence[GraphOperationView]
        foundation: Sequence[MemoryOperation]


class Proposing(Routes):
    @call
    def add_evidence(
        self, content: object, source: object = None, *, idempotency_key: str | None = None
    ) -> Request[EvidenceView]:
        return creating(self._path("evidence"), {"content": content, "source": source}, idempotency_key)

    @call
    def get_evidence(self, id: str) -> Request[EvidenceView]:
        return Request("GET", self._path("evidence", id))

    @paged
    def evidence(self, **paging: Unpack[Paging]) -> Listing[EvidenceView]:
        return Listing(self._path("evidence"), **paging)

    @call
    def withdraw_evidence(self, id: str, reason: str) -> Request[EvidenceView]:
        return Request("POST", self._path("evidence", id, "withdraw"), {"reason": reason})

    @call
    def add_memory(
        self,
        id: str,
        content: object,
        *,
        evidence_ids: Sequence[str] = (),
        scope: str = "default",
        idempotency_key: str | None = None,
    ) -> Request[MemoryView]:
        """Files a candidate. Only an approved proposal activates it."""
        body = {"id": id, "content": content, "evidence_ids": evidence_ids, "scope": scope}
        return creating(self._path("memories"), body, idempotency_key)

    @call
    def propose(
        self,
        title: str,
        *,
        evidence_ids: Sequence[str],
        changes: Changes | Mapping[str, Any],
        ordering_keys: Mapping[str, Sequence[str]] | None = None,
        graph: str = "default",
        scope: str = "default",
        idempotency_key: str | None = None,
    ) -> Request[ProposalView]:
        """Writes no store. Give an `idempotency_key` to file it only once across restarts of your own process."""
        body = {
            "title": title,
            "evidence_ids": evidence_ids,
            "changes": changes,
            "graph": graph,
            "scope": scope,
            "ordering_keys": ordering_keys or {},
        }
        return creating(self._path("proposals"), body, idempotency_key)

    @call
    def get_proposal(self, id: str) -> Request[ProposalView]:
        return Request("GET", self._path("proposals", id))

    @paged
    def proposals(
        self, *, status: ProposalStatus | None = None, **paging: Unpack[Paging]
    ) -> Listing[ProposalSummaryView]:
        return Listing(self._path("proposals"), status=status, **paging)

    @call
    def preview(self, proposal_id: str) -> Request[PreviewView]:
        """Each element and memory before and after, and what would be stale now."""
        return Request("GET", self._path("proposals", proposal_id, "preview"))

    @call
    def refresh_proposal(self, id: str, *, idempotency_key: str | None = None) -> Request[ProposalView]:
        """Files the same changes on today's baseline."""
        return creating(self._path("proposals", id, "refresh"), None, idempotency_key)

    @call
    def refresh_all(self, ids: Iterable[str]) -> Request[RefreshResultsView]:
        """Up to 500 proposals. Each item of the answer has the new `proposal` or a `problem`."""
        return Request("POST", self._path("refreshes"), {"proposal_ids": list(ids)}, repeatable=False)

    @call
    def withdraw_proposal(self, id: str, reason: str) -> Request[ProposalView]:
        return Request("POST", self._path("proposals", id, "withdraw"), {"reason": reason})

    @call
    def apply_proposal(self, id: str) -> Request[None]:
        """Always raises DirectApplyForbidden: only `approve` applies a proposal."""
        return Request("POST", self._path("proposals", id, "apply"))
