"""Applies approved changes to the Graph."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Raw

from syncledger.authorities.graph.elements import Element, Ref
from syncledger.authorities.graph.loading import Head, load, lock, needs_of
from syncledger.authorities.graph.rules import Transition, judge, read_change, refusal_for
from syncledger.authorities.graph.tables import elements, graphs, terms, timeline, versions
from syncledger.authorities.graph.terms import terms_of
from syncledger.authorities.receipts import Approved, Intake, Receipts, Result
from syncledger.authorities.store import Effects
from syncledger.db.database import Transaction
from syncledger.db.failures import TooMuchTogether
from syncledger.db.writes import Delete, Insert, Row, Update, Write
from syncledger.domain import limits
from syncledger.domain.frozen import Frozen
from syncledger.domain.outcomes import Refusal
from syncledger.domain.values import fingerprint, frozen_json

SAVE_HEADS = Update(graphs, "revision", "node_count", "edge_count")
_ADD_ELEMENTS, _SAVE_ELEMENTS, _DELETE_ELEMENTS = Insert(elements), Insert(elements, "replace"), Delete(elements)
ADD_TERMS, _DELETE_TERMS = Insert(terms, existing="keep"), Delete(terms)
_ADD_REVISIONS, _ADD_VERSIONS = Insert(timeline), Insert(versions)


async def apply_changes(tx: Transaction, intake: Intake) -> Effects:
    changes = [(each.decision, read_change(each.change)) for each in intake.approved]
    needs = needs_of(((decision.project, decision.graph), change.operations) for decision, change in changes)
    shared = len(changes) > 1
    locked = await lock(tx, intake.parameters, needs, shared)
    heads, neighbourhoods = {head.key: head for head in locked.locked_heads}, locked.neighbourhoods(needs)

    journal = _Journal(locked.at, sum(found.size for found in locked.found if found.value))
    results: list[Result] = []
    for decision, change in intake.admit(Receipts(holdings=locked.holdings, witnessed=locked.witnessed), changes):
        key = decision.project, decision.graph
        transitions, objections = judge(change, neighbourhoods[key], _exact_revision(decision))
        if objections:
            journal.size += sum(neighbourhoods[key].sizes_under(change.operations))  # judging them took as long
            results.append(refusal_for(objections))
        else:
            neighbourhoods[key].advance(transitions)
            journal.record(heads[key], decision, transitions)
            results.append({"revision": heads[key].revision})
        if shared and journal.size > limits.BODY_BYTES:
            raise TooMuchTogether  # every change keeps a whole earlier value, and those may have grown since filing
    return Effects(results, journal.writes() | {SAVE_HEADS: locked.locked_heads}, locked.at)


async def check_changes(tx: Transaction, approved: Sequence[Approved]) -> list[Refusal | None]:
    """Each sees the ones before it, as when they are applied."""
    changes = [(each.decision, read_change(each.change)) for each in approved]
    needs = needs_of(((decision.project, decision.graph), change.operations) for decision, change in changes)
    neighbourhoods = (await load(tx, needs, shared=len(changes) > 1)).neighbourhoods(needs)
    refusals = []
    for decision, change in changes:
        graph = neighbourhoods[decision.project, decision.graph]
        transitions, objections = judge(change, graph, _exact_revision(decision))
        refusals.append(refusal_for(objections) if objections else None)
        if not objections:
            graph.advance(transitions)
    return refusals


def _exact_revision(decision: Frozen) -> int | None:
    return decision.baseline.revision if decision.baseline and decision.baseline_policy == "graph" else None


class _Journal:
    """A batch's writes: a version for each transition, but only one write for each element."""

    def __init__(self, at: datetime, loaded: int) -> None:
        self.size = loaded  # and then each value that a change leaves
        self._at = at
        self._rows: dict[Write, list[Row]] = defaultdict(list)
        self._first: dict[tuple[str, str, str, str], Element | None] = {}
        self._last: dict[tuple[str, str, str, str], tuple[Element | None, Raw | None, str]] = {}

    def record(self, head: Head, decision: Frozen, transitions: Mapping[Ref, Transition]) -> None:
        head.revision += 1
        revision = {"project": head.project, "graph": head.graph, "revision": head.revision}
        cause = {"decision_id": decision.decision_id, "replay_id": decision.replay_id, "at": self._at}
        self._rows[_ADD_REVISIONS].append(revision | cause)
        for (kind, id), transition in transitions.items():
            before, after = transition.before, transition.after
            if before == after:
                continue
            growth = (after is not None) - (before is not None)
            if kind == "node":
                head.node_count += growth
            else:
                head.edge_count += growth
            value = frozen_json(after) if after else None
            self.size += len(value or b"")
            version = {"kind": kind, "id": id, "before": before, "after_fingerprint": value and fingerprint(value)}
            self._rows[_ADD_VERSIONS].append(revision | version)
            self._first.setdefault((head.project, head.graph, kind, id), before)
            self._last[head.project, head.graph, kind, id] = after, value, decision.decision_id

    def writes(self) -> dict[Write, Sequence[Row]]:
        rows = self._rows
        for key, (element, value, decision_id) in self._last.items():
            project, graph, kind, id = key
            row = {"project": project, "graph": graph, "kind": kind, "id": id}
            if value is None:
                rows[_DELETE_ELEMENTS].append(row)
            else:
                saving = _SAVE_ELEMENTS if self._first[key] else _ADD_ELEMENTS
                rows[saving].append(row | {"decision_id": decision_id, "size": len(value), "value": value})
            old, new = terms_of(project, graph, self._first[key]), terms_of(project, graph, element)
            rows[ADD_TERMS] += [{"project": project, "term": term, "id": id} for term in new - old]
            rows[_DELETE_TERMS] += [{"project": project, "term": term, "id": id} for term in old - new]
        return dict(rows)
