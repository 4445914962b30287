"""What each kind of tool makes of its route's answer. A route's refusal passes through as `Refused`."""

import json
from typing import Any

import msgspec
from msgspec import Raw

from syncledger.api.mcp.operations import Ask
from syncledger.api.mcp.shortening import RESULT_SIZE, Members, encode, items_of, members_of, shortened
from syncledger.domain.problems import InvalidRequest, NotFound

Arguments = dict[str, Any]
_NOTE_SIZE = 500
_ROOM = RESULT_SIZE - _NOTE_SIZE
# Of an element in a list, beside its id, type and ends. It lets a page of heavy elements hold many.
_LEAST_ELEMENT_SIZE = 3_000
# As a JSON string, it may double.
PART_LENGTH = 8_000
_READ_ON = (
    "What left_out names is stored, but too large to show. Read a property with get_node or get_edge. "
    "Change such an element with a merge: an upsert would drop what you did not see."
)
_ALL_STORED = "What left_out names is stored, but too large to show."


async def filed(ask: Ask, operation: str, arguments: Arguments) -> Members:
    return _noted(shortened(members_of(await ask(operation, arguments)), _ROOM), _ALL_STORED)


async def outcome(ask: Ask, operation: str, arguments: Arguments) -> Members:
    proposal, decision = members_of(await ask(operation, arguments)), b"null"
    proposal.pop("changes", None)  # the agent wrote them
    if id := msgspec.json.decode(proposal["decision_id"]):
        decision = await ask("get_decision", {"decision_id": id})
    return _noted(shortened({"proposal": Raw(encode(proposal)), "decision": Raw(decision)}, _ROOM), _ALL_STORED)


async def element(ask: Ask, operation: str, arguments: Arguments) -> Members:
    name, part = arguments.pop("property", None), str(arguments.pop("part", 0))
    found = members_of(await ask(operation, arguments))
    if name is None and part == "0":
        return _noted(_element_within(found, _ROOM), _READ_ON)
    value = found["properties"] if name is None else members_of(found["properties"]).get(name)
    if value is None:
        raise NotFound("The element has no such property. Leave out 'property' to see those that it has.")
    text = str(value, "utf-8")
    starts = {str(number): start for number, start in enumerate(range(0, len(text), PART_LENGTH), 1)}
    part = "1" if part == "0" else part
    if part not in starts:
        raise InvalidRequest.at("/part", f"Use a number from 1 to {len(starts)}.")
    piece = {"part": int(part), "parts": len(starts), "json": text[starts[part] : starts[part] + PART_LENGTH]}
    return {"decision_id": found["decision_id"]} | members_of(encode(piece))


async def page(ask: Ask, operation: str, arguments: Arguments) -> Members:
    """A page that is too long is asked for again with a lower limit, so that the route makes its cursor."""
    share = 0
    while True:
        answer = await ask(operation, arguments)
        found = members_of(answer)
        if not (items := items_of(found["items"])):
            return found | _nothing_matches(arguments)
        if len(answer) <= RESULT_SIZE and not share:
            return found
        room = _ROOM - len(found["next_cursor"])
        share = share or max(room // len(items), _LEAST_ELEMENT_SIZE)
        shown = _leading(items, min(share, room), room)
        if len(shown) == len(items):
            found["items"] = Raw(encode(shown))
            return found | _note(_READ_ON) if any("left_out" in each for each in shown) else found
        arguments = arguments | {"limit": len(shown)}


def _leading(items: list[Raw], share: int, room: int) -> list[Members]:
    shown: list[Members] = []
    for item in items:
        short = _element_within(members_of(item), share)
        room -= len(encode(short)) + len(",")
        if room < 0 and shown:
            break
        shown.append(short)
    return shown


def _element_within(element: Members, room: int) -> Members:
    """Its id, type and ends always stay."""
    loose = {name: value for name, value in element.items() if name in ("labels", "properties")}
    fixed = {name: value for name, value in element.items() if name not in loose}
    return fixed | shortened(loose, max(room - len(encode(fixed)), _LEAST_ELEMENT_SIZE))


def _nothing_matches(arguments: Arguments) -> Members:
    """A filter that was quoted once too often would otherwise look like an empty graph."""
    filters = {name: arguments[name] for name in ("label", "node", "type") if name in arguments}
    if not filters or "cursor" in arguments:
        return {}
    return _note(f"Nothing matches {json.dumps(filters, ensure_ascii=False)}. A filter is one exact value, not a list.")


def _noted(result: Members, note: str) -> Members:
    return result | _note(note) if "left_out" in result else result


def _note(text: str) -> Members:
    return {"note": Raw(encode(text))}
