"""When a failed request is sent again, and what is truthfully raised when it is not."""

import random

import httpx

from syncledger.client.failures import UnexpectedAnswer, Unreachable
from syncledger.client.requests import Request
from syncledger.domain.problems import (
    AuthorityUnavailable,
    BodyTimedOut,
    Forbidden,
    IssuerUnavailable,
    LedgerUnavailable,
    OutcomeUnknown,
    Overloaded,
    Problem,
    Unauthenticated,
)

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 10.0
_NEVER_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError
_TURNED_AWAY = BodyTimedOut, Overloaded, LedgerUnavailable, IssuerUnavailable
# These refuse a copy without a look at what became of the one before it.
_INCONCLUSIVE = AuthorityUnavailable, Unauthenticated, Forbidden
_GATEWAY_FAILURES = 502, 503, 504


class Resending:
    def __init__(self, request: Request[object], url: str, resends: int) -> None:
        self._request, self._url, self._resends = request, url, resends
        self._backoff = FIRST_PAUSE
        self._in_doubt = False  # a later refusal to connect does not clear this

    def pause_after(self, failure: Problem | httpx.RequestError, response: httpx.Response | None) -> float:
        """Seconds to wait before the next copy. Raises if there is to be none."""
        status = response.status_code if response else None
        from_gateway = isinstance(failure, UnexpectedAnswer) and status in _GATEWAY_FAILURES
        recorded_nothing = isinstance(failure, _NEVER_SENT + _TURNED_AWAY) or status == 429
        lost = not recorded_nothing and (from_gateway or isinstance(failure, (httpx.RequestError, OutcomeUnknown)))
        self._in_doubt |= lost and self._request.method != "GET"

        self._resends -= 1
        may_resend = recorded_nothing or (lost and self._request.repeatable)
        if may_resend and (self._resends >= 0 or self._request.insistent):
            return self._pause(response.headers.get("retry-after", "") if response else "")
        if self._in_doubt and (lost or recorded_nothing or isinstance(failure, _INCONCLUSIVE)):
            raise self._unknown() from failure
        if isinstance(failure, Problem):
            raise failure
        cause = str(failure) or type(failure).__name__
        raise Unreachable(
            f"No answer from {self._url} ({cause}). Check the URL and that the service runs."
        ) from failure

    def _pause(self, retry_after: str) -> float:
        asked = float(retry_after) if retry_after.isdecimal() else 0
        pause = min(max(asked, self._backoff), LONGEST_PAUSE)
        self._backoff = 2 * pause
        return pause * random.uniform(1, 1.5)  # or clients that were refused together would come back together

    def _unknown(self) -> OutcomeUnknown:
        key = self._request.idempotency_key
        if not self._request.repeatable:
            advice = "Look at what happened before you send it again."
        else:
            advice = f"It is safe to send again{f' with the idempotency key {key}' if key else ''}."
        return OutcomeUnknown(f"The service may or may not have recorded this request. {advice}", idempotency_key=key)
