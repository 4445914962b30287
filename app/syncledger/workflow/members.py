"""The roles of people who come through single sign-on."""

from collections.abc import Mapping, Sequence

from syncledger.db.database import Database
from syncledger.db.paging import Page, Paging
from syncledger.domain.access import Actor, Member, Role
from syncledger.domain.events import event
from syncledger.domain.problems import NotFound
from syncledger.domain.values import now
from syncledger.ledger import members
from syncledger.workflow.recent import Recent


class Members:
    def __init__(self, ledger: Database) -> None:
        self._ledger = ledger
        self._recent = Recent(ledger, members.grants)

    async def grants(self, subject: str) -> Mapping[str, frozenset[Role]]:
        return (await self._recent.covering(subject)).get(subject, {})

    async def put(self, actor: Actor, subject: str, roles: Sequence[Role]) -> tuple[Member, bool]:
        """Also says whether the member is new."""
        member = Member(actor.project, subject, tuple(sorted(set(roles))), actor.subject, now())
        async with self._ledger.begin() as tx:
            old = await members.lock(tx, actor.project, subject)
            if old and old.roles == member.roles:
                return old, False
            told = event(
                actor.project,
                "member.updated" if old else "member.added",
                actor.subject,
                subject=subject,
                roles=member.roles,
            )
            await members.save(tx, member, told)
        self._recent.forget(subject)
        return member, old is None

    async def remove(self, actor: Actor, subject: str) -> Member:
        async with self._ledger.begin() as tx:
            member = await members.lock(tx, actor.project, subject)
            if member is None:
                raise NotFound.no("member")
            await members.remove(tx, member, event(actor.project, "member.removed", actor.subject, subject=subject))
        self._recent.forget(subject)
        return member

    async def page(self, project: str, paging: Paging) -> Page[Member]:
        async with self._ledger.read() as tx:
            return await members.page(tx, project, paging)
