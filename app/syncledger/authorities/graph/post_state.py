"""What the Graph's history shows of one decision."""

from typing import Any

from msgspec import Struct
from sqlalchemy import Select, Table, bindparam, case, exists, select

from syncledger.authorities.graph.elements import Element, Kind, Steps, by_element, fingerprint_or_none, result_of
from syncledger.authorities.graph.rules import read_change
from syncledger.authorities.graph.tables import elements, timeline, versions
from syncledger.authorities.store import Asked
from syncledger.db.database import Transaction
from syncledger.db.rows import ONE, Query, given, keys_of, lookup, stored_fingerprint
from syncledger.domain.testimony import PostState, Trace


class _Entry(Struct):
    revision: int
    replay_id: str


class _History(Struct):
    kind: Kind
    id: str
    version: int | None
    before: Element | None
    written: str | None
    latest: str | None
    last_revision: int | None
    present: str | None


def _histories() -> Select[*tuple[Any, ...]]:
    keys = given("keys", *elements.primary_key)

    def of(table: Table, value: Any) -> Select[Any]:
        return select(value).where(*(table.c[each.name] == each for each in keys.c)).correlate(keys).limit(ONE)

    revision, ours = versions.c.revision, bindparam("revision", type_=versions.c.revision.type)
    latest = of(versions, versions.c.after_fingerprint).order_by(revision.desc())
    # An element that the revision left as it was has no version there. It stayed so until its next one, or until now.
    following = of(versions, versions.c.before).where(revision >= ours).order_by(revision)
    before = case(
        (exists(following), following.scalar_subquery()),
        # Not without a revision: the change may have been refused because these hold too much to load.
        (ours.is_not(None), of(elements, elements.c.value).scalar_subquery()),
    )
    return select(
        keys.c.kind,
        keys.c.id,
        before.label("before"),
        of(versions, revision).where(revision == ours).label("version"),
        latest.where(revision <= ours).label("written"),
        latest.label("latest"),
        latest.with_only_columns(revision).label("last_revision"),
        of(elements, stored_fingerprint(elements.c.value)).label("present"),
    )


_HISTORIES = Query(_histories(), _History)
_ENTRIES = Query(lookup(timeline, "keys", timeline.c.revision, timeline.c.replay_id), _Entry)


async def post_state(tx: Transaction, asked: Asked) -> PostState:
    project, graph = asked.decision.project, asked.decision.graph
    revision = (asked.receipt.result or {}).get("revision") if asked.receipt else None
    steps = by_element(read_change(asked.change).operations)
    histories = await _HISTORIES.all(tx, keys=keys_of((project, graph, *ref) for ref in steps), revision=revision)
    # Each element's last revision too, so that a second application or one with no receipt shows.
    revisions = {revision, *(each.last_revision for each in histories)} - {None}
    entries = await _ENTRIES.all(tx, keys=keys_of((project, graph, each) for each in revisions))
    ours = sorted(each.revision for each in entries if each.replay_id == asked.decision.replay_id)
    written = ", ".join(f"revision {each}" for each in ours) or None
    entry = Trace(f"graphs/{graph}/timeline", revision, f"revision {revision}" if asked.receipt else None, written)
    if asked.receipt is None:
        return PostState([entry] if ours else [])
    return PostState([entry, *(_trace(graph, each, steps[each.kind, each.id]) for each in histories)])


def _trace(graph: str, history: _History, steps: Steps) -> Trace:
    element = result_of(steps, history.before)
    resource = f"graphs/{graph}/{history.kind}s/{history.id}"
    return Trace(
        resource, history.version, fingerprint_or_none(element), history.written, history.latest, history.present
    )
