"""The protocol's calls and messages. The client, the server and the description are all made from these."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from syncledger.authorities.interface import Delivery, Holding, Ticket
from syncledger.db.paging import Page
from syncledger.domain import limits
from syncledger.domain.decisions import Holder
from syncledger.domain.outcomes import Receipt
from syncledger.domain.records import Step
from syncledger.domain.testimony import Testimony
from syncledger.domain.witnesses import Witness

NAME_HEADER = "Syncledger-Authority"
LEDGER_HEADER = "Syncledger-Ledger"
UUID = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
HIGHEST_ATTEMPT = 2_000_000_000  # fits a 32-bit column
# The next attempt is numbered above the fence, and one number out of range would get its whole batch turned away.
HIGHEST_FENCE = HIGHEST_ATTEMPT // 2

ProjectId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,63}$")]
ReplayId = Annotated[str, Meta(pattern=UUID)]
Number = Annotated[int, Meta(ge=0, le=HIGHEST_ATTEMPT)]
Exact = Annotated[str, Meta(description="JSON, as the very text whose UTF-8 bytes were fingerprinted.")]


class Attempt(Struct):
    """One numbered try under one replay id."""

    project: ProjectId
    replay_id: ReplayId
    attempt: Number

    def ticket(self, witnesses: tuple[Witness, ...]) -> Ticket:
        return Ticket(self.project, self.replay_id, self.attempt, witnesses)


class Change(Attempt):
    """`step` and `holder` carry Foundation's leases. Any other authority only gets the step `change`."""

    decision: Exact
    decision_fingerprint: str
    change: Exact
    step: Step = "change"
    holder: Holder | None = None

    @classmethod
    def of(cls, sent: Delivery) -> Change:
        ticket = sent.project, sent.replay_id, sent.attempt
        decision, change = str(sent.decision, "utf-8"), str(sent.change, "utf-8")
        return cls(*ticket, decision, sent.decision_fingerprint, change, sent.step, sent.holder)

    def delivery(self, witnesses: tuple[Witness, ...]) -> Delivery:
        ticket = self.project, self.replay_id, self.attempt, witnesses
        decision, change = Raw(self.decision.encode()), Raw(self.change.encode())
        return Delivery(*ticket, decision, self.decision_fingerprint, change, self.step, self.holder)


class Batch[T](Struct, omit_defaults=True):
    items: Annotated[list[T], Meta(min_length=1, max_length=limits.PAGE_ITEMS)]
    timeout: Annotated[float, Meta(ge=0, description="Seconds within which to answer, if only with `failed`.")]
    witnesses: Annotated[tuple[Witness, ...], Meta(description="Only sent to a store that offers `witnesses`.")] = ()


class Items[T](Struct):
    items: list[T]


class _Answer(Struct, kw_only=True, tag_field="outcome", tag=str.lower):
    replay_id: str
    accepted_at: Annotated[datetime, Meta(tz=True)] | None = None


class Applied(_Answer):
    """The effect and this receipt are committed, by this attempt or an earlier one."""

    receipt: Receipt


class Refused(_Answer):
    """No effect, and a committed fence. The receipt has the state and the reason, with `persisted` false."""

    receipt: Receipt
    detail: str
    fence: Number


class Fenced(_Answer):
    """There is no receipt, and no attempt up to `fence` can ever make one."""

    fence: Number


class Failed(_Answer):
    """This call is certain never to commit. `standing` makes the record degraded; `outage` is false for a bad item."""

    detail: str
    standing: str | None = None
    outage: bool = True


class Unknown(_Answer):
    """This call may have committed, or may still."""

    detail: str


Answer = Applied | Refused | Fenced | Failed | Unknown


class Lookup(Struct):
    project: ProjectId
    replay_ids: list[ReplayId]


class Browse(Struct):
    project: ProjectId
    cursor: str | None = None


class BrowseHoldings(Browse):
    since: Annotated[
        Annotated[datetime, Meta(tz=True)] | UnsetType,
        Meta(
            description="Only receipts applied from then on are wanted. Only sent to a store that offers `witnesses`."
        ),
    ] = UNSET


class Pairing(Struct):
    ledger: ReplayId


class Summons(Struct):
    decision: Exact
    change: Exact


class Health(Struct):
    """`detail` says what a write would run into right now, and is null if nothing."""

    name: str
    detail: str | None = None
    standing: str | None = None
    offers: Annotated[list[str], Meta(description="Optional parts of the protocol: `check`, `witnesses`.")] = []


class Failure(Struct, omit_defaults=True):
    """The body of an error. Only the bundled Foundation's own calls are believed on more than their status."""

    detail: str
    code: str = ""  # of a problem, or the name of a cause
    extra: dict[str, Any] = {}
    commit_sent: bool = False


@dataclass(frozen=True, slots=True)
class Call[Question, Reply]:
    """A POST."""

    name: str
    question: type[Question]
    reply: type[Reply]
    summary: str = ""
    writes: bool = False
    believed: bool = False  # whether its `Failure` is

    @property
    def path(self) -> str:
        return f"/v1/{self.name}"


class Nothing(Struct):
    pass


APPLY = Call(
    "apply",
    Batch[Change],
    Items[Answer],
    "Writes each change with its receipt, unless a receipt, a fence or a rule forbids it.",
    writes=True,
)
SETTLE = Call(
    "settle",
    Batch[Attempt],
    Items[Answer],
    "Returns each receipt, or commits a fence so that no attempt up to this one can get one.",
    writes=True,
)
INSPECT = Call("inspect", Lookup, Items[Holding], "What is held under these replay ids. Unseen ones are left out.")
HOLDINGS = Call("inspect/holdings", BrowseHoldings, Page[Holding], "A page of all that is held for a project.")
DRIFT = Call("inspect/drift", Browse, Page[str], "A page of resources that changed outside any decision. May be empty.")
TESTIFY = Call("inspect/testimony", Summons, Testimony, "All that is held of one decision, from one snapshot.")
HEALTH = Call("health", Nothing, Health, "Whether a write would work right now.")
CHECK: Call[Batch[Change], Items[Refused | None]] = Call(
    "check",
    Batch[Change],
    Items[Refused | None],
    "Optional and read-only: the final refusal that each would get now, or null.",
)
PAIR = Call("pair", Pairing, Nothing, "Optional: from now on, serve this ledger and no other.", writes=True)
CALLS: tuple[Call[Any, Any], ...] = APPLY, SETTLE, INSPECT, HOLDINGS, DRIFT, TESTIFY, HEALTH, CHECK, PAIR
