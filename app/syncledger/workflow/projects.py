"""Projects, their policy, and their registration with Foundation."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from syncledger.authorities.foundation.memories import Memories
from syncledger.authorities.foundation.rules import Registration
from syncledger.db.database import Database
from syncledger.db.paging import Page, Paging
from syncledger.db.slots import working_for
from syncledger.domain.access import ALL_PROJECTS, Actor, Caller, Role
from syncledger.domain.events import event
from syncledger.domain.problems import NotFound, refuse_if_any
from syncledger.domain.projects import FOUNDATION, GRAPH, Policy, Project
from syncledger.domain.values import now
from syncledger.domain.witnesses import Marking
from syncledger.ledger import projects
from syncledger.ledger.projects import PolicyRevision, Summary
from syncledger.workflow.failures import already_done
from syncledger.workflow.holds import Holds
from syncledger.workflow.link import Link
from syncledger.workflow.recent import Recent


class Projects:
    def __init__(self, ledger: Database, links: Mapping[str, Link], memories: Memories, holds: Holds) -> None:
        self._holds = holds
        self._ledger = ledger
        self._links = links
        self._memories = memories
        self._recent = Recent(ledger, projects.existing)  # no project is deleted, but a restore can lose one

    async def actor(self, caller: Caller, project: str, *roles: Role) -> Actor:
        actor = caller.within(project)
        working_for.set(project)
        if project != ALL_PROJECTS and project not in await self._recent.covering(project):
            # Another replica may have created it since that answer.
            self._recent.forget(project)
            if await self._find(project) is None:
                raise NotFound.no("project")
        return actor.require(*roles)

    async def where(self, caller: Caller, role: Role) -> list[str]:
        """The projects in which the caller has this role."""
        async with self._ledger.read() as tx:
            ids = await projects.all_ids(tx) if ALL_PROJECTS in caller.grants else sorted(caller.grants)
        return [id for id in ids if caller.roles_in(id) and caller.within(id).may(role)]

    async def summaries(self, caller: Caller, paging: Paging) -> Page[Summary]:
        return await self._summaries(None if ALL_PROJECTS in caller.grants else caller.grants, paging)

    async def summary(self, project: str) -> Summary:
        if found := (await self._summaries([project], Paging())).items:
            return found[0]
        raise NotFound.no("project")

    async def revisions(self, project: str, paging: Paging) -> Page[PolicyRevision]:
        async with self._ledger.read() as tx:
            return await projects.revisions(tx, project, paging)

    async def put(
        self,
        caller: Caller,
        id: str,
        scopes: Sequence[str] | None,
        authorities: Sequence[str] | None,
        policy: dict[str, Any],
    ) -> bool:
        """Creates the project, or changes what is given. Says whether it was created."""
        by = caller.within(id).require(Role.ADMIN).subject
        working_for.set(id)
        refuse_if_any(
            (f"/authorities/{index}", f"Unknown authority. This service has: {', '.join(self._links)}.")
            for index, name in enumerate(authorities or ())
            if name not in self._links
        )
        new = Project(id, tuple(scopes or ["default"]), (GRAPH, FOUNDATION), Policy(), 0, now())
        existing = await self._find(id)
        if existing is None:
            caller.within(ALL_PROJECTS).require(Role.ADMIN)
        so_far = existing.authorities if existing else ()
        wanted = Registration(id, True, tuple(scopes or (existing or new).scopes))
        rescoped = existing is not None and wanted.scopes != existing.scopes
        marking, active = Marking.after((), id, FOUNDATION), None
        if FOUNDATION in (authorities or so_far or new.authorities) and (rescoped or FOUNDATION not in so_far):
            if existing:  # a Foundation that went back may have forgotten a revocation
                expected = await self._holds.require_current(id, [FOUNDATION])
                marking = Marking.after(expected.of(FOUNDATION), id, FOUNDATION)
            with self._links[FOUNDATION].observing():
                # Foundation may know the project from before, and have revoked it.
                active = await self._memories.register(wanted, marking, keep_revoked=True)

        async with self._ledger.begin() as tx:
            old = await projects.lock(tx, id)
            project = old or new
            project = replace(
                project, authorities=tuple(authorities or project.authorities), policy=replace(project.policy, **policy)
            )
            if project != old:
                project = replace(project, policy_revision=project.policy_revision + 1)
                told = event(
                    id, "project.updated" if old else "project.created", by, policy_revision=project.policy_revision
                )
                await projects.save(tx, project, by, [told])
            if rescoped:
                told = event(id, "registration.updated", by, active=bool(active), scopes=wanted.scopes)
                await projects.save(tx, replace(project, scopes=wanted.scopes), by, [told])
            if active is not None:
                await projects.note_registration(tx, id, active, marking.mark)
        # A project that is made again after a restore of the ledger may have left receipts.
        await self._holds.compare_those_up(id, set(project.authorities).intersection(self._links).difference(so_far))
        return old is None

    async def registration(self, project: str) -> Registration:
        with self._links[FOUNDATION].observing():
            return await self._memories.registration(project)

    async def register(self, actor: Actor, active: bool, scopes: Sequence[str]) -> Registration:
        registration = Registration(actor.project, active, tuple(scopes))
        # With no witnesses: a revocation must work on a store that is behind too.
        marking = Marking.after((), actor.project, FOUNDATION)
        with self._links[FOUNDATION].observing():
            await self._memories.register(registration, marking)
        with already_done():
            async with self._ledger.begin() as tx:
                project = await projects.lock(tx, actor.project)
                if project is None:
                    raise NotFound.no("project")
                told = event(actor.project, "registration.updated", actor.subject, active=active, scopes=scopes)
                await projects.save(tx, replace(project, scopes=registration.scopes), actor.subject, [told])
                await projects.note_registration(tx, actor.project, active, marking.mark)
        return registration

    async def _find(self, id: str) -> Project | None:
        async with self._ledger.read() as tx:
            return await projects.find(tx, id)

    async def _summaries(self, ids: Collection[str] | None, paging: Paging) -> Page[Summary]:
        async with self._ledger.read() as tx:
            return await projects.summaries(tx, ids, paging)
