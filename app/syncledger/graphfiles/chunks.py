"""Packs operations into proposals that stay under the limits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from syncledger.client.wire import encode
from syncledger.domain import limits
from syncledger.domain.values import canonical
from syncledger.graphfiles.model import GraphFileError, Ref, brief

if TYPE_CHECKING:
    from syncledger.api.views.proposals import GraphOperationView as Operation

# Too few to pass the limit on values, and quick enough to approve. One larger element goes alone.
CHUNK_BYTES = min(limits.JSON_VALUES, limits.BODY_BYTES) - 16 * 1024
# Leaves room for the title, the evidence id and an edge's endpoints.
ELEMENT_BYTES = limits.BODY_BYTES - 16 * 1024
# Of the stored elements that one chunk names. Half the limit, as they may grow until it is filed.
OVERWRITTEN_BYTES = limits.BODY_BYTES // 2


@dataclass(slots=True)
class Chunk:
    stored_size: Callable[[Ref], int]
    operations: dict[Ref, Operation] = field(default_factory=dict)
    size: int = 0
    labels: int = 0
    overwritten: int = 0
    after_earlier: bool = False  # deletes a node that has more edges than one proposal can delete

    def take(self, operation: Operation, needs: Iterable[Operation], most_bytes: int = CHUNK_BYTES) -> bool:
        """Adds it with what it needs, if there is room."""
        new = {ref: each for each in needs if (ref := ref_of(each)) not in self.operations}
        new[ref_of(operation)] = operation
        size = self.size + len(canonical(list(new.values())))
        labels = self.labels + len(operation.get("labels", ()))
        if size > most_bytes or labels > limits.LABELS or len(self.operations) + len(new) > limits.OPERATIONS:
            return False
        overwritten = self.overwritten + sum(self.stored_size(ref) for ref in new if ref not in self.operations)
        divisible = self.operations or (operation["op"] == "delete_node" and len(new) > 1)
        if divisible and overwritten > OVERWRITTEN_BYTES:
            return False
        self.operations |= new
        self.size, self.labels, self.overwritten = size, labels, overwritten
        return True


def ref_of(operation: Operation) -> Ref:
    return operation["op"].partition("_")[2], operation["id"]


def pack(
    operations: Iterable[Operation],
    needs: Callable[[Operation], Iterable[Operation]],
    stored_size: Callable[[Ref], int],
) -> list[Chunk]:
    chunks: list[Chunk] = []
    for operation in operations:
        if not chunks or not chunks[-1].take(operation, needs(operation)):
            chunks.append(_started(Chunk(stored_size), operation, list(needs(operation))))
    return chunks


def _started(chunk: Chunk, operation: Operation, needs: list[Operation]) -> Chunk:
    if len(encode(operation)) > ELEMENT_BYTES or len(operation.get("labels", ())) > limits.LABELS:
        kind, id = ref_of(operation)
        raise GraphFileError(f"The {kind} {brief(id)} is larger than a proposal may be. Shorten it.")
    if not chunk.take(operation, needs, CHUNK_BYTES if operation["op"] == "delete_node" else limits.BODY_BYTES):
        chunk.after_earlier = chunk.take(operation, ())
    return chunk
