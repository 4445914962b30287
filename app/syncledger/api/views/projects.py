"""Projects, keys and members."""

from collections import Counter
from datetime import datetime
from typing import Annotated, TypedDict, cast

from pydantic import Field

from syncledger.api.views.picking import picked
from syncledger.authorities.foundation.rules import Registration
from syncledger.domain.access import ApiKey, Caller, Member, Role
from syncledger.domain.projects import BaselinePolicy, Mode, RecoveryPolicy
from syncledger.domain.values import now
from syncledger.ledger.projects import PolicyRevision, Summary


class PolicyView(TypedDict):
    mode: Mode
    recovery: RecoveryPolicy
    baseline: BaselinePolicy
    allow_self_review: bool


class BacklogView(TypedDict):
    """Decisions that still owe something, and stale or conflicting ones that nobody has acknowledged.

    One that has ended counts as `pending` until its lease is released.
    """

    pending: int
    degraded: int
    stale: int
    conflict: int


class ProjectView(TypedDict):
    id: str
    scopes: list[str]
    authorities: list[str]
    policy: PolicyView
    policy_revision: int
    created_at: datetime
    roles: Annotated[list[Role], Field(description="The caller's.")]
    open_proposals: int
    backlog: BacklogView
    behind: Annotated[
        list[str], Field(description="The stores, `ledger` included, that have lost this project's commits.")
    ]
    losses: Annotated[int, Field(description="Findings that a repair could not mend and no admin has accepted.")]
    exhausted: int
    oldest_age_seconds: Annotated[float | None, Field(description="Of the oldest decision that still owes something.")]


class PolicyRevisionView(TypedDict):
    revision: int
    authorities: list[str]
    policy: PolicyView
    by: str
    at: datetime


class RegistrationView(TypedDict):
    active: bool
    scopes: list[str]


class CallerView(TypedDict):
    subject: str
    credential_id: str
    roles: Annotated[dict[str, list[Role]], Field(description="By project; `*` stands for all of them.")]


class KeyView(TypedDict):
    id: str
    subject: str
    roles: list[Role]
    created_by: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class MintedKeyView(KeyView):
    key: Annotated[str | None, Field(description="Shown once. Null when an Idempotency-Key is repeated.")]


class MemberView(TypedDict):
    subject: str
    roles: list[Role]
    granted_by: str
    granted_at: datetime


def project_view(project: Summary, caller: Caller) -> ProjectView:
    counts: Counter[str] = Counter()
    for part in project.backlog:
        counts[part.state] += part.count
    oldest = min((part.oldest for part in project.backlog if part.waiting_on), default=None)
    return {
        "id": project.id,
        "scopes": list(project.scopes),
        "authorities": list(project.authorities),
        "policy": cast(PolicyView, project.policy),
        "policy_revision": project.policy_revision,
        "created_at": project.created_at,
        "roles": sorted(caller.roles_in(project.id)),
        "open_proposals": project.open_proposals,
        "backlog": cast(BacklogView, {state: counts[state] for state in BacklogView.__annotations__}),
        "behind": list(project.behind),
        "losses": project.losses,
        "exhausted": sum(part.exhausted for part in project.backlog),
        "oldest_age_seconds": round((now() - oldest).total_seconds(), 3) if oldest else None,
    }


def policy_revision_view(revision: PolicyRevision) -> PolicyRevisionView:
    return cast(PolicyRevisionView, revision)


def registration_view(registration: Registration) -> RegistrationView:
    return picked(RegistrationView, registration)


def caller_view(caller: Caller) -> CallerView:
    roles = {project: sorted(roles) for project, roles in caller.grants.items()}
    return {"subject": caller.subject, "credential_id": caller.credential_id, "roles": roles}


def key_view(key: ApiKey) -> KeyView:
    return picked(KeyView, key)


def member_view(member: Member) -> MemberView:
    return picked(MemberView, member)
