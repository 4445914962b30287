"""The inbox: what waits in the caller's projects, and recovering all of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel

from syncledger.api.bodies import Body
from syncledger.api.fields import Label, Moment, Reason, Slug
from syncledger.console.addresses import ROOT, panel_of
from syncledger.console.routing import Visit, router, see
from syncledger.db.paging import Paging
from syncledger.domain import limits
from syncledger.domain.access import Role
from syncledger.domain.problems import Forbidden, NotFound, Problem
from syncledger.domain.values import now
from syncledger.ledger.inbox import Shelf, locate, open_proposals, shelved
from syncledger.ledger.projects import Summary
from syncledger.workflow.recovery import Selection

routes = router()
ROWS = 25


class Filter(BaseModel):
    show: Shelf | Literal["open"] | None = None  # None is the start of both lists
    project: Slug | Literal[""] = ""
    cursor: Label | None = None


class RecoveryForm(Body):
    project: Slug | Literal[""] = ""
    cursor: Label | Literal[""] = ""
    counted_at: Moment | None = None  # None asks for the count; a run takes nothing that was decided after it
    reopen_reason: Reason | Literal[""] = ""


class RepairForm(Body):
    project: Slug


@dataclass(frozen=True, slots=True)
class Tally:
    counts: Counter[str]  # by filter, and "owed"
    owed_by: Counter[str]
    oldest: datetime | None  # of what is owed

    @classmethod
    def of(cls, summaries: Sequence[Summary]) -> Tally:
        parts = [part for summary in summaries for part in summary.backlog]
        counts = Counter(open=sum(summary.open_proposals for summary in summaries))
        owed_by: Counter[str] = Counter()
        for part in parts:
            counts.update({"attention": part.count, part.state: part.count, "exhausted": part.exhausted})
            if part.waiting_on:
                owed_by[part.waiting_on] += part.count
        counts["owed"] = owed_by.total()
        return cls(counts, owed_by, min((part.oldest for part in parts if part.waiting_on), default=None))


@routes.get("")
async def show_inbox(visit: Visit, filter: Annotated[Filter, Query()]) -> Response:
    return await _inbox(visit, filter)


@routes.get("/")
@routes.get("/repairs")
@routes.get("/recoveries")  # where a count leaves the browser
async def return_to_inbox() -> Response:
    return see(ROOT)


@routes.get("/find")
async def find_by_id(visit: Visit, id: str = "") -> Response:
    projects = await visit.service.projects.where(visit.caller, Role.VIEWER)
    try:
        wanted = str(UUID(id.strip()))
    except ValueError:
        return await _inbox(
            visit, Filter(), NotFound("That is not an id. Paste a whole proposal, decision or replay id.")
        )
    if found := await locate(visit.service.ledger, projects, wanted):
        return see(panel_of(found.project, found.id))
    return await _inbox(visit, Filter(), NotFound(f"No proposal or decision in your projects has the id {wanted}."))


@routes.post("/recoveries")
async def recover_all(visit: Visit) -> Response:
    form = visit.filled(RecoveryForm)
    role = Role.ADMIN if form.reopen_reason else Role.OPERATOR
    projects = [id for id in await visit.service.projects.where(visit.caller, role) if form.project in ("", id)]
    if not projects:
        raise Forbidden(f"This needs the role {role}. Ask an admin for it.")
    selection = Selection(until=form.counted_at or now(), cursor=form.cursor or None)
    dry_run = form.counted_at is None
    recovered = await visit.service.recoveries.recover(
        projects, visit.caller.subject, selection, dry_run, form.reopen_reason or None
    )
    recovery = {
        "dry_run": dry_run,
        "selection": selection,
        "result": recovered,
        "left": Counter(each.reason or each.status for each in recovered.unfinished),
        "may_reopen": any(visit.caller.within(id).may(Role.ADMIN) for id in projects),
    }
    return await _inbox(visit, Filter(project=form.project), recovery=recovery)


@routes.post("/repairs")
async def repair(visit: Visit) -> Response:
    project = visit.filled(RepairForm).project
    await visit.service.repairs.repair(await visit.actor(project, Role.OPERATOR))
    return see(ROOT)


async def _inbox(visit: Visit, filter: Filter, problem: Problem | None = None, recovery: object = None) -> Response:
    service, summaries = visit.service, await _summaries(visit)
    chosen = [summary for summary in summaries if filter.project in ("", summary.id)]
    if filter.project and not chosen:
        raise NotFound.no("project")
    ids, paging = [summary.id for summary in chosen], Paging(ROWS, filter.cursor)
    shelf = filter.show or "attention"
    return visit.show(
        "inbox.html",
        problem,
        filter=filter,
        tally=Tally.of(chosen),
        projects={summary.id: Tally.of([summary]) for summary in summaries},
        links=service.links,
        troubled=[
            (each, visit.caller.within(each.id).may(Role.OPERATOR)) for each in chosen if each.behind or each.losses
        ],
        may_recover=any(visit.caller.within(id).may(Role.OPERATOR) for id in ids),
        decisions=None if shelf == "open" else await shelved(service.ledger, ids, shelf, paging),
        proposals=await open_proposals(service.ledger, ids, paging) if filter.show in (None, "open") else None,
        recovery=recovery,
    )


async def _summaries(visit: Visit) -> list[Summary]:
    summaries, cursor = [], None
    while True:
        page = await visit.service.projects.summaries(visit.caller, Paging(limits.PAGE_ITEMS, cursor))
        summaries += page.items
        if (cursor := page.next_cursor) is None:
            return summaries
