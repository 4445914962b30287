"""Evidence, and the immutable proposals that cite it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Raw, Struct

from syncledger.domain.values import fingerprint, fingerprint_of, frozen_json, new_id, now, size_of_ids

ProposalStatus = Literal["open", "decided", "superseded", "withdrawn"]


class Withdrawal(Struct, frozen=True):
    by: str
    reason: str
    at: datetime


class Evidence(Struct, frozen=True, kw_only=True):
    project: str
    id: str
    fingerprint: str
    author: str
    created_at: datetime
    size: int
    content: Raw
    source: Raw
    withdrawal: Withdrawal | None = None

    @classmethod
    def of(cls, project: str, author: str, content: Raw, source: Raw) -> Evidence:
        kept: dict[str, Any] = {"content": content, "source": source}
        return cls(
            project=project,
            id=new_id(),
            fingerprint=fingerprint_of(kept),
            author=author,
            created_at=now(),
            size=sum(map(len, kept.values())),
            **kept,
        )


class Baseline(Struct, frozen=True):
    revision: int
    fingerprint: str


class Change(Struct, frozen=True):
    """One authority's part of a proposal, as the bytes that were hashed."""

    fingerprint: str
    body: Raw
    ordering_keys: tuple[str, ...] = ()
    stirs: int = 0  # bytes besides its body that applying it would read or write

    @classmethod
    def of(cls, content: object, authority: str, resources: Iterable[str] = ()) -> Change:
        """Changes that share one of `resources` reach the authority in the order in which they were decided."""
        body = frozen_json(content)
        return cls(fingerprint(body), body, tuple(sorted({ordering_key(authority, name) for name in resources})))


def ordering_key(authority: str, resource: str) -> str:
    return f"{authority}:{resource}"


class Draft(Struct, frozen=True, kw_only=True):
    """What a proposal says besides its changes."""

    project: str
    author: str
    title: str
    graph: str
    scope: str
    evidence_ids: tuple[str, ...]
    refreshes: str | None = None
    compensates: str | None = None


class Proposal(Draft, frozen=True, kw_only=True):
    id: str
    fingerprint: str
    evidence_fingerprint: str
    baseline: Baseline | None
    change_fingerprints: dict[str, str]
    ordering_keys: tuple[str, ...]
    size: int  # the bytes that a delivery handles, which decide how much may share its batch
    created_at: datetime
    status: ProposalStatus = "open"
    decision_id: str | None = None
    superseded_by: str | None = None
    withdrawal: Withdrawal | None = None

    def keys_of(self, authority: str) -> tuple[str, ...]:
        prefix = ordering_key(authority, "")
        return tuple(key for key in self.ordering_keys if key.startswith(prefix))


def seal(
    draft: Draft, evidence_fingerprints: Sequence[str], baseline: Baseline | None, changes: Mapping[str, Change]
) -> Proposal:
    """Gives a draft its id, and a fingerprint over all that a reviewer is shown."""
    bound: dict[str, Any] = {name: getattr(draft, name) for name in Draft.__struct_fields__} | {
        "id": new_id(),
        "evidence_fingerprint": fingerprint_of(dict(zip(draft.evidence_ids, evidence_fingerprints, strict=True))),
        "baseline": baseline,
        "change_fingerprints": {authority: change.fingerprint for authority, change in changes.items()},
    }
    return Proposal(
        **bound,
        fingerprint=fingerprint_of(bound),
        ordering_keys=tuple(key for change in changes.values() for key in change.ordering_keys),
        size=size_of_ids(draft.evidence_ids) + sum(len(change.body) + change.stirs for change in changes.values()),
        created_at=now(),
    )
