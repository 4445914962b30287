"""Whether a number in a JSON edge is a node's id or, as older NetworkX and D3 have it, its position in the list."""

from collections.abc import Sequence

from syncledger.graphfiles.ids import as_id, is_blank
from syncledger.graphfiles.model import Attributes, GraphFileError, brief

_AMBIGUOUS = (
    "The edges' endpoints are numbers, which could be the nodes' ids or their positions from 0. "
    "Pass --endpoints ids or --endpoints positions."
)


def check_positions(ends: Sequence[object], count: int) -> None:
    places = {str(index) for index in range(count)}
    for end in ends:
        if not isinstance(end, dict) and as_id(end, "An edge") not in places:
            raise GraphFileError(f"The endpoint {brief(end)} is not a position from 0 to {count - 1}.")


def check_nameless(nodes: Sequence[Attributes], ends: Sequence[object]) -> None:
    """Nodes with no `id` are known by position, unless the edges may mean one of their attributes."""
    advice = "Name the attribute that the edges use with --id-from, or pass --endpoints positions."
    numbers = set()
    for end in ends:
        if isinstance(end, int | float) and 0 <= end < len(nodes) and end == int(end):
            numbers.add(str(int(end)))
        elif not isinstance(end, dict):
            raise GraphFileError(f"No node has an 'id', and an edge names {brief(end)}. {advice}")
    for name in nodes[0]:
        values = {
            as_id(value, "A node"): str(index)
            for index, node in enumerate(nodes)
            if type(value := node.get(name)) in (int, float, str) and not is_blank(value)
        }
        if len(values) == len(nodes) and numbers <= values.keys() and any(values[each] != each for each in numbers):
            raise GraphFileError(f"No node has an 'id', and the edges could mean their {name!r}. {advice}")


def are_positions(ids: Sequence[object], ends: Sequence[object], usual: str | None, notes: list[str]) -> bool:
    """`usual` is what the file's writer means by them, if that is known."""
    kinds = set(map(type, ends))
    if not ids or not ends or not kinds <= {int, float, str}:
        return False
    texts, named = [as_id(id, "A node") for id in ids], {as_id(end, "An edge") for end in set(ends)}
    could_be = named <= {str(index) for index in range(len(ids))}
    if str in kinds:  # no tool writes a position as text, but a spreadsheet may have made it so
        if could_be and named.isdisjoint(texts):
            raise GraphFileError(_AMBIGUOUS)
        return False
    if could_be and all(texts[int(name)] == name for name in named):
        return False  # both readings agree
    if usual == "ids" and named.issubset(texts):
        return False
    no_id_fits = named.isdisjoint(texts) and not any(isinstance(id, int | float) for id in ids)
    if could_be and (usual == "positions" or no_id_fits):
        notes.append("The edges' endpoints are read as positions in the list of nodes. If not, pass --endpoints ids.")
        return True
    if could_be or no_id_fits:
        raise GraphFileError(_AMBIGUOUS)
    return False
