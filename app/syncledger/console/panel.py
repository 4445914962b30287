"""The change panel: one page for a proposal, from its review to the end of its recovery."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Annotated

from fastapi import Header, Query, Response
from pydantic import BaseModel, PositiveInt

from syncledger.api.fields import Slug, Uuid
from syncledger.console.addresses import PROJECT, address, panel_of
from syncledger.console.differences import differences
from syncledger.console.excerpts import Excerpt
from syncledger.console.picture import draw
from syncledger.console.routing import Visit, router, see
from syncledger.console.wording import situation
from syncledger.domain.access import Actor, Role
from syncledger.domain.frozen import read_frozen
from syncledger.domain.problems import NotFound, Problem
from syncledger.domain.review import Case, Review, objection
from syncledger.domain.values import canonical, fingerprint_of
from syncledger.workflow.dossiers import Cover
from syncledger.workflow.preview import ChangeKind
from syncledger.workflow.proposals import may_amend

routes = router(PROJECT)

ELEMENTS, MEMORIES, EVIDENCE = 50, 25, 5  # on a page
# Checking an open proposal against the stores costs as much as showing it, so not every poll does.
RECHECK_SECONDS = 10


class Pages(BaseModel):
    only: ChangeKind | None = None
    graph: PositiveInt = 1
    memories: PositiveInt = 1
    evidence: PositiveInt = 1


@dataclass(frozen=True, slots=True)
class Leaf[T]:
    """One page of a list. A number past the end is the last page."""

    items: Sequence[T]
    number: int
    last: int
    skipped: int
    total: int

    @classmethod
    def of(cls, items: Sequence[T], number: int, size: int) -> Leaf[T]:
        last = max(1, ceil(len(items) / size))
        skipped = (min(number, last) - 1) * size
        return cls(items[skipped : skipped + size], min(number, last), last, skipped, len(items))


@routes.get("/proposals/{proposal_id}")
async def show_panel(
    visit: Visit,
    project: Slug,
    proposal_id: Uuid,
    pages: Annotated[Pages, Query()],
    shown_version: Annotated[str, Header()] = "",
) -> Response:
    actor = await visit.actor(project, Role.VIEWER)
    cover = await visit.service.dossiers.cover(project, proposal_id)
    if shown_version == _version(visit, cover):
        return Response(status_code=204)
    return await panel(visit, actor, cover, pages)


@routes.get("/decisions/{decision_id}")
async def show_decision(visit: Visit, project: Slug, decision_id: Uuid) -> Response:
    await visit.actor(project, Role.VIEWER)
    return see(panel_of(project, (await visit.service.decisions.get(project, decision_id)).proposal_id))


@routes.get("/proposals/{proposal_id}/changes/{authority}")
async def show_whole_change(visit: Visit, project: Slug, proposal_id: Uuid, authority: Slug) -> Response:
    await visit.actor(project, Role.VIEWER)
    await visit.turn_to_read()
    bodies = (await visit.service.proposals.get(project, proposal_id)).bodies
    if authority not in bodies:
        raise NotFound.no("change")
    return _whole(bodies[authority])


@routes.get("/evidence/{evidence_id}")
async def show_whole_evidence(visit: Visit, project: Slug, evidence_id: Uuid) -> Response:
    await visit.actor(project, Role.VIEWER)
    await visit.turn_to_read()
    evidence = await visit.service.evidence.get(project, evidence_id)
    return _whole({"content": evidence.content, "source": evidence.source})


async def panel(visit: Visit, actor: Actor, cover: Cover, pages: Pages, problem: Problem | None = None) -> Response:
    proposal, decision, version = cover.proposal, cover.decision, _version(visit, cover)
    cited = Leaf.of(proposal.evidence_ids, pages.evidence, EVIDENCE)
    await visit.turn_to_read()
    evidence = [Excerpt.of(await visit.service.evidence.get(proposal.project, id)) for id in cited.items]
    await visit.ticket.turn_to_work(proposal.size)
    dossier = await visit.service.dossiers.of(cover)
    refs = [ref for ref, change in dossier.elements.items() if pages.only in (None, change.kind)]
    elements = Leaf.of(refs, pages.graph, ELEMENTS)
    approval = Review(actor, proposal.id, proposal.fingerprint, "approve", "")
    here = visit.prefix + panel_of(proposal.project, proposal.id)
    return visit.show(
        "panel.html",
        problem,
        actor=actor,
        proposal=proposal,
        decision=decision,
        frozen=decision and read_frozen(decision.frozen),
        dossier=dossier,
        policy=cover.project.policy,
        version=version,
        links=visit.service.links,
        here=here,
        pages=pages,
        turned=partial(address, here, **pages.model_dump(exclude_defaults=True)),
        kinds=Counter(change.kind for change in dossier.elements.values()),
        elements=elements,
        differences=differences,
        picture=draw(elements.items, dossier.elements),
        memories=Leaf.of(dossier.memories, pages.memories, MEMORIES),
        cited=cited,
        evidence=evidence,
        bar_to_approval=objection(approval, Case(proposal, cover.project, False), None),
        may_amend=may_amend(actor, proposal),
        typed={visit.path_params.get("action"): visit.fields.get("reason", "")},  # into a form that was refused
    )


def _version(visit: Visit, cover: Cover) -> str:
    """Changes whenever the panel may have."""
    health = [link.healthy for link in visit.service.links.values()]
    if cover.decision:
        return fingerprint_of([health, cover.decision, situation(cover.decision).label])
    return fingerprint_of([health, cover.proposal.status, time.time() // RECHECK_SECONDS])


def _whole(value: object) -> Response:
    return Response(canonical(value), media_type="application/json")
