"""Writes what a store has lost back into it. It never invents a change and never deletes."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from itertools import groupby

from msgspec.structs import replace

from syncledger.authorities.foundation.memories import Memories
from syncledger.authorities.foundation.rules import Registration
from syncledger.authorities.graph.authority import GraphAuthority
from syncledger.authorities.interface import Ticket
from syncledger.authorities.pages import pages
from syncledger.db.database import Database, deadline_in
from syncledger.db.failures import Cause, StoreFailure
from syncledger.domain import progress
from syncledger.domain.access import Actor
from syncledger.domain.decisions import Decision
from syncledger.domain.outcomes import Confirmed, NotSent, Outcome, Refused
from syncledger.domain.problems import AuthorityUnavailable, MemoryLeased, NotFound, StoreBehind
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.domain.records import SyncRecord
from syncledger.domain.values import now
from syncledger.domain.witnesses import Marking, Witness, is_behind
from syncledger.ledger import archivals, holds
from syncledger.workflow.audit import Auditor, Finding, lost_archival
from syncledger.workflow.batcher import in_batches
from syncledger.workflow.delivery import Courier, delivery_of
from syncledger.workflow.link import Link, is_outage
from syncledger.workflow.records import Amendment

REPLAYABLE = "receipt_lost", "archival_lost"
_EVERY_ATTEMPT = 1_000_000


class Mender:
    """For one repair. Raises `StoreBehind` if a store goes back once more meanwhile."""

    def __init__(
        self,
        ledger: Database,
        courier: Courier,
        auditor: Auditor,
        graph: GraphAuthority,
        memories: Memories,
        token: str,
    ) -> None:
        self._token = token
        self._graph = graph
        self._ledger = ledger
        self._links = courier.links
        self._courier = courier
        self._auditor = auditor
        self._memories = memories

    async def mend(self, actor: Actor, findings: Sequence[Finding]) -> set[str]:
        """Returns the ids of the findings that no later repair could mend either."""
        hopeless: set[str] = set()
        if any(each.kind == "index_lost" for each in findings):  # first, as a replay finds a node's edges by it
            async for _ in pages(GRAPH, partial(self._graph.reindex, actor.project), math.inf):
                pass
        for name, link in self._links.items():
            found = [finding for finding in findings if finding.authority == name]
            for batch in in_batches((each for each in found if each.kind in ("fence_lost", "effect_denied")), _size):
                await self._settle_again(actor, link, batch)
            lost = [finding for finding in found if finding.kind in REPLAYABLE]
            if name == FOUNDATION and lost:
                lost = await self._with_later_archivals(actor.project, lost)
            unregistered = any(each.kind == "registration_lost" for each in found)
            async with self._registered(actor.project) if unregistered else nullcontext():
                hopeless |= await self._replay_in_order(actor, link, lost)
        for finding in findings:
            if finding.kind == "lease_without_decision":
                await self._release(actor.project, str(finding.replay_id))
        return hopeless

    @asynccontextmanager
    async def _registered(self, project: str) -> AsyncIterator[None]:
        """What is replayed was applied before any revocation, so that comes last. The store is held all the while."""
        stored, wanted = await self._memories.registration(project), await self._auditor.registration(project)
        both = tuple(dict.fromkeys((*wanted.scopes, *stored.scopes)))
        await self._register(Registration(project, True, both))
        yield
        await self._register(await self._auditor.registration(project))

    async def _register(self, registration: Registration) -> None:
        async with self._marking(registration.project) as marking:
            await self._memories.register(registration, marking)

    @asynccontextmanager
    async def _marking(self, project: str) -> AsyncIterator[Marking]:
        marking = Marking.after(await self._witnesses(project, FOUNDATION), project, FOUNDATION)
        async with self._in_our_turn(project):
            yield marking
        async with self._ledger.begin() as tx:
            await holds.add_mark(tx, marking)

    async def _our_turn(self, project: str, authority: str) -> float:
        """The deadline for one write. Two repairs at once could repeat an archival after the replay that undoes it."""
        deadline = deadline_in(self._courier.timeout)
        async with self._ledger.begin() as tx:
            await holds.require_token(tx, project, authority, self._token)
        return deadline

    @asynccontextmanager
    async def _in_our_turn(self, project: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(await self._our_turn(project, FOUNDATION)):
                yield
        except TimeoutError:
            raise StoreFailure(FOUNDATION, Cause.DEADLINE) from None

    async def _witnesses(self, project: str, authority: str) -> tuple[Witness, ...]:
        return (await self._courier.holds.expectation(project)).of(authority)

    async def _release(self, project: str, replay_id: str) -> None:
        """Only once every store has a receipt or a fence, in case an executor from before the restore still lives."""
        for name, link in self._links.items():
            ticket = Ticket(project, replay_id, _EVERY_ATTEMPT, await self._witnesses(project, name))
            stop_at_outage(name, await link.settle([ticket]))
        await self._memories.release(project, replay_id)

    async def _settle_again(self, actor: Actor, link: Link, findings: Sequence[Finding]) -> None:
        """Puts a lost fence back, or fetches the receipt that the ledger has lost."""
        name = link.authority.name
        found = await self._records(actor.project, findings)
        witnesses = await self._witnesses(actor.project, name)
        outcomes = await link.settle(
            [Ticket(each.project, each.replay_id_of(record), record.fence, witnesses) for each, record in found]
        )
        await self._courier.records.amend(
            [
                Amendment(
                    decision, partial(progress.read_back, answers={record.position: outcome}, now=now()), actor.subject
                )
                for (decision, record), outcome in zip(found, outcomes, strict=True)
            ]
        )
        stop_at_outage(name, outcomes)

    async def _replay_in_order(self, actor: Actor, link: Link, lost: list[Finding]) -> set[str]:
        hopeless: set[str] = set()
        lost.sort(key=lambda finding: finding.order or ())
        waiting: set[str] = set()  # memories with a replay that a later repair may yet make

        def may_go(finding: Finding) -> bool:
            if waiting.isdisjoint(finding.ordering_keys):
                return True
            waiting.update(finding.ordering_keys)
            return False

        for archiving, run in groupby(lost, lambda finding: finding.archival is not None):
            for batch in in_batches(filter(may_go, run), _size):
                if archiving:
                    hopeless.update([each.id for each in batch if not await self._archive_again(each)])
                    continue
                for finding, outcome in zip(batch, await self._replay(actor, link, batch), strict=True):
                    if isinstance(outcome, NotSent) or (
                        isinstance(outcome, Refused) and outcome.refusal.state == "degraded"
                    ):
                        waiting.update(finding.ordering_keys)
                    elif isinstance(outcome, Refused):
                        hopeless.add(finding.id)
        return hopeless

    async def _archive_again(self, finding: Finding) -> bool:
        archival = finding.archival
        assert archival
        with suppress(NotFound, MemoryLeased):
            async with self._marking(archival.project) as marking:
                await self._memories.archive(archival.project, archival.memory_id, archival.id, marking)
            return True
        return False

    async def _replay(self, actor: Actor, link: Link, findings: Sequence[Finding]) -> list[Outcome]:
        name = link.authority.name
        found = await self._records(actor.project, findings)
        bodies, expected = await self._courier.records.to_send(found)
        witnesses = expected[actor.project].of(name)
        # An earlier repair's refusal left a fence, which this replay has to be numbered above.
        held = await link.authority.inspect(actor.project, [str(finding.replay_id) for finding in findings])
        fences = {holding.replay_id: holding.fence for holding in held}
        deliveries = [
            delivery_of(
                decision,
                record,
                body,
                max(record.last_number, fences.get(decision.replay_id_of(record), 0) + 1),
                witnesses,
            )
            for (decision, record), body in zip(found, bodies, strict=True)
        ]
        outcomes = await link.apply(deliveries, map(_size, findings), await self._our_turn(actor.project, name))
        await self._courier.records.amend(
            [
                Amendment(
                    each,
                    partial(progress.replayed, position=record.position, receipt=outcome.receipt, now=now()),
                    actor.subject,
                    superseded=witnesses if outcome.follows_witnesses else (),
                )
                for (each, record), outcome in zip(found, outcomes, strict=True)
                if isinstance(outcome, Confirmed)
            ]
        )
        stop_at_outage(name, outcomes)
        return outcomes

    async def _with_later_archivals(self, project: str, lost: list[Finding]) -> list[Finding]:
        """No replay may undo an archival: not one that Foundation has seen, nor one that it never confirmed.

        They are marked as lost first, so that a repair that dies after its replays still has them to make.
        """
        replays = sorted((each for each in lost if each.decision_id), key=lambda each: each.order or (), reverse=True)
        earliest = {key: each.order for each in replays for key in each.ordering_keys}
        again = {each.archival.id: each for each in lost if each.archival}
        async for recorded in self._auditor.archivals(project):
            for archival in recorded:
                finding = lost_archival(archival)
                replayed = earliest.get(finding.ordering_keys[0])
                if replayed and finding.order and finding.order > replayed:
                    again[archival.id] = finding
                    if not archival.confirmed:
                        async with self._ledger.begin() as tx:
                            await archivals.save(tx, replace(archival, confirmed=True))
        async with self._in_our_turn(project):
            await self._memories.expect_archivals(project, again)
        return [*replays, *again.values()]

    async def _records(self, project: str, findings: Sequence[Finding]) -> list[tuple[Decision, SyncRecord]]:
        keys = [(project, str(finding.decision_id)) for finding in findings]
        found = await self._courier.records.find(keys)
        return [(found[key], found[key].records[each.position]) for key, each in zip(keys, findings, strict=True)]


def _size(finding: Finding) -> int:
    return finding.size


def stop_at_outage(name: str, outcomes: Sequence[Outcome]) -> None:
    """Going on would replay later decisions ahead of these."""
    if any(map(is_behind, outcomes)):
        raise StoreBehind
    if any(map(is_outage, outcomes)):
        raise AuthorityUnavailable(
            f"{name} failed during the repair. Run it again; it goes on from here.", authority=name
        )
