"""Applies approved changes to the Graph."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec import Raw
from sqlalchemy import false, literal_column, select
from sqlalchemy.dialects.postgresql import insert

from syncledger.authorities.graph.elements import Element, Ref
from syncledger.authorities.graph.loading import Head, load, needs_of
from syncledger.authorities.graph.rules import Transition, judge, read_change
from syncledger.authorities.graph.tables import elements, graphs, terms, timeline, versions
from syncledger.authorities.graph.terms import terms_of
from syncledger.authorities.receipts import Approved, Effects
from syncledger.db.database import Transaction
from syncledger.db.rows import given, keys_of
from syncledger.db.writes import Delete, Insert, Row, Write
from syncledger.domain.frozen import Frozen
from syncledger.domain.outcomes import Refusal
from syncledger.domain.problems import GraphBaselineChanged
from syncledger.domain.values import fingerprint, frozen_json

# Every write takes the next revision, so this one lock also covers the graph's elements, present or not.
_LOCK_HEADS = (
    insert(graphs)
    .from_select(graphs.c.keys(), select(given("keys", *graphs.primary_key), *(literal_column("0") for _ in range(3))))
    # Locks a row that is there, without writing it.
    .on_conflict_do_update(index_elements=list(graphs.primary_key), set_={"revision": graphs.c.revision}, where=false())
)
_SAVE_HEADS = Insert(graphs, existing="replace")
_ADD_ELEMENTS, _SAVE_ELEMENTS, _DELETE_ELEMENTS = Insert(elements), Insert(elements, "replace"), Delete(elements)
_ADD_TERMS, _DELETE_TERMS = Insert(terms, existing="keep"), Delete(terms)
_ADD_REVISIONS, _ADD_VERSIONS = Insert(timeline), Insert(versions)


async def apply_changes(tx: Transaction, approved: Sequence[Approved]) -> Effects:
    changes = [(each.decision, read_change(each.change)) for each in approved]
    needs = needs_of(((decision.project, decision.graph), change.operations) for decision, change in changes)
    await tx.execute(_LOCK_HEADS, {"keys": keys_of(needs)})
    heads, neighbourhoods, at = await load(tx, needs)

    journal = _Journal(at)
    results: list[dict[str, Any] | Refusal] = []
    for decision, change in changes:
        key = decision.project, decision.graph
        exact = decision.baseline.revision if decision.baseline and decision.baseline_policy == "graph" else None
        transitions, objections = judge(change, neighbourhoods[key], exact)
        if objections:
            results.append(Refusal("stale", GraphBaselineChanged.code, objections[0].detail))
        else:
            neighbourhoods[key].advance(transitions)
            journal.record(heads[key], decision, transitions)
            results.append({"revision": heads[key].revision})
    return Effects(results, journal.writes() | {_SAVE_HEADS: list(heads.values())}, at)


class _Journal:
    """A batch's writes: a version for each transition, but only one write for each element."""

    def __init__(self, at: datetime) -> None:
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
            old, new = terms_of(graph, self._first[key]), terms_of(graph, element)
            rows[_ADD_TERMS] += [{"project": project, "term": term, "id": id} for term in new - old]
            rows[_DELETE_TERMS] += [{"project": project, "term": term, "id": id} for term in old - new]
        return dict(rows)
