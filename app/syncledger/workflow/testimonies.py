"""Asks the ledger and each authority, separately, what they hold of one decision. It changes nothing."""

from collections.abc import Mapping

from syncledger.db.database import Database
from syncledger.db.instance import instance_of
from syncledger.domain.decisions import Decision
from syncledger.domain.problems import AuthorityUnavailable, NotFound
from syncledger.domain.testimony import Testimony
from syncledger.ledger import decisions
from syncledger.workflow.link import Link
from syncledger.workflow.records import Records


class Testimonies:
    def __init__(self, ledger: Database, links: Mapping[str, Link], records: Records) -> None:
        self._ledger = ledger
        self._links = links
        self._records = records

    async def of_ledger(self, project: str, id: str) -> tuple[str, Decision]:
        """The decision, and the instance that it was read from."""
        async with self._ledger.read() as tx:
            instance, found = await instance_of(tx), await decisions.find(tx, [(project, id)])
        if not found:
            raise NotFound.no("decision")
        return instance, found[project, id]

    async def of_authority(self, decision: Decision, name: str) -> Testimony:
        owing = [(decision, each) for each in decision.changing if each.authority == name and each.change_fingerprint]
        if not owing:
            raise NotFound("This decision has no change for that authority.")
        if name not in self._links:
            raise AuthorityUnavailable("No setting names this authority.", authority=name)
        (change,), _ = await self._records.to_send(owing)
        with self._links[name].observing():
            return await self._links[name].authority.testify(decision.frozen, change)
