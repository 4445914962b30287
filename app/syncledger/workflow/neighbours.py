"""What keeps one project's work from standing in another's way."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence


def by_project[Item](items: Iterable[Item], project_of: Callable[[Item], str]) -> dict[str, list[Item]]:
    grouped: dict[str, list[Item]] = {}
    for item in items:
        grouped.setdefault(project_of(item), []).append(item)
    return grouped


async def side_by_side(calls: Sequence[Awaitable[object]]) -> None:
    """So that a frozen store or a locked row cannot use up another call's time."""
    if calls:
        await (asyncio.gather(*calls) if len(calls) > 1 else calls[0])
