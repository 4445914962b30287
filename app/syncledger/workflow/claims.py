"""One worker's hold on a decision's next attempts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Raw

from syncledger.domain import progress
from syncledger.domain.decisions import Decision
from syncledger.domain.outcomes import Confirmed, Outcome, Refused
from syncledger.domain.records import SyncRecord
from syncledger.domain.values import now
from syncledger.domain.witnesses import Expectation, Witness


@dataclass(slots=True)
class Claim:
    """The attempts that one worker holds on a decision, and how far it has got with them."""

    decision: Decision
    by: str
    records: Sequence[SyncRecord]
    changes: Mapping[str, Raw]  # by authority
    expected: Expectation
    outcomes: list[Outcome] = field(default_factory=list)
    superseded: list[Witness] = field(default_factory=list)  # by its receipts
    halted: bool = False  # the rest of its attempts are given back
    foreseen: tuple[int, Refused] | None = None  # a later store's refusal, by the position of its record

    @property
    def next_record(self) -> SyncRecord | None:
        on_track = not self.halted and (not self.outcomes or isinstance(self.outcomes[-1], Confirmed))
        return self.records[len(self.outcomes)] if on_track and len(self.outcomes) < len(self.records) else None

    @property
    def worth_checking(self) -> list[SyncRecord]:
        """The changes that could be refused after another was written. A lease has already checked Foundation's."""
        records = self.decision.records
        if self.decision.applied_in or any(each.in_doubt for each in records):
            return []
        later = [each for each in self.records if each.step == "change"][1:]
        return [each for each in later if each.authority != records[0].authority]

    def conclude(self, decision: Decision) -> Decision:
        never_sent = [None] * (len(self.records) - len(self.outcomes))
        decision = progress.conclude(decision, zip(self.records, [*self.outcomes, *never_sent], strict=True), now())
        return progress.stop_short(decision, *self.foreseen, now()) if self.foreseen else decision
