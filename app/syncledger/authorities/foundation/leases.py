"""A lease: Foundation's validation of a decision, and a hold on its memories that only a release ends."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from syncledger.authorities.foundation.rules import MemoryHead
from syncledger.domain.decisions import Holder
from syncledger.domain.outcomes import LEASE_TAKEN_OVER, Refusal
from syncledger.domain.records import Step


class Lease(Struct, frozen=True):
    project: str
    replay_id: str
    holders: tuple[Holder, ...]
    released: bool

    def refusal(self, step: Step, holder: Holder) -> Refusal | None:
        # A release is sent only once nothing more can apply, so it is right whoever sends it.
        if step == "release":
            return None
        if self.holders and holder.epoch < self.holders[-1].epoch:
            return LEASE_TAKEN_OVER
        if self.released and step == "lease":
            return Refusal("stale", "lease_released", "The lease was released before this request came.")
        return None

    def after(self, step: Step, holder: Holder) -> Lease:
        taken_over = not self.holders or holder.epoch > self.holders[-1].epoch
        holders = (*self.holders, holder) if taken_over else self.holders
        return replace(self, holders=holders, released=self.released or step == "release")


def held_by_another(memories: Iterable[MemoryHead], replay_id: str) -> Refusal | None:
    for memory in memories:
        if memory.leased_by not in (None, replay_id):
            return Refusal("degraded", "memory_leased", f"Another decision holds a lease on the memory {memory.id!r}.")
    return None
