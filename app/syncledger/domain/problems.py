"""Everything that a request can be refused with. Each names the situation and the way out."""

from collections.abc import Iterable
from itertools import islice
from typing import ClassVar

MOST_ERRORS = 100


class Problem(Exception):
    status: ClassVar[int]
    code: ClassVar[str]
    detail: str

    def __init__(self, detail: str | None = None, **extra: object) -> None:
        self.detail = detail or self.detail
        self.extra = extra
        super().__init__(self.detail)


class Unauthenticated(Problem):
    status, code = 401, "unauthenticated"
    detail = "Send a valid key as 'Authorization: Bearer <key>'."


class Forbidden(Problem):
    status, code = 403, "forbidden"
    detail = "Your roles do not allow this. Ask an admin of the project."


class SelfReviewForbidden(Problem):
    status, code = 403, "self_review_forbidden"
    detail = "A proposal's author may not approve it. Ask another reviewer."


class DirectApplyForbidden(Problem):
    status, code = 403, "direct_apply_forbidden"
    detail = "Only a reviewer's decision applies a proposal. Send one to its /decision route."


class NotFound(Problem):
    status, code = 404, "not_found"
    detail = "Nothing is at this address. Check the ids in it."

    @classmethod
    def no(cls, thing: str) -> NotFound:
        return cls(f"There is no such {thing}, or you may not see it. Check the id.")


class MethodNotAllowed(Problem):
    status, code = 405, "method_not_allowed"
    detail = "This address does not take that method. The Allow header lists what it takes."


class BodyTimedOut(Problem):
    status, code = 408, "body_timed_out"
    detail = "The body stopped arriving, and this request recorded nothing. Send it again."


class DecisionConflict(Problem):
    status, code = 409, "decision_conflict"
    detail = "This proposal was already decided with another verdict, reason or reviewer. Read that decision."


class ProposalClosed(Problem):
    status, code = 409, "proposal_closed"
    detail = "This proposal is no longer open. File a new one, or have its author refresh it."


class MemoryConflict(Problem):
    status, code = 409, "memory_conflict"
    detail = "A memory never changes, and this id has other content, scope or evidence. Use a new id."


class MemoryLeased(Problem):
    status, code = 409, "memory_leased"
    detail = "An executor holds a lease on this memory. Try again when its decision is final, or cancel that decision."


class RetryLimitReached(Problem):
    status, code = 409, "retry_limit_reached"
    detail = "All attempts are spent. Check the authority, then reopen or cancel this decision."


class NotRetryable(Problem):
    status, code = 409, "not_retryable"
    detail = "This decision is stale, in conflict or cancelled, so repeating it cannot help. File a new proposal."


class EarlierReceiptLost(Problem):
    status, code = 409, "earlier_receipt_lost"
    detail = (
        "A store has lost an earlier decision that this one builds on, so no attempt was spent. "
        "Run an audit with repair, then retry."
    )


class StoreBehind(Problem):
    status, code = 409, "store_behind"
    detail = "A store has lost commits of this project, as after a restore or a failover. Run an audit with repair."


class RepairTakenOver(Problem):
    status, code = 409, "repair_taken_over"
    detail = "Another repair of this project began meanwhile, and goes on from where this one stopped."


class NotExhausted(Problem):
    status, code = 409, "not_exhausted"
    detail = "Only a decision that has spent all its attempts without effect can be reopened. See its next_actions."


class NotAcknowledgeable(Problem):
    status, code = 409, "not_acknowledgeable"
    detail = (
        "Only a stale or conflicting decision can be acknowledged. To stop one that still owes something, cancel it."
    )


class NotCompensable(Problem):
    status, code = 409, "not_compensable"
    detail = "Only a final approval that changed something can be compensated. Finish or cancel a pending one first."


class FingerprintMismatch(Problem):
    status, code = 412, "proposal_fingerprint_mismatch"
    detail = "That is not this proposal's fingerprint. Read the proposal again and review what it holds."


class GraphBaselineChanged(Problem):
    status, code = 412, "graph_baseline_changed"
    detail = "The graph changed under this proposal, and nothing was written. Refresh it and review again."


class EvidenceWithdrawn(Problem):
    status, code = 412, "evidence_withdrawn"
    detail = "Evidence that this proposal cites was withdrawn, and nothing was written. File a new proposal."


class BodyTooLarge(Problem):
    status, code = 413, "body_too_large"
    detail = "A body may have 16 MiB at most. Split the work into several requests."


class InvalidRequest(Problem):
    status, code = 422, "invalid_request"
    detail = "The request is not valid. Correct the fields listed under 'errors'."

    @classmethod
    def at(cls, pointer: str, detail: str) -> InvalidRequest:
        return cls.listing([(pointer, detail)])

    @classmethod
    def listing(cls, errors: Iterable[tuple[str, str]]) -> InvalidRequest:
        return cls(errors=[{"pointer": pointer, "detail": detail} for pointer, detail in islice(errors, MOST_ERRORS)])


class IdempotencyKeyReused(Problem):
    status, code = 422, "idempotency_key_reused"
    detail = "This Idempotency-Key came with another body before. Use a new key for a new request."


class InternalError(Problem):
    status, code = 500, "internal_error"
    detail = "The service failed unexpectedly. Its log has the cause."


class OutcomeUnknown(Problem):
    status, code = 503, "outcome_unknown"
    detail = (
        "The ledger failed after it may have recorded this request. "
        "Send the same request again, with the same Idempotency-Key if it creates something."
    )


class LedgerUnavailable(Problem):
    status, code = 503, "ledger_unavailable"
    detail = "The ledger cannot be used right now, and this request recorded nothing. Try again shortly."


class AuthorityUnavailable(Problem):
    status, code = 503, "authority_unavailable"
    detail = "A store that this request needs cannot be used right now. Send the same request again when it is back."


class IssuerUnavailable(Problem):
    status, code = 503, "issuer_unavailable"
    detail = "The sign-on issuer's keys cannot be fetched, so this token could not be checked. Try again shortly."


class Overloaded(Problem):
    status, code = 503, "overloaded"
    detail = "The service is at capacity, and this request recorded nothing. Try again after Retry-After seconds."


# Taken here, since the client's own problems would join the subclasses whenever it is imported.
BY_CODE = {problem.code: problem for problem in Problem.__subclasses__()}


def refuse_if_any(errors: Iterable[tuple[str, str]]) -> None:
    if found := list(islice(errors, MOST_ERRORS)):
        raise InvalidRequest.listing(found)
