"""Request bodies."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from syncledger.api.fields import (
    EvidenceIds,
    GraphName,
    Identifier,
    Kept,
    Label,
    Moment,
    Name,
    OrderingKeys,
    Reason,
    Roles,
    Scopes,
    Slug,
    Title,
    Uuid,
    distinct,
)
from syncledger.domain import limits
from syncledger.domain.access import SIGN_ON_PREFIX, SYSTEM
from syncledger.domain.frozen import Verdict
from syncledger.domain.problems import MOST_ERRORS
from syncledger.domain.projects import BaselinePolicy, Mode, RecoveryPolicy
from syncledger.domain.values import now

_ID = "01944f6e-8a00-7000-8b2e-5d1c0a7e4f10"
_DEFAULT_ORDERING_KEY = "*"
_REVIEW = {"verdict": "approve", "reason": "Matches the contract.", "proposal_fingerprint": "sha256:" + "0" * 64}


def _example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _not_swamped(cls, fields: Any) -> Any:
        # Pydantic would build an error for each of a million unknown fields.
        if isinstance(fields, dict) and len(fields) > MOST_ERRORS:
            raise ValueError("This object has far more fields than it can take.")
        return fields


class ReasonBody(Body):
    model_config = _example(reason="The contract was cancelled.")
    reason: Reason


class PolicyBody(Body):
    """What is left out keeps its value."""

    mode: Mode | None = None
    recovery: RecoveryPolicy | None = None
    baseline: BaselinePolicy | None = None
    allow_self_review: StrictBool | None = None


class ProjectBody(Body):
    model_config = _example(scopes=["default"], policy={"recovery": "manual"})
    scopes: Scopes | None = Field(
        default=None, description="At first `default`. Other scopes are registered with Foundation."
    )
    authorities: Annotated[list[Slug], Field(min_length=1, max_length=16), AfterValidator(distinct)] | None = None
    policy: PolicyBody = PolicyBody()


class RegistrationBody(Body):
    model_config = _example(active=True, scopes=["default"])
    active: StrictBool
    scopes: Scopes


class KeyBody(Body):
    model_config = _example(subject="reviewer", roles=["reviewer"])
    subject: Identifier
    roles: Roles
    expires_at: Moment | None = None

    @field_validator("subject")
    @classmethod
    def _not_reserved(cls, subject: str) -> str:
        if subject == SYSTEM:
            raise ValueError("This subject is reserved for what the service does by itself.")
        if subject.startswith(SIGN_ON_PREFIX):
            raise ValueError(f"Subjects that start with '{SIGN_ON_PREFIX}' are reserved for single sign-on.")
        return subject

    @field_validator("expires_at")
    @classmethod
    def _still_to_come(cls, expires_at: datetime | None) -> datetime | None:
        if expires_at and expires_at <= now():
            raise ValueError("This time has passed.")
        return expires_at


class MemberBody(Body):
    model_config = _example(roles=["reviewer"])
    roles: Roles


class EvidenceBody(Body):
    model_config = _example(content="Ada signed with Acme on 2 May.", source="contracts/ada.pdf")
    content: Kept
    source: Kept = Field(default=None, validate_default=True)


class MemoryBody(Body):
    model_config = _example(id="m1", content={"fact": "Ada works at Acme"}, evidence_ids=[_ID])
    id: Identifier
    content: Kept
    scope: Name = "default"
    evidence_ids: EvidenceIds = []


class ArchivalBody(ReasonBody):
    model_config = _example(id="m1", reason="Ada has left.")
    id: Identifier


class _Written(Body):
    id: Identifier
    properties: dict[str, Any] = Field(default_factory=dict)


class _Node(_Written):
    labels: list[Label] = Field(default_factory=list, fail_fast=True)


class _Edge(_Written):
    source: Identifier
    target: Identifier
    type: Label


class _Merge(_Written):
    unset: list[str] = Field(default_factory=list, fail_fast=True)

    @model_validator(mode="after")
    def _set_or_unset(self) -> Self:
        if not self.properties.keys().isdisjoint(self.unset):
            raise ValueError("A property is named in both 'properties' and 'unset'.")
        return self


class UpsertNode(_Node):
    op: Literal["upsert_node"]


class MergeNode(_Node, _Merge):
    op: Literal["merge_node"]


class UpsertEdge(_Edge):
    op: Literal["upsert_edge"]


class MergeEdge(_Edge, _Merge):
    op: Literal["merge_edge"]


class DeleteElement(Body):
    op: Literal["delete_node", "delete_edge"]
    id: Identifier


class MoveMemory(Body):
    op: Literal["activate", "archive", "restore"]
    memory_id: Identifier


class CreateMemory(Body):
    op: Literal["create"]
    memory_id: Identifier
    content: Any


GraphOperation = Annotated[UpsertNode | MergeNode | UpsertEdge | MergeEdge | DeleteElement, Field(discriminator="op")]
MemoryOperation = Annotated[MoveMemory | CreateMemory, Field(discriminator="op")]


def _container(change: Any) -> Any:
    if not isinstance(change, dict | list):
        raise ValueError("A further authority's change is a JSON object or array.")
    return change


class Changes(Body):
    """Under the name of a further authority of the project goes its change: any JSON object or array."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Slug, Annotated[Any, AfterValidator(_container)]] = Field(init=False)
    graph: list[GraphOperation] = Field(default=[], max_length=limits.OPERATIONS, fail_fast=True)
    foundation: list[MemoryOperation] = Field(default=[], max_length=limits.OPERATIONS, fail_fast=True)

    @property
    def further(self) -> dict[str, Any]:
        """As for the bundled authorities, an empty change is none."""
        return {name: change for name, change in self.__pydantic_extra__.items() if change}

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if not 1 <= len(self.graph) + len(self.foundation) + len(self.further) <= limits.OPERATIONS:
            raise ValueError(f"A proposal needs from 1 to {limits.OPERATIONS:,} operations.")
        if sum(len(each.labels) for each in self.graph if isinstance(each, _Node)) > limits.LABELS:
            raise ValueError(f"A proposal may name {limits.LABELS:,} labels at most.")
        return self


class ProposalBody(Body):
    model_config = _example(
        title="Ada works at Acme",
        evidence_ids=[_ID],
        changes={
            "graph": [
                {"op": "upsert_node", "id": "ada", "labels": ["Person"], "properties": {"name": "Ada"}},
                {"op": "merge_node", "id": "acme", "labels": ["Company"]},
                {"op": "upsert_edge", "id": "ada-acme", "source": "ada", "target": "acme", "type": "WORKS_AT"},
            ],
            "foundation": [{"op": "activate", "memory_id": "m1"}],
        },
    )
    title: Title = ""
    graph: GraphName = "default"
    scope: Name = "default"
    evidence_ids: Annotated[EvidenceIds, Field(min_length=1)]
    changes: Changes
    ordering_keys: dict[str, OrderingKeys] = Field(
        default={},
        max_length=MOST_ERRORS,
        description="By further authority. Changes that share a key reach it in the order in which they were decided. "
        f"One that is left out gets the key `{_DEFAULT_ORDERING_KEY}`. With an empty list, it keeps no order.",
    )

    @field_validator("ordering_keys")
    @classmethod
    def _for_further_changes(cls, keys: dict[str, list[str]], info: ValidationInfo) -> dict[str, list[str]]:
        changes = info.data.get("changes")
        if changes and (strays := [name for name, named in keys.items() if named and name not in changes.further]):
            raise ValueError(f"These are only for further authorities that have a change, so not for {strays[0]}.")
        if sum(map(len, keys.values())) > limits.OPERATIONS:
            raise ValueError(f"A proposal may name {limits.OPERATIONS:,} ordering keys at most.")
        return keys

    @model_validator(mode="after")
    def _in_order_by_default(self) -> Self:
        self.ordering_keys = {name: [_DEFAULT_ORDERING_KEY] for name in self.changes.further} | self.ordering_keys
        return self


class ReviewBody(Body):
    model_config = _example(**_REVIEW)
    verdict: Verdict
    reason: Reason
    proposal_fingerprint: Label = Field(description="Of the proposal as the reviewer saw it.")


class ReviewItem(ReviewBody):
    model_config = _example(proposal_id=_ID, **_REVIEW)
    proposal_id: Uuid


class ReviewsBody(Body):
    model_config = _example(items=[{"proposal_id": _ID, **_REVIEW}])
    items: list[ReviewItem] = Field(min_length=1, max_length=limits.BATCH_ITEMS)


class RefreshesBody(Body):
    model_config = _example(proposal_ids=[_ID])
    proposal_ids: Annotated[list[Uuid], Field(min_length=1, max_length=limits.BATCH_ITEMS), AfterValidator(distinct)]


class AcknowledgementsBody(ReasonBody):
    model_config = _example(decision_ids=[_ID], reason="A later import replaces these.")
    decision_ids: Annotated[list[Uuid], Field(min_length=1, max_length=limits.BATCH_ITEMS), AfterValidator(distinct)]


class RecoveryBody(Body):
    model_config = _example(authority="foundation", dry_run=True)
    authority: Slug | None = None
    since: Moment | None = Field(default=None, description="Only decisions made at or after this time.")
    until: Moment | None = Field(default=None, description="Only decisions made before this time.")
    limit: StrictInt = Field(default=limits.RECOVERY_ITEMS, ge=1, le=limits.RECOVERY_ITEMS)
    cursor: Label | None = None
    dry_run: StrictBool = False
    reopen: ReasonBody | None = Field(default=None, description="Also reopens what is exhausted. Needs admin.")


class AuditBody(Body):
    model_config = _example(repair=False)
    repair: StrictBool = False
    accept: ReasonBody | None = Field(default=None, description="Gives up what is lost, after any repair. Needs admin.")
