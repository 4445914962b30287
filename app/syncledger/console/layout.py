"""Places a few nodes on a grid so that each edge stays within a column or joins two adjacent ones."""

from collections.abc import Iterable, Mapping, Sequence

Place = tuple[int, float]  # column, row
Neighbours = Mapping[str, Sequence[str]]

COLUMNS = 3  # groups of nodes stand side by side up to this width


def arrange(nodes: Iterable[str], edges: Sequence[tuple[str, str]]) -> dict[str, Place]:
    neighbours: dict[str, list[str]] = {node: [] for node in nodes}
    for source, target in edges:
        neighbours[source].append(target)
        neighbours[target].append(source)

    places: dict[str, Place] = {}
    left = top = bottom = 0
    for hub in sorted(neighbours, key=lambda node: -len(neighbours[node])):
        if hub in places:
            continue
        columns = _around(hub, neighbours, {source for source, target in edges if target == hub})
        if left + len(columns) > COLUMNS:
            left, top = 0, bottom
        height = max(map(len, columns))
        for x, column in enumerate(columns):
            places |= {node: (left + x, top + y + (height - len(column)) / 2) for y, node in enumerate(column)}
        left, bottom = left + len(columns), max(bottom, top + height)
    return places


def _around(hub: str, neighbours: Neighbours, pointing_at_hub: set[str]) -> list[list[str]]:
    """Columns by distance from the hub. Each branch goes whole to one side, so no edge has to cross the hub."""
    columns = {0: [hub]}
    placed = {hub}
    for first in neighbours[hub]:
        if first in placed:
            continue
        branch = {node for ring in _rings(first, neighbours, neighbours.keys() - placed) for node in ring}
        crowding = len(columns.get(1, ())) - len(columns.get(-1, ()))
        side = -1 if crowding > 0 or (crowding == 0 and first in pointing_at_hub) else 1
        for distance, ring in enumerate(_rings(hub, neighbours, branch)[1:], start=1):
            columns.setdefault(side * distance, []).extend(ring)
        placed |= branch
    return [columns[x] for x in sorted(columns)]


def _rings(start: str, neighbours: Neighbours, within: set[str]) -> list[list[str]]:
    rings, unseen = [[start]], within - {start}
    while ring := list(dict.fromkeys(far for near in rings[-1] for far in neighbours[near] if far in unseen)):
        rings.append(ring)
        unseen -= set(ring)
    return rings
