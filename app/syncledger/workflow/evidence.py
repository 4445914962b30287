"""Adding, reading and withdrawing evidence."""

from collections.abc import Mapping, Sequence

from msgspec import Raw
from msgspec.structs import replace

from syncledger.db.database import Database
from syncledger.db.idempotency import Once
from syncledger.db.paging import Page, Paging
from syncledger.domain.access import Actor
from syncledger.domain.problems import NotFound, refuse_if_any
from syncledger.domain.proposals import Evidence, Withdrawal
from syncledger.domain.values import now
from syncledger.ledger import evidence
from syncledger.ledger.evidence import Citation
from syncledger.ledger.tables import idempotency_keys


def citable(ids: Sequence[str], found: Mapping[str, Citation]) -> list[str]:
    """The fingerprint of each piece of evidence, which must exist and still stand."""
    refuse_if_any(
        (f"/evidence_ids/{index}", "This evidence was withdrawn." if id in found else "There is no such evidence.")
        for index, id in enumerate(ids)
        if id not in found or found[id].withdrawal
    )
    return [found[id].fingerprint for id in ids]


class EvidenceFiles:
    def __init__(self, ledger: Database) -> None:
        self._ledger = ledger

    async def add(self, actor: Actor, content: Raw, source: Raw, once: Once | None) -> Evidence:
        new = Evidence.of(actor.project, actor.subject, content, source)
        async with self._ledger.begin() as tx:
            if earlier_id := await idempotency_keys.take(tx, once, new.id):
                return _found(await evidence.find(tx, actor.project, earlier_id))
            await evidence.add(tx, new)
        return new

    async def get(self, project: str, id: str) -> Evidence:
        async with self._ledger.read() as tx:
            found = await evidence.find(tx, project, id)
        return _found(found)

    async def page(self, project: str, paging: Paging) -> Page[Evidence]:
        async with self._ledger.read() as tx:
            return await evidence.page(tx, project, paging)

    async def withdraw(self, actor: Actor, id: str, reason: str) -> Evidence:
        async with self._ledger.begin() as tx:
            found = _found(await evidence.find(tx, actor.project, id, lock=True))
            if found.withdrawal:
                return found
            withdrawal = Withdrawal(actor.subject, reason, now())
            await evidence.withdraw(tx, actor.project, id, withdrawal)
        return replace(found, withdrawal=withdrawal)


def _found(found: Evidence | None) -> Evidence:
    if found is None:
        raise NotFound.no("evidence")
    return found
