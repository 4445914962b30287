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
    headline: str  # {store} is the store that decides the status
    advice: str = ""
    actions: tuple[Action, ...] = ()  # the first is its own way out


_NEW_PROPOSAL = "Repeating cannot help. File a new proposal for what is still wanted, then acknowledge this one."
_SITUATIONS = {
    "applied": Situation("applied", "Applied", "Every store has its part"),
    "rejected": Situation("closed", "Rejected", "None of the proposed changes was applied"),
    "cancelled": Situation("closed", "Cancelled", "{store} will never get its part", "What was applied stays applied."),
    "pending": Situation(
        "pending",
        "Pending",
        "{store} still owes its part",
        "A retry sends the same frozen decision again. It needs no second approval and cannot apply twice.",
        ("retry", "cancel"),
    ),
    "queued": Situation(
        "pending", "Queued", "{store} is next in line", "The first attempt starts by itself.", ("cancel",)
    ),
    "attempt_in_flight": Situation(
        "unknown", "Under way", "{store} has not answered yet", "An attempt is under way.", ("cancel",)
    ),
    "blocked_by_earlier_decision": Situation(
        "pending",
        "Waiting",
        "An earlier decision must reach {store} first",
        "Finish or cancel that one. Waiting spends no attempt.",
        ("cancel",),
    ),
    "unknown": Situation(
        "unknown",
        "Unknown",
        "Whether {store} has its part is unknown",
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
        "{store} owes its part, and retries have stopped",
        "Find the cause in the attempts below, then reopen the decision or cancel it.",
        ("reopen", "cancel"),
    ),
    "stale": Situation("stale", "Stale", "What was reviewed no longer holds", _NEW_PROPOSAL, ("cancel", "compensate")),
    "graph_baseline_changed": Situation(
        "stale",
        "Stale",
        "The graph changed before this was approved",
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
_CAUSES = {
    "retry_limit_reached": "no attempts left",
    "blocked_by_earlier_decision": "waiting for an earlier decision",
    "resource_compare_and_set_failed": "a memory is no longer as it was reviewed",
}
REMEDIES = {
    "registration_inactive": "An admin activates the project's registration with Foundation.",
    "scope_not_registered": "An admin adds the scope to the project's registration with Foundation.",
    "credentials_refused": "Correct the store's credentials in the service's settings.",
    "schema_mismatch": "Run syncledger migrate.",
}


def store(authority: str) -> str:
    return {GRAPH: "Graph", FOUNDATION: "Foundation"}.get(authority, authority)


def step(record: SyncRecord) -> str:
    return store(record.authority)


def situation(decision: Decision) -> Situation:
    why = decision.why(now())
    if decision.effect == "unknown" and why != "attempt_in_flight":
        return _SITUATIONS["unknown"]
    if decision.exhausted:
        return _SITUATIONS["exhausted"]
    if decision.state in ("pending", "stale") and why in _SITUATIONS:
        return _SITUATIONS[why]
    return _SITUATIONS[decision.state]


def headline(decision: Decision) -> str:
    return situation(decision).headline.format(store=decision.current and step(decision.current))


def fate(decision: Decision | None, authority: str) -> str:
    """Of a proposed change that no receipt covers."""
    records = decision.records if decision and decision.verdict == "approve" else ()
    if any(record.authority == authority and record.effect == "unknown" for record in records):
        return "; whether it was applied is unknown"
    return (
        "; not applied yet"
        if any(record.authority == authority and record.owed for record in records)
        else "; not applied"
    )


def cause(reason: str) -> str:
    """Why a recovery stopped, or left a decision unfinished."""
    if reason.endswith("_unavailable"):
        return f"{store(reason.removesuffix('_unavailable'))} cannot be reached"
    return _CAUSES.get(reason, reason.replace("_", " "))


def ways_out(decision: Decision, actor: Actor) -> dict[Action, tuple[Role, ...]]:
    """Each action that fits, with the roles that it takes if the actor has none of them."""
    possible = decision.next_actions(Actor(actor.project, actor.subject, actor.credential_id, frozenset(Role)))
    fitting = situation(decision).actions if decision.needs_attention else ("refresh", "compensate")
    return {each: () if actor.may(*ROLES_FOR[each]) else ROLES_FOR[each] for each in fitting if each in possible}
