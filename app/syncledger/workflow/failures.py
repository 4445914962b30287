"""What a caller is told when something fails."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from syncledger.db.failures import StoreFailure
from syncledger.domain.problems import AuthorityUnavailable, InternalError, LedgerUnavailable, OutcomeUnknown, Problem

log = logging.getLogger(__name__)


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if not isinstance(error, StoreFailure):
        log.error("A request failed", exc_info=error)
        return InternalError()
    if error.store == "ledger":
        return OutcomeUnknown() if error.commit_sent else LedgerUnavailable()
    fate = "This request may have taken effect there." if error.commit_sent else "This request changed nothing there."
    detail = f"{error.store}: {error.cause.value} {fate} Send it again when the store is back."
    return AuthorityUnavailable(detail, authority=error.store)


@contextmanager
def already_done() -> Iterator[None]:
    """For a ledger write that follows a store's. If it fails, we may not say that the request changed nothing."""
    try:
        yield
    except StoreFailure:
        raise OutcomeUnknown from None


@contextmanager
def surviving() -> Iterator[None]:
    """For background work, which comes up again. A store's failure was logged where it happened."""
    try:
        yield
    except StoreFailure, OutcomeUnknown:
        pass
    except Exception:
        log.exception("A background chore failed")
