"""The one invariant checker. It reads the stores directly and shares no code with the product."""

import hashlib
import json
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

import psycopg
from psycopg.rows import namedtuple_row

NEVER_APPLIES = "stale", "conflict", "cancelled", "skipped"


class Told(NamedTuple):
    """What an answer or a ledger row said about one sync record."""

    decision_id: str
    authority: str
    state: str
    effect: str
    attempts: int
    fingerprint: str
    receipt: tuple = ()  # its replay id and its own

    @classmethod
    def all_in(cls, answer):
        decisions = [item.get("decision", item) for item in answer.get("items", [answer])]
        return [
            cls(
                decision["id"],
                each["authority"],
                each["state"],
                each["effect"],
                each["attempts"],
                decision["fingerprint"],
                (each["receipt"]["replay_id"], each["receipt"]["id"]) if each["state"] == "applied" else (),
            )
            for decision in decisions
            for each in decision.get("sync_records", ())
        ]


def _read(url, project, **queries):
    with psycopg.connect(url, row_factory=namedtuple_row) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.adapters.register_loader("uuid", psycopg.types.string.TextLoader)
        return [
            connection.execute(f"SELECT {query} WHERE project = %s", [project]).fetchall() for query in queries.values()
        ]


class Stores:
    """Read in an order that stays sound while the service works: a cause is always read after its effect."""

    def __init__(self, urls, project):
        (earlier,) = _read(urls["ledger"], project, records="* FROM ledger.sync_records")
        self.earlier_records = [each for each in earlier if each.step == "change"]
        self.lease_records = [each for each in earlier if each.step != "change"]
        further = {
            name: _read(urls[name], project, receipts=f"* FROM syncledger_{name}.receipts")[0]
            for name in urls.keys() - {"ledger", "graph", "foundation"}
        }
        foundation_receipts, self.memories, self.transitions, self.leases, self.holds = _read(
            urls["foundation"],
            project,
            receipts="* FROM foundation.receipts",
            memories="id, state FROM foundation.memories",
            transitions="* FROM foundation.transitions",
            leases="* FROM foundation.leases",
            holds="leased_by FROM foundation.memories",
        )
        graph_receipts, self.elements, self.timeline = _read(
            urls["graph"],
            project,
            receipts="* FROM graph.receipts",
            elements="* FROM graph.elements",
            timeline="* FROM graph.timeline",
        )
        decisions, records, changes, self.events, self.proposals = _read(
            urls["ledger"],
            project,
            decisions="id, replay_id, sequence, fingerprint, decided_at, frozen::text FROM ledger.decisions",
            records="* FROM ledger.sync_records",
            changes="fingerprint, body::text FROM ledger.changes",
            events="type, at, data FROM ledger.events",
            proposals="id, decision_id FROM ledger.proposals",
        )
        self.decisions = {each.id: each for each in decisions}
        self.records = {(each.decision_id, each.authority): each for each in records if each.step == "change"}
        self.steps = records
        self.changes = dict(changes)
        held = {"graph": graph_receipts, "foundation": foundation_receipts, **further}
        self.receipts = {
            (name, row.replay_id): row.receipt for name, rows in held.items() for row in rows if row.receipt
        }
        # A lease's receipts have replay ids of their own, and name the decision's.
        self.lease_receipts = {
            key: self.receipts.pop(key) for key, each in list(self.receipts.items()) if "lease" in each["result"]
        }
        self.fences = {(name, row.replay_id): row.fence for name, rows in held.items() for row in rows}
        self.effects = Counter(("graph", row.replay_id) for row in self.timeline)
        self.effects.update(("foundation", row.replay_id) for row in self.transitions if row.replay_id)

    def transitions_of(self, decision):
        """How many the graph and Foundation hold."""
        return tuple(self.effects[name, decision["frozen"]["replay_id"]] for name in ("graph", "foundation"))

    def operations(self, decision_id, authority):
        return json.loads(self.changes[self.records[decision_id, authority].change_fingerprint])["operations"]


class Circumstances(NamedTuple):
    """What only the test knows."""

    told_at: Mapping = {}  # for each `Told`: when it was first asked for, and when the answer came
    timeout: float = 1  # the service's, for a call to a store
    untroubled: bool = False  # no fault struck the project or its stores


def violations(stores, told=(), circumstances=Circumstances()):  # noqa: B008
    checks = (
        _once,
        _frozen,
        _in_order,
        _bounded,
        _nothing_lost,
        _no_effect_without_decision,
        _graph_is_its_decisions,
        _leased,
    )
    found = [*_true(stores, told), *(found for check in checks for found in check(stores))]
    return found + [
        each for check in (_no_needless_half, _noticed, _neighbours) for each in check(stores, circumstances)
    ]


def _sha256(text):
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def _once(stores):
    for (decision_id, authority), record in stores.records.items():
        key = authority, stores.decisions[decision_id].replay_id
        if authority not in ("graph", "foundation"):
            continue  # it keeps no transitions
        if key not in stores.receipts or not record.change_fingerprint:
            least = most = 0
        elif authority == "graph":
            least = most = 1
        else:
            operations = stores.operations(decision_id, authority)
            least, most = sum(each["op"] != "reject" for each in operations), len(operations)
        if not least <= stores.effects[key] <= most:
            yield f"once: {decision_id} has {stores.effects[key]} transitions in {authority}, not {most}"


def _true(stores, told):
    kept = [
        Told(each.decision_id, each.authority, each.state, each.effect, each.attempts, None)
        for each in stores.earlier_records
    ]
    for said in {*told, *kept}:
        decision = stores.decisions.get(said.decision_id)
        if decision is None or said.fingerprint not in (None, decision.fingerprint):
            yield f"nothing lost: the ledger no longer has {said}"
            continue
        receipt = stores.receipts.get((said.authority, decision.replay_id))
        ours = receipt and receipt["decision_fingerprint"] == decision.fingerprint
        if (said.state == "applied" or said.effect == "committed") and not ours:
            yield f"true: no matching receipt for {said}"
        if ours and said.state in NEVER_APPLIES:
            yield f"true: a receipt for {said}"
        made = stores.records[said.decision_id, said.authority].history[: said.attempts]
        if ours and said.effect == "not_committed" and receipt["attempt"] in [each["number"] for each in made]:
            yield f"true: an attempt already made applied after {said}"
    for record in stores.earlier_records:
        doubtful = [each["number"] for each in record.history if each.get("outcome") != "not_sent"]
        fence = stores.fences.get((record.authority, stores.decisions[record.decision_id].replay_id), 0)
        if record.effect == "not_committed" and record.state != "skipped" and max(doubtful, default=0) > fence:
            yield f"true: {record.decision_id} is not_committed in {record.authority} with no fence over {doubtful}"


def _frozen(stores):
    for decision in stores.decisions.values():
        if _sha256(decision.frozen) != decision.fingerprint:
            yield f"frozen: {decision.id} does not match its fingerprint"
        for authority, fingerprint in json.loads(decision.frozen)["change_fingerprints"].items():
            sent = stores.records[decision.id, authority].change_fingerprint
            if not sent == fingerprint == _sha256(stores.changes[fingerprint]):
                yield f"frozen: the change of {decision.id} for {authority} is not the approved one"


def _in_order(stores):
    steps = defaultdict(list)
    for record in sorted(stores.records.values(), key=lambda each: each.position):
        if record.change_fingerprint:
            steps[record.decision_id].append((record.authority, stores.decisions[record.decision_id].replay_id))
    for decision_id, keys in steps.items():
        written = [key in stores.receipts for key in keys]
        if written != sorted(written, reverse=True):
            yield f"in order: {decision_id} reached an authority ahead of an earlier one"

    sequences = {decision.replay_id: decision.sequence for decision in stores.decisions.values()}
    states, latest = {}, {}
    for step in sorted(stores.transitions, key=lambda each: each.version):
        if step.from_state != states.get(step.memory_id):
            yield f"in order: the history of {step.memory_id} has a gap"
        states[step.memory_id] = step.to_state
        if step.replay_id in sequences:
            if sequences[step.replay_id] < latest.get(step.memory_id, 0):
                yield f"in order: a later decision overtook an earlier one on {step.memory_id}"
            latest[step.memory_id] = sequences[step.replay_id]
    if states != dict(stores.memories):
        yield "no effect without a decision: a memory is not as its last transition left it"


def _bounded(stores):
    reopened = Counter(
        (each.data["decision_id"], each.data["authority"], each.data["step"])
        for each in stores.events
        if each.type == "decision.reopened"
    )
    for record in stores.steps:
        key = record.decision_id, record.authority, record.step
        if not record.attempts == len(record.history) <= record.max_attempts == 5 * (1 + reopened[key]):
            yield f"bounded: {key} has had {len(record.history)} of {record.max_attempts} attempts"


def _leased(stores):
    leases = {lease.replay_id: lease for lease in stores.leases}
    held = {each.leased_by for each in stores.holds}
    granted = {receipt["result"]["lease"] for receipt in stores.lease_receipts.values()}
    for record in stores.lease_records:
        replay_id = stores.decisions[record.decision_id].replay_id
        if record.state == "applied" and ("foundation", record.receipt["replay_id"]) not in stores.lease_receipts:
            yield f"true: no receipt for the {record.step} of {record.decision_id}"
        if record.step == "lease" and record.state in NEVER_APPLIES and stores.effects["graph", replay_id]:
            yield f"in order: {record.decision_id} wrote the graph without a lease"
        holding = replay_id in held or (replay_id in granted and not leases[replay_id].released)
        if record.step == "release" and record.state in ("applied", "skipped") and holding:
            yield f"leased: the lease of {record.decision_id} is stranded"
    for lease in stores.leases:
        epochs = [holder["epoch"] for holder in lease.holders]
        if epochs != sorted(set(epochs)):
            yield f"leased: the epochs of {lease.replay_id} do not rise"


def _nothing_lost(stores):
    if {each.decision_id for each in stores.proposals if each.decision_id} != stores.decisions.keys():
        yield "nothing lost: the decided proposals are not the decisions"


def _no_effect_without_decision(stores):
    known = {decision.replay_id for decision in stores.decisions.values()}
    for authority, replay_id in {*stores.effects, *stores.receipts}:
        if replay_id not in known:
            yield f"no effect without a decision: {replay_id} in {authority}"


def _graph_is_its_decisions(stores):
    """Replays the approved operations in the timeline's order. An undo, or other bytes, would show here."""
    expected = {}
    for revision in sorted(stores.timeline, key=lambda each: each.revision):
        for each in (
            stores.operations(revision.decision_id, "graph") if revision.decision_id in stores.decisions else ()
        ):
            verb, kind = each["op"].split("_")
            old = expected.pop((revision.graph, kind, each["id"]), {})
            if verb == "delete":
                continue
            old = old if verb == "merge" else {}
            properties = old.get("properties", {}) | each.get("properties", {})
            new = {
                "properties": {name: value for name, value in properties.items() if name not in each.get("unset", ())}
            }
            if kind == "node":
                new["labels"] = list(dict.fromkeys(old.get("labels", []) + each.get("labels", [])))
            else:
                new |= {name: each[name] for name in ("source", "target", "type")}
            expected[revision.graph, kind, each["id"]] = new
    if expected != {(each.graph, each.kind, each.id): each.value for each in stores.elements}:
        yield "frozen: the graph is not what its decisions wrote"


def _no_needless_half(stores, circumstances):
    """Foundation refused so soon after the approval that it could have been asked first."""
    soon = timedelta(seconds=circumstances.timeout / 5)
    for (decision_id, authority), record in stores.records.items():
        decision, graph = stores.decisions[decision_id], stores.records.get((decision_id, "graph"))
        if (authority, record.state) != ("foundation", "stale") or not (graph and graph.state == "applied"):
            continue
        started, refused = (_time(record.history[0].get(name)) for name in ("started_at", "receipt_observed_at"))
        if not circumstances.untroubled and (
            record.attempts > 1 or not refused or refused - decision.decided_at > soon
        ):
            continue
        named = {each["memory_id"] for each in stores.operations(decision_id, authority)}
        outside_review = (each.at for each in stores.transitions if each.memory_id in named and not each.replay_id)
        raced = any(at > decision.decided_at - soon for at in outside_review)
        if circumstances.untroubled or (started == decision.decided_at and not raced):
            yield f"needless half: {decision_id}"


def _noticed(stores, circumstances):
    """A store keeps a prefix of its commits, and so does the ledger.

    So if a receipt that we were told of is gone from either, whatever began later and is still there came after the
    loss. It must also have come after the repair.
    """
    repairs = [(each.at, each.data["store"]) for each in stores.events if each.type == "store.repaired"]
    fingerprints = {decision.fingerprint for decision in stores.decisions.values()}
    closed = defaultdict(set)  # by authority: from when to when nothing may have been written
    for said, (_, answered) in circumstances.told_at.items():
        if not said.receipt:
            continue
        kept = stores.receipts.get((said.authority, said.receipt[0]))
        if said.fingerprint not in fingerprints:
            lost_by = "ledger" if kept and kept["id"] == said.receipt[1] else None
        else:
            lost_by = None if kept and kept["id"] == said.receipt[1] else said.authority
        if lost_by == "ledger" or (lost_by and not kept):
            mended = min((at for at, store in repairs if store == lost_by and at > answered), default=datetime.now(UTC))
            closed[said.authority].add((answered, mended))
        elif lost_by:
            closed[said.authority].add((answered, _time(kept["applied_at"])))

    writes = defaultdict(list)
    for (decision_id, authority), record in stores.records.items():
        receipt = stores.receipts.get((authority, stores.decisions[decision_id].replay_id))
        if receipt and _time(receipt["applied_at"]) == record.applied_at:  # else it is a replay
            began = (_time(each["started_at"]) for each in record.history if each["number"] == receipt["attempt"])
            writes[authority] += [(record.applied_at, at, decision_id) for at in began]
    for authority, spans in closed.items():
        ends = list(accumulate((end for _, end in sorted(spans)), max))
        starts = sorted(start for start, _ in spans)
        for applied_at, began, decision_id in writes[authority]:
            if (earlier := bisect(starts, began)) and applied_at < ends[earlier - 1]:
                yield f"noticed: {decision_id} was written to {authority} while it or the ledger was behind"


def _neighbours(stores, circumstances):
    for record in stores.steps if circumstances.untroubled else ():
        if any(each.get("outcome") in ("not_sent", "unknown") for each in record.history):
            yield f"neighbours: {record.decision_id} lost an attempt in {record.authority} to another project"


def _time(text):
    return text and datetime.fromisoformat(text)
