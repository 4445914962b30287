"""Times and traces calls to an authority."""

import inspect
import time
from collections.abc import Awaitable, Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace

from syncledger.domain.problems import Problem
from syncledger.telemetry.metrics import CALL_SECONDS

_tracer = trace.get_tracer("syncledger")


@contextmanager
def observed_call(authority: str, call: str, replay_ids: Sequence[str] = ()) -> Iterator[None]:
    start = time.perf_counter()
    # An exception's text may quote what was sent, so none goes into the span.
    with _tracer.start_as_current_span(
        f"{authority} {call}", kind=trace.SpanKind.CLIENT, record_exception=False, set_status_on_exception=False
    ) as span:
        if replay_ids and span.is_recording():
            span.set_attributes({"syncledger.items": len(replay_ids), "syncledger.replay_ids": replay_ids[:10]})
        try:
            yield
        except Exception as error:
            if not isinstance(error, Problem):  # a refusal is an answer
                mark_failed()
            raise
        finally:
            CALL_SECONDS.labels(authority, call).observe(time.perf_counter() - start)


def mark_failed() -> None:
    trace.get_current_span().set_status(trace.StatusCode.ERROR)


def observed[Store](authority: str, store: Store, but: Container[str] = ()) -> Store:
    """Makes an observed call of each of the store's public coroutines, so that no caller can forget to."""

    def observing(call: str, method: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        async def observed_method(*args: Any, **kwargs: Any) -> Any:
            with observed_call(authority, call):
                return await method(*args, **kwargs)

        return observed_method

    for call, method in inspect.getmembers(store, inspect.iscoroutinefunction):
        if not call.startswith("_") and call not in but:
            setattr(store, call, observing(call, method))
    return store
