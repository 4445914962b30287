"""A decision's standing in plain words, whatever its records are, and the ways out that fit it."""

from dataclasses import dataclass

from syncledger.domain.access import Actor, Role
from syncledger.domain.decisions import ROLES_FOR, Action, Decision
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.domain.records import SyncRecord
from syncledger.domain.values import now


@dataclass(frozen=True, slots=True)
class Situation:
    look: str  # its colour and icon
    label: str
    headline: str  # `headline()` fills it in
    advice: str = ""
    actions: tuple[Action, ...] = ()  # the first is its own way out


_NEW_PROPOSAL = "Repeating cannot help. File a new proposal for what is still wanted, then acknowledge this one."
_SITUATIONS = {
    "applied": Situation("applied", "Applied", "Every store has its part"),
    "rejected": Situation("closed", "Rejected", "None of the proposed changes was applied"),
    "cancelled": Situation("closed", "Cancelled", "{store} will never get its part"),
    "cancelled_in_time": Situation("closed", "Cancelled", "No store has its part, and none ever will"),
    "pending": Situation(
        "pending",
        "Pending",
        "{store} still owes {part}",
        "A retry sends the same frozen decision again. It needs no second approval and cannot apply twice.",
        ("retry", "cancel"),
    ),
    "queued": Situation(
        "pending", "Queued", "{store} is next in line", "The first attempt starts by itself.", ("cancel",)
    ),
    "queued_for_executor": Situation(
        "pending",
        "Queued",
        "An executor will take it",
        "Executors work only while both the Graph and Foundation answer. Waiting spends no attempt.",
        ("cancel",),
    ),
    # The ledger hears nothing until the attempt ends, so it cannot say which store is being waited for.
    "attempt_in_flight": Situation(
        "unknown", "Under way", "An attempt is under way", "Each store's answer shows here when it ends.", ("cancel",)
    ),
    "releasing_lease": Situation(
        "pending",
        "Releasing",
        "{outcome}, but {store} still owes {part}",
        "A release changes no memory and spends no attempt.",
        ("retry",),
    ),
    "blocked_by_earlier_decision": Situation(
        "pending",
        "Waiting",
        "An earlier decision must reach {store} first",
        "Finish or cancel that one. Waiting spends no attempt.",
        ("cancel",),
    ),
    "store_behind": Situation(
        "pending",
        "Held",
        "A store has lost commits, so {store} waits",
        "An operator repairs the project, from the inbox. Waiting spends no attempt.",
        ("cancel",),
    ),
    "receipt_lost": Situation(
        "conflict",
        "Lost",
        "{store} had applied its part, and has lost it",
        "An operator repairs the project, which sends the same frozen decision again. Or an admin accepts the loss.",
    ),
    "unknown": Situation(
        "unknown",
        "Unknown",
        "Whether {store} has {done} is unknown",
        "An attempt may have landed. The service finds out by itself once the store answers. Asking spends no attempt.",
        ("reconcile", "cancel"),
    ),
    "degraded": Situation(
        "degraded",
        "Degraded",
        "{store} answered, and turned the service away",
        "Mend the cause first, or a retry only spends an attempt.",
        ("retry", "cancel"),
    ),
    "exhausted": Situation(
        "exhausted",
        "Out of attempts",
        "{store} owes {part}, and retries have stopped",
        "Find the cause in the attempts below, then reopen the decision or cancel it.",
        ("reopen", "cancel"),
    ),
    "stale": Situation("stale", "Stale", "What was reviewed no longer holds", _NEW_PROPOSAL, ("cancel", "compensate")),
    "graph_baseline_changed": Situation(
        "stale",
        "Stale",
        "The graph changed after this was proposed",
        "Repeating cannot help. Refresh the proposal to review the same changes against today's graph.",
        ("refresh", "cancel"),
    ),
    "conflict": Situation(
        "conflict",
        "Conflict",
        "{store} and the ledger disagree about this decision",
        "Repeating cannot help. Run an audit to see what differs. The usual cause is a restore from backup.",
        ("cancel",),
    ),
}
_STEPS = {
    "lease": {"name": "{store} lease", "part": "the lease", "done": "granted the lease"},
    "change": {"name": "{store}", "part": "its part", "done": "applied its part"},
    "release": {"name": "{store} lease release", "part": "the lease's release", "done": "released the lease"},
}
_OUTCOMES = {"stale": "Stale", "conflict": "In conflict", "cancelled": "Cancelled"}
_CAUSES = {
    "releasing_lease": "its lease is still to be released",
    "earlier_receipt_lost": "a store has lost commits, and the project needs a repair",
    "retry_limit_reached": "no attempts left",
    "blocked_by_earlier_decision": "waiting for an earlier decision",
    "resource_compare_and_set_failed": "a memory is no longer as it was reviewed",
}
REMEDIES = {
    "registration_inactive": "An admin activates the project's registration with Foundation.",
    "scope_not_registered": "An admin adds the scope to the project's registration with Foundation.",
    "credentials_refused": "Correct the store's credentials in the service's settings.",
    "memory_leased": "Finish or cancel the decision that holds the lease.",
    "store_not_ours": "Correct the store's address, or take it over with syncledger stores pair.",
    "schema_mismatch": "Run syncledger migrate.",
    "store_not_durable": "Set fsync = on in the store's PostgreSQL.",
}


def store(authority: str) -> str:
    return {"ledger": "The ledger", GRAPH: "Graph", FOUNDATION: "Foundation"}.get(authority, authority)


def step(record: SyncRecord) -> str:
    return _STEPS[record.step]["name"].format(store=store(record.authority))


def in_doubt(decision: Decision) -> SyncRecord | None:
    """A change comes before the lease. `decision.effect` leaves the lease out."""
    return next((each for each in (*decision.changing, *decision.records) if each.effect == "unknown"), None)


def situation(decision: Decision) -> Situation:
    return _SITUATIONS[_situation(decision)]


def _situation(decision: Decision) -> str:
    due = decision.due
    why = due.why(now()) if due else decision.why(now())
    if in_doubt(decision) and why != "attempt_in_flight":
        return "unknown"
    if decision.lost:
        return "receipt_lost"
    if due and due.step == "release":
        return why if why == "attempt_in_flight" else "releasing_lease"
    if why == "graph_baseline_changed" and decision.current and not decision.current.refreshable:
        return "stale"
    if decision.exhausted:
        return "exhausted"
    if why == "queued" and decision.outbox:
        return "queued_for_executor"
    if decision.state == "cancelled" and decision.effect == "not_committed":
        return "cancelled_in_time"
    return why if decision.state in ("pending", "stale") and why in _SITUATIONS else decision.state


def headline(decision: Decision) -> str:
    lost = next((record for record in decision.records if record.lost), None)
    words, about = situation(decision).headline, in_doubt(decision) or lost or decision.due or decision.current
    if about is None:
        return words
    outcome = _OUTCOMES.get(decision.state, "Applied")
    return words.format(store=store(about.authority), outcome=outcome, **_STEPS[about.step])


def lease(decision: Decision) -> tuple[str, str] | None:
    """Its state, and what that means for the memories."""
    request, release = decision.records[0], decision.records[-1]
    if request.step != "lease":
        return None
    if "unknown" in (request.effect, release.effect):
        return "Unknown", "Foundation may or may not be holding the memories."
    if request.state != "applied":
        return "Not granted", "No memory is held."
    if release.state == "applied":
        return "Released", "No memory is held."
    return "Held", "Until it is released, its memories cannot be archived."


def fate(decision: Decision | None, authority: str) -> str:
    """Of a proposed change that no receipt covers."""
    for record in decision.changing if decision and decision.verdict == "approve" else ():
        if record.authority == authority and record.effect == "unknown":
            return "; whether it was applied is unknown"
        if record.authority == authority and record.owed:
            return "; not applied yet"
    return "; not applied"


def cause(reason: str) -> str:
    """Why a recovery stopped, or left a decision unfinished."""
    if reason.endswith("_unavailable"):
        return f"{store(reason.removesuffix('_unavailable'))} cannot be reached"
    return _CAUSES.get(reason, reason.replace("_", " "))


def ways_out(decision: Decision, actor: Actor) -> dict[Action, tuple[Role, ...]]:
    """Each action that fits, with the roles that it takes if the actor has none of them."""
    possible = decision.next_actions(Actor(actor.project, actor.subject, actor.credential_id, frozenset(Role)))
    fitting = situation(decision).actions if decision.needs_attention else ("refresh", "compensate")
    if decision.due and decision.due.step == "release":  # which no cancel stops
        possible = [each for each in possible if each != "cancel"]
    return {each: () if actor.may(*ROLES_FOR[each]) else ROLES_FOR[each] for each in fitting if each in possible}
