"""One action on many ids."""

from collections.abc import Callable, Mapping, Sequence
from itertools import batched
from typing import Any

from syncledger.cli.output import result, say, tell
from syncledger.domain import limits


def in_bulk(ids: Sequence[str], act: Callable[[Sequence[str]], Mapping[str, Any]], made: str, as_json: bool) -> None:
    """Prints the id of what is `made` of each, or why it was refused."""
    items = [item for batch in batched(ids, limits.BATCH_ITEMS, strict=False) for item in act(batch)["items"]]

    def show(_: object) -> None:
        for id, item in zip(ids, items, strict=True):
            say(item[made]["id"]) if made in item else tell(f"{id}: {item['problem']['detail']}")

    result(items, as_json, show, any(made not in item for item in items))
