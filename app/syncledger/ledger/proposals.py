"""Proposals."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Raw
from sqlalchemy import Select, select

from syncledger.db.database import Transaction
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import Insert, Query, Row, Update, Writes, matching, write
from syncledger.domain.events import Event, event
from syncledger.domain.proposals import Change, Proposal, ProposalStatus
from syncledger.ledger import changes
from syncledger.ledger.events import ADD_EVENTS
from syncledger.ledger.tables import mentions, ordering_keys, proposals


def _listed(filters: frozenset[str]) -> Select[Any]:
    return select(proposals).where(matching(proposals, *filters))


_ONE = select(proposals).where(matching(proposals, "project", "id"))
_FIND, _LOCK = Query(_ONE, Proposal), Query(_ONE.with_for_update(key_share=True), Proposal)
_LISTING = Listing(_listed, "id", Proposal)
_ADD, _ADD_MENTIONS, _ADD_KEYS = Insert(proposals), Insert(mentions), Insert(ordering_keys, existing="keep")
CLOSE_PROPOSALS = Update(proposals, "status", "decision_id", "superseded_by", "withdrawal")


def evidence_key(evidence_id: str) -> str:
    return f":evidence:{evidence_id}"  # no authority's name is empty, so this is no ordering key


def closing_row(proposal: Proposal, status: ProposalStatus, **how: object) -> Row:
    return {"project": proposal.project, "id": proposal.id, "status": status, "withdrawal": None, **how}


async def find(tx: Transaction, project: str, id: str, lock: bool = False) -> Proposal | None:
    return await (_LOCK if lock else _FIND).first(tx, project=project, id=id)


async def bodies_of(tx: Transaction, proposal: Proposal) -> dict[str, Raw]:
    keys = {authority: (proposal.project, each) for authority, each in proposal.change_fingerprints.items()}
    bodies = await changes.bodies(tx, keys.values())
    return {authority: bodies[key] for authority, key in keys.items()}


async def page(tx: Transaction, project: str, paging: Paging, status: ProposalStatus | None) -> Page[Proposal]:
    return await _LISTING.page(tx, paging, project=project, status=status)


async def add(tx: Transaction, proposal: Proposal, parts: Mapping[str, Change], by: str) -> None:
    project = proposal.project
    named: Iterable[str] = (*proposal.ordering_keys, *map(evidence_key, proposal.evidence_ids))
    rows: Writes = {
        _ADD: [proposal],
        changes.ADD_CHANGES: changes.rows_of(project, parts.values()),
        _ADD_MENTIONS: [{"project": project, "key": key, "proposal_id": proposal.id} for key in named],
        _ADD_KEYS: [{"project": project, "key": key} for key in sorted(proposal.ordering_keys)],
        ADD_EVENTS: [event(project, "proposal.filed", by, proposal_id=proposal.id)],
    }
    await write(tx, rows)


async def close(tx: Transaction, row: Row, told: Event) -> None:
    await write(tx, {CLOSE_PROPOSALS: [row], ADD_EVENTS: [told]})
