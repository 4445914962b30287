"""The course of a repair: hold what went back, audit, mend, audit again, and end the holds."""

import asyncio
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from syncledger.authorities.pages import pages
from syncledger.authorities.receipts import ticket_for
from syncledger.db.database import Database
from syncledger.db.failures import StoreFailure
from syncledger.db.paging import Page, Paging
from syncledger.db.writes import write
from syncledger.domain import limits, progress
from syncledger.domain.access import SYSTEM, Actor
from syncledger.domain.events import event
from syncledger.domain.frozen import replay_id_of
from syncledger.domain.outcomes import Fenced
from syncledger.domain.problems import AuthorityUnavailable, StoreBehind
from syncledger.domain.proposals import Proposal, Withdrawal
from syncledger.domain.values import new_id, now
from syncledger.domain.witnesses import LEDGER, Marking
from syncledger.ledger import comparisons, events, holds, projects, proposals
from syncledger.workflow.audit import Audit, Auditor, Finding
from syncledger.workflow.batcher import in_batches
from syncledger.workflow.delivery import Courier
from syncledger.workflow.failures import as_problem
from syncledger.workflow.mending import REPLAYABLE, Mender
from syncledger.workflow.records import Amendment

# A call that was under way can report one more lost commit after a round has begun.
ROUNDS = 5
_DECIDED_BEFORE = "It was approved under a decision that the ledger has lost, and a store may have applied it."


@dataclass(frozen=True, slots=True)
class Repaired:
    audit: Audit  # made afterwards: what could not be mended
    mended: list[Finding]
    accepted: list[Finding]


class Repairs:
    def __init__(self, ledger: Database, courier: Courier, auditor: Auditor, mender: Callable[[str], Mender]) -> None:
        self._ledger = ledger
        self._timeout = courier.timeout
        self._links = courier.links
        self._holds = courier.holds
        self._records = courier.records
        self._auditor = auditor
        self._mender = mender

    async def repair(self, actor: Actor, replay: bool = True, accept_reason: str | None = None) -> Repaired:
        """With `accept_reason`, whatever is still lost afterwards is given up."""
        found: dict[Finding, None] = {}
        token = new_id()
        for _ in range(ROUNDS):
            try:
                left, accepted = await self._round(actor, token, replay, accept_reason, found)
            except StoreBehind:
                continue
            except StoreFailure as failure:
                # Part of the repair may have been made, so this is no request that changed nothing.
                raise as_problem(StoreFailure(failure.store, failure.cause, commit_sent=True)) from None
            unmended = {*left.findings, *accepted}
            return Repaired(left, [each for each in found if each not in unmended], accepted)
        raise StoreBehind("A store keeps losing commits during the repair. Mend that, and run it again.")

    async def flag_lost(self, audit: Audit) -> None:
        """Makes each decision say whether a store has lost it."""
        for batch in in_batches(audit.misreported, lambda _: 0):
            await self._records.amend(
                [
                    Amendment(decision, partial(progress.note_loss, seen=record, reason=reason, now=now()), SYSTEM)
                    for decision, record, reason in batch
                ]
            )

    async def _round(
        self, actor: Actor, token: str, replay: bool, accept_reason: str | None, found: dict[Finding, None]
    ) -> tuple[Audit, list[Finding]]:
        project = actor.project
        cleared = await self._look_at_every_store(project)
        held = await self._start_afresh(project, token)
        after = before = await self._auditor.audit(project)
        found |= dict.fromkeys(before.findings)

        # Later decisions may have built on the absence of what an earlier repair gave up.
        work = [
            each for each in before.findings if each.kind not in REPLAYABLE or (replay and each.id not in before.losses)
        ]
        await self._require_held(project, {each.authority for each in work if each.kind in REPLAYABLE}.difference(held))
        hopeless = await self._mender(token).mend(actor, work)
        if work:
            after = await self._auditor.audit(project)
        owed = [
            each for each in after.findings if each.kind in REPLAYABLE and each.id not in hopeless | after.losses.keys()
        ]
        if not set(before.findings).issuperset(owed):
            raise StoreBehind
        still_behind = set() if accept_reason else {each.authority for each in owed}
        lost = [each for each in after.findings if each.is_loss and each.authority not in still_behind]

        await self._close_decided(project, before.findings)
        async with self._ledger.begin() as tx:
            await projects.lock(tx, project)
            for store in held:
                await holds.require_token(tx, project, store, token)
            await holds.save_losses(tx, project, {each.id for each in lost}, accepted=bool(accept_reason))
            if accept_reason and lost:
                await events.add(
                    tx, event(project, "losses.accepted", actor.subject, count=len(lost), reason=accept_reason)
                )
            for comparison in cleared if LEDGER in held else ():
                await comparisons.save(tx, comparison)
            for store in sorted(set(held) - still_behind):
                await holds.lift(tx, project, store, actor.subject)
        accepted = lost if accept_reason else []
        if accepted:
            after = await self._auditor.audit(project)
        await self.flag_lost(after)
        return after, accepted

    async def _look_at_every_store(self, project: str) -> list[comparisons.Comparison]:
        async with self._ledger.read() as tx:
            listed = (await projects.get(tx, project)).authorities
        expected = await self._holds.expectation(project)
        names = sorted({*listed, *(each.authority for each in expected.witnesses)} & self._links.keys())
        for name in names:
            await self._holds.look(name, expected.of(name))
        return [await self._holds.compare(project, name) for name in names]

    async def _start_afresh(self, project: str, token: str) -> list[str]:
        """In each store that is held, a new mark replaces the lost witnesses. Returns those stores."""
        async with self._ledger.begin() as tx:
            held = await holds.take_over(tx, project, token)
        if set(held.values()) - {None, token}:
            await asyncio.sleep(self._timeout)  # the other repair starts no further write, but may have one under way
        expected = await self._holds.expectation(project)
        for name in sorted(self._links.keys() & held):
            link, marking = self._links[name], Marking.after((), project, name)
            if not isinstance((await link.settle([ticket_for(marking)]))[0], Fenced):
                raise AuthorityUnavailable(f"{name} failed during the repair. Run it again.", authority=name)
            missing = await link.authority.missing(expected.of(name))
            async with self._ledger.begin() as tx:
                await write(tx, holds.replacing(missing, [marking.mark]))
        return list(held)

    async def _require_held(self, project: str, unheld: Collection[str]) -> None:
        """A loss that no witness showed. Nothing else may be written to the store while it is replayed."""
        if unheld:
            async with self._ledger.begin() as tx:
                for store in sorted(unheld):
                    await holds.place(tx, project, store)
            raise StoreBehind

    async def _close_decided(self, project: str, findings: Sequence[Finding]) -> None:
        """Or somebody could reject a proposal that has applied."""
        orphans = {each.replay_id for each in findings if each.kind.endswith("_without_decision")}
        if not orphans:
            return

        async def open_(cursor: str | None) -> Page[Proposal]:
            async with self._ledger.read() as tx:
                return await proposals.page(tx, project, Paging(limits.PAGE_ITEMS, cursor), "open")

        async for page in pages(LEDGER, open_, math.inf):
            for id in (each.id for each in page if replay_id_of(project, each.id) in orphans):
                async with self._ledger.begin() as tx:
                    proposal = await proposals.find(tx, project, id, lock=True)
                    if proposal and proposal.status == "open":
                        told = event(project, "proposal.withdrawn", SYSTEM, proposal_id=id, reason=_DECIDED_BEFORE)
                        withdrawal = Withdrawal(SYSTEM, _DECIDED_BEFORE, now())
                        await proposals.close(tx, proposals.closed(proposal, "withdrawn", withdrawal=withdrawal), told)
