"""Events, with the data that each type carries."""

from datetime import datetime
from typing import Annotated, Any, TypedDict

from pydantic import Field

from syncledger.db.paging import cursor_at
from syncledger.domain.access import Role
from syncledger.domain.decisions import DecisionEffect
from syncledger.domain.events import Event, EventType
from syncledger.domain.frozen import Verdict
from syncledger.domain.records import Step

_DECISION = {"decision_id": str, "proposal_id": str}
# For the description, which makes a schema of each. The ledger holds the data as it is sent.
EVENT_DATA: dict[EventType, dict[str, Any]] = {
    "project.created": {"policy_revision": int},
    "project.updated": {"policy_revision": int},
    "registration.updated": {"active": bool, "scopes": list[str]},
    "store.behind": {"store": str},
    "store.repaired": {"store": str},
    "losses.accepted": {"count": int, "reason": str},
    "key.created": {"key_id": str, "subject": str, "roles": list[Role]},
    "key.revoked": {"key_id": str},
    "member.added": {"subject": str, "roles": list[Role]},
    "member.updated": {"subject": str, "roles": list[Role]},
    "member.removed": {"subject": str},
    "evidence.added": {"evidence_id": str},
    "evidence.withdrawn": {"evidence_id": str, "reason": str},
    "memory.archived": {"memory_id": str, "reason": str},
    "memory.archival_unconfirmed": {"memory_id": str, "reason": str},
    "proposal.filed": {"proposal_id": str},
    "proposal.superseded": {"proposal_id": str, "superseded_by": str},
    "proposal.withdrawn": {"proposal_id": str, "reason": str},
    "decision.frozen": {**_DECISION, "verdict": Verdict, "status": str},
    "decision.updated": {**_DECISION, "status": str, "final": bool, "effect": DecisionEffect, "reason": str | None},
    "decision.cancel_requested": {**_DECISION, "reason": str},
    "decision.reopened": {**_DECISION, "authority": str, "step": Step, "reason": str | None},
    "decision.replayed": {**_DECISION, "authority": str},
}


class EventView(TypedDict):
    id: Annotated[str, Field(description="Also the cursor that continues after this event.")]
    type: EventType
    by: str
    at: datetime
    data: dict[str, Any]


def event_view(event: Event) -> EventView:
    return {"id": cursor_at(event.cursor), "type": event.type, "by": event.by, "at": event.at, "data": event.data}
