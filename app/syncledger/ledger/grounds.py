"""What filing a proposal reads from the ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct
from sqlalchemy import select

from syncledger.db.database import Transaction
from syncledger.db.idempotency import Earlier, Once
from syncledger.db.rows import Query, as_array, keys_of, lookup
from syncledger.domain.problems import NotFound
from syncledger.domain.projects import Project
from syncledger.domain.proposals import Draft
from syncledger.ledger.evidence import CITED, Citation
from syncledger.ledger.tables import idempotency_keys, projects


@dataclass(frozen=True, slots=True)
class Grounds:
    project: Project
    citations: Mapping[str, Citation]
    earlier: Earlier


class _Found(Struct):
    projects: list[Project]
    citations: list[Citation]


_FIND = Query(select(as_array(lookup(projects, "ids")).label("projects"), as_array(CITED).label("citations")), _Found)


async def grounds_of(tx: Transaction, drafts: Sequence[tuple[Draft, Once | None]]) -> list[Grounds | NotFound]:
    cited = keys_of((draft.project, id) for draft, _ in drafts for id in draft.evidence_ids)
    found = await _FIND.one(tx, ids=keys_of((draft.project,) for draft, _ in drafts), keys=cited)
    by_id = {project.id: project for project in found.projects}
    citations: dict[str, dict[str, Citation]] = {id: {} for id in by_id}
    for citation in found.citations:
        citations[citation.project][citation.id] = citation
    earlier = await idempotency_keys.earlier(tx, [once for _, once in drafts])
    return [
        Grounds(by_id[draft.project], citations[draft.project], each)
        if draft.project in by_id
        else NotFound.no("project")
        for (draft, _), each in zip(drafts, earlier, strict=True)
    ]
