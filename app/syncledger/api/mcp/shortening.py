"""Makes an answer fit an agent's context, and says what that left out. What is kept is kept byte for byte."""

import msgspec
from msgspec import Raw

from syncledger.api.parsing import Path, pointer_to

# In bytes of JSON, so a result never has more characters than this.
RESULT_SIZE = 20_000
_LIST_SIZE = 1_000  # for naming what is left out
_POINTER_LENGTH = 100
# A share any smaller would fit no member of a wide object.
_LEAST_SHARE = 500
# Part of a user's value would pass for all of it, so these are kept or left out whole. So is each property.
_USERS_VALUES = "content", "source", "changes", "result"

Members = dict[str, Raw]
encode = msgspec.json.Encoder().encode
members_of = msgspec.json.Decoder(Members).decode
items_of = msgspec.json.Decoder(list[Raw]).decode


def shortened(members: Members, room: int) -> Members:
    """The object within `room`, with `left_out` if it had to lose anything."""
    if len(encode(members)) <= room:
        return members
    cuts = _Cuts()
    kept = cuts.members(members, room - _LIST_SIZE, ())
    return kept | {"left_out": Raw(encode(cuts.named()))}


class _Cuts:
    def __init__(self) -> None:
        self._made: list[tuple[int, Path]] = []

    def members(self, members: Members, room: int, path: Path) -> Members:
        """The smallest first, so that each larger one has a share of what they did not need."""
        kept = {}
        for index, name in enumerate(sorted(members, key=lambda name: len(name) + len(members[name]))):
            label = len(encode(name)) + len(":,")
            share = min(room, max(room // (len(members) - index), _LEAST_SHARE))
            if (value := self._within(members[name], share - label, (*path, name))) is not None:
                kept[name] = value
                room -= label + len(value)
        return {name: kept[name] for name in members if name in kept}

    def named(self) -> list[str]:
        """The largest first."""
        lines: list[str] = []
        for size, path in sorted(self._made, key=lambda cut: -cut[0]):
            pointer = pointer_to(path)
            line = f"{pointer[:_POINTER_LENGTH]}{'…' * (len(pointer) > _POINTER_LENGTH)} ({size:,} bytes)"
            rest = f"and {len(self._made) - len(lines):,} more"
            if len(encode({"left_out": [*lines, line, rest]})) >= _LIST_SIZE:
                return [*lines, rest]
            lines.append(line)
        return lines

    def _within(self, value: Raw, room: int, path: Path) -> Raw | None:
        if len(value) <= room:
            return value
        if room > len("{}") and path[-1] not in _USERS_VALUES and path[-2:-1] != ("properties",):
            start = bytes(memoryview(value)[:2])
            if start.startswith(b"{"):
                return Raw(encode(self.members(members_of(value), room - len("{}"), path)))
            if start == b"[{":
                return Raw(encode(self._objects(items_of(value), room - len("[]"), path)))
        self._made.append((len(value), path))
        return None

    def _objects(self, items: list[Raw], room: int, path: Path) -> list[Raw]:
        """Only the end of a list is dropped, so that positions stay true."""
        kept = []
        for index, item in enumerate(items):
            share = max(room // (len(items) - index), _LEAST_SHARE)
            if share > room:
                self._made += [(len(each), (*path, at)) for at, each in enumerate(items[index:], index)]
                break
            kept.append(Raw(encode(self.members(members_of(item), share - len("{},"), (*path, index)))))
            room -= len(kept[-1]) + len(",")
        return kept
