"""Proposals."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Raw
from msgspec.structs import replace
from sqlalchemy import Select, select

from syncledger.db.database import Transaction
from syncledger.db.idempotency import Once
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import Query, matching
from syncledger.db.writes import Insert, Row, Update, Write, write
from syncledger.domain.events import Event, event
from syncledger.domain.proposals import Change, Proposal, ProposalStatus
from syncledger.ledger import changes
from syncledger.ledger.events import ADD_EVENTS
from syncledger.ledger.tables import mentions, ordering_keys, proposals


@dataclass(frozen=True, slots=True)
class Filing:
    proposal: Proposal
    changes: Mapping[str, Change]
    by: str
    once: Once | None


def _listed(filters: frozenset[str]) -> Select[Any]:
    return select(proposals).where(matching(proposals, *filters))


_ONE = select(proposals).where(matching(proposals, "project", "id"))
_FIND, _LOCK = Query(_ONE, Proposal), Query(_ONE.with_for_update(key_share=True), Proposal)
_LISTING = Listing(_listed, "id", Proposal)
_ADD, _ADD_MENTIONS, _ADD_KEYS = Insert(proposals), Insert(mentions), Insert(ordering_keys, existing="keep")
CLOSE_PROPOSALS = Update(proposals, "status", "decision_id", "superseded_by", "withdrawal")


def evidence_key(evidence_id: str) -> str:
    return f":evidence:{evidence_id}"  # no authority's name is empty, so this is no ordering key


def closed(proposal: Proposal, status: ProposalStatus, **how: Any) -> Proposal:
    return replace(proposal, status=status, **how)


async def find(tx: Transaction, project: str, id: str, lock: bool = False) -> Proposal | None:
    return await (_LOCK if lock else _FIND).first(tx, project=project, id=id)


async def bodies_of(tx: Transaction, proposal: Proposal) -> dict[str, Raw]:
    keys = {authority: (proposal.project, each) for authority, each in proposal.change_fingerprints.items()}
    bodies = await changes.bodies(tx, keys.values())
    return {authority: bodies[key] for authority, key in keys.items()}


async def page(tx: Transaction, project: str, paging: Paging, status: ProposalStatus | None) -> Page[Proposal]:
    return await _LISTING.page(tx, paging, project=project, status=status)


async def add(tx: Transaction, filings: Sequence[Filing]) -> None:
    rows: dict[Write, list[Row]] = defaultdict(list)
    bodies = {}
    keys: set[tuple[str, str]] = set()
    for filing in filings:
        proposal, project = filing.proposal, filing.proposal.project
        named = (*proposal.ordering_keys, *map(evidence_key, proposal.evidence_ids))
        rows[_ADD].append(proposal)
        rows[_ADD_MENTIONS] += [{"project": project, "key": key, "proposal_id": proposal.id} for key in named]
        rows[ADD_EVENTS].append(event(project, "proposal.filed", filing.by, proposal_id=proposal.id))
        bodies.update({(project, change.fingerprint): change.body for change in filing.changes.values()})
        keys.update((project, key) for key in proposal.ordering_keys)
    # Another filing may be adding the same ones. In one order, neither can deadlock the other.
    rows[changes.ADD_CHANGES] = [changes.StoredChange(*key, bodies[key]) for key in sorted(bodies)]
    rows[_ADD_KEYS] = [{"project": project, "key": key} for project, key in sorted(keys)]
    await write(tx, rows)


async def close(tx: Transaction, proposal: Proposal, told: Event) -> None:
    await write(tx, {CLOSE_PROPOSALS: [proposal], ADD_EVENTS: [told]})
