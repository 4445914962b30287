"""Who may file a proposal again, and what that does to its decision."""

from datetime import datetime

from syncledger.domain import progress
from syncledger.domain.decisions import Decision
from syncledger.domain.problems import Forbidden, Problem, ProposalClosed
from syncledger.domain.proposals import Proposal


def replaceable(original: Proposal, decision: Decision | None) -> bool:
    """A refresh takes the place of an open or stale proposal. Any other it only copies."""
    return decision.state == "stale" if decision else original.status == "open"


def objection(by: str, original: Proposal, decision: Decision | None) -> Problem | None:
    """A refresh keeps the author, so a reviewer who could revive what was closed could then approve it alone."""
    successor = original.superseded_by
    if decision and successor:
        return ProposalClosed(f"This proposal was already refreshed, as {successor}. Go on with that one.")
    acknowledged = decision and decision.cancellation
    if by == original.author or (replaceable(original, decision) and not acknowledged):
        return None
    onward = f" It was refreshed as {successor}." if successor else ""
    return Forbidden(f"Only its author may refresh a proposal that is closed, unless it is stale and waiting.{onward}")


def acknowledged(stale: Decision, by: str, successor: str, now: datetime) -> Decision:
    """One that is half applied stays in need of attention: its successor may never be approved."""
    if stale.effect != "not_committed":
        return stale
    return progress.cancel(stale, by, f"Refreshed as proposal {successor}.", now)
