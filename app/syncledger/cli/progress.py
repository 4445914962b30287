"""Progress bars, on standard error and only if that is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress


@contextmanager
def bar(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances it. `description` is read as markup, so it may hold no user's text."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(description, total=total)
        yield lambda count: progress.advance(task, count)


def track[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    step = total // 200 + 1
    with bar(description, total) as advance:
        for count, item in enumerate(items, 1):
            yield item
            if count % step == 0:
                advance(step)
