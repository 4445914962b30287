"""The three documents. Each binds the files that it was made from, and ends the chain so far in its `digest`."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from syncledger.domain.decisions import Holder, Outbox
from syncledger.domain.frozen import Frozen
from syncledger.domain.outcomes import Receipt
from syncledger.domain.projects import Mode
from syncledger.domain.records import AttemptOutcome, Effect, State, Step
from syncledger.domain.testimony import Testimony

Dimension = Literal["identity", "logical_state", "effects", "lease", "delivery"]
Standing = Literal["proven", "not_needed", "unproven"]
Proof = Literal["receipt", "fence", "never_sent", "earlier_step"]


class Document(Struct, frozen=True, kw_only=True, tag_field="format"):
    digest: str = ""


class File(Struct, frozen=True):
    path: str
    fingerprint: str


class Binding(Struct, frozen=True):
    """Which decision all the evidence must be about."""

    project: str
    decision_id: str
    replay_id: str
    decision_fingerprint: str
    change_fingerprints: dict[str, str]
    mode: Mode
    outbox_id: str | None
    executors: tuple[Holder, ...]


class Exchange(Struct, frozen=True):
    """One request, and the file that holds its answer byte for byte."""

    authority: str | None  # None for the ledger
    request: str
    status: int
    received_at: Annotated[datetime, Meta(tz=True)]
    answer: File


class Request(Document, frozen=True, tag="syncledger.settlement.request/1"):
    binding: Binding
    exchanges: list[Exchange]


class Attempt(Struct, frozen=True):
    number: int
    outcome: AttemptOutcome | None


class Record(Struct, frozen=True):
    """A step, as the ledger tells it."""

    id: str
    authority: str
    step: Step
    state: State
    effect: Effect
    receipt: Receipt | None
    attempts: list[Attempt]


class Entry(Struct, frozen=True):
    """The decision, as the ledger tells it."""

    instance: str
    frozen: Frozen
    status: str
    state: str
    effect: str
    final: bool
    records: list[Record]  # in the order of delivery
    outbox: Outbox | None


class Snapshot(Document, frozen=True, tag="syncledger.settlement.snapshot/1"):
    request: File
    binding: Binding
    ledger: list[Entry]  # before and after the authorities were asked
    authorities: dict[str, list[Testimony | None]]  # None where one did not answer


class ProvenStep(Struct, frozen=True):
    authority: str
    step: Step
    effect: Literal["committed", "not_committed"]
    proof: Proof


class Missing(Struct, frozen=True):
    dimension: Dimension
    code: str
    store: str
    detail: str


class Settlement(Document, frozen=True, tag="syncledger.settlement.receipt/1"):
    snapshot: File
    binding: Binding
    verdict: Literal["SETTLED", "UNSETTLED"]
    complete: bool
    dimensions: dict[Dimension, Standing]
    steps: list[ProvenStep]
    missing_evidence: list[Missing]
    next_actions: list[str]  # advice only
