"""Reading and changing decisions in the ledger, in commits shared with whoever else is doing so."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from msgspec import Raw

from syncledger.db.database import Database
from syncledger.db.failures import StoreFailure
from syncledger.domain.decisions import Decision, DecisionKey
from syncledger.domain.problems import OutcomeUnknown
from syncledger.domain.records import SyncRecord
from syncledger.domain.witnesses import Expectation, Witness
from syncledger.ledger import changes, decisions, holds
from syncledger.ledger.decisions import Revision
from syncledger.workflow.batcher import SharedTransaction


@dataclass(frozen=True, slots=True)
class Amendment:
    decision: Decision  # as last seen
    change: Callable[[Decision], Decision]
    by: str
    reason: str | None = None
    superseded: Collection[Witness] = ()


class Records:
    def __init__(self, ledger: Database) -> None:
        self._ledger = ledger
        self._saver = SharedTransaction(ledger, decisions.save)

    async def find(self, keys: Iterable[DecisionKey]) -> dict[DecisionKey, Decision]:
        async with self._ledger.read() as tx:
            return await decisions.find(tx, keys)

    async def to_send(self, records: Sequence[tuple[Decision, SyncRecord]]) -> tuple[list[Raw], dict[str, Expectation]]:
        """Each record's change, and by project, what its stores must still have."""
        keys = [(decision.project, str(record.change_fingerprint)) for decision, record in records]
        if not keys:
            return [], {}
        async with self._ledger.read() as tx:
            bodies = await changes.bodies(tx, keys)
            return [bodies[key] for key in keys], await holds.expectations(tx, (project for project, _ in keys))

    async def amend(self, amendments: Sequence[Amendment]) -> list[tuple[Decision, Decision]]:
        """Returns each decision before and after. One that somebody else changed first is read and amended again."""
        try:
            return await self._amend(amendments)
        except StoreFailure:
            raise OutcomeUnknown from None

    async def _amend(self, amendments: Sequence[Amendment]) -> list[tuple[Decision, Decision]]:
        steps = [(each.decision, each.decision) for each in amendments]
        unsaved: Iterable[int] = range(len(amendments))
        while True:
            revisions = {}
            for index in unsaved:
                amendment, before = amendments[index], steps[index][0]
                if (after := amendment.change(before)) is not before:
                    revisions[index] = Revision(before, after, amendment.by, amendment.reason, amendment.superseded)
            results = (
                await self._saver.each(amendments[0].decision.project, list(revisions.values())) if revisions else []
            )
            unsaved = []
            for index, result in zip(revisions, results, strict=True):
                if isinstance(result, Exception):
                    raise result
                if result is None:
                    unsaved.append(index)
                else:
                    steps[index] = steps[index][0], result
            if not unsaved:
                return steps
            latest = await self.find(steps[index][0].key for index in unsaved)
            for index in unsaved:
                decision = latest.get(steps[index][0].key)
                if decision is None:  # lost in a failover
                    raise OutcomeUnknown
                steps[index] = decision, decision
