"""Holds any authority to the interface's promises, by sending it a sample change under made-up decisions."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from syncledger.authorities.interface import Authority, Delivery, Holding, Ticket
from syncledger.authorities.pages import pages
from syncledger.db.database import deadline_in
from syncledger.db.failures import StoreFailure
from syncledger.domain.frozen import Frozen
from syncledger.domain.outcomes import Confirmed, Fenced, NotSent, Outcome, Receipt, Refused, Unknown
from syncledger.domain.values import fingerprint, fingerprint_of, frozen_json, new_id, now

PLACEHOLDER = b"{{unique}}"
COPIES = 8


@dataclass(frozen=True, slots=True)
class Samples:
    """JSON text, in which each use replaces the placeholder with a new word."""

    accepted: bytes
    refused: bytes | None = None  # by the authority's own rules. Without it, only a tampered change is refused
    project: str = "conformance"
    scope: str = "default"


class Broken(Exception):
    pass


async def check(authority: Authority, samples: Samples, timeout: float) -> AsyncIterator[tuple[str, str | None]]:
    """Yields each promise with how it was broken, if it was. The samples really are applied."""
    run = _Run(authority, samples, timeout)
    promises: list[Callable[[], Awaitable[None]]] = [
        run.duplicate,
        run.concurrent_duplicate,
        run.changed_content,
        run.late_attempt_after_a_fence,
        run.attempt_racing_a_fence,
        run.a_refusal_leaves_nothing,
        run.one_bad_item_in_a_batch,
        run.listing,
        run.testimony,
    ]
    for promise in promises:
        fault = None
        try:
            await promise()
        except (Broken, StoreFailure) as error:
            fault = str(error)
        yield promise.__name__.replace("_", " "), fault


def delivery_of(authority: str, samples: Samples, change: bytes, replay_id: str | None = None) -> Delivery:
    frozen = Frozen(
        project=samples.project,
        decision_id=new_id(),
        graph="default",
        scope=samples.scope,
        mode="direct",
        proposal_id=new_id(),
        proposal_fingerprint=fingerprint_of(None),
        change_fingerprints={authority: fingerprint(change)},
        baseline=None,
        baseline_policy="elements",
        evidence_ids=(),
        evidence_fingerprint=fingerprint_of({}),
        policy_revision=1,
        reviewer="conformance",
        credential_id="conformance",
        verdict="approve",
        reason="A conformance run. Its text is not only ASCII: é 记 🙂",
        replay_id=replay_id or new_id(),
        decided_at=now().isoformat().replace("+00:00", "Z"),
    )
    decision = frozen_json(frozen)
    return Delivery(frozen.project, frozen.replay_id, 1, (), decision, fingerprint(decision), Raw(change))


class _Run:
    def __init__(self, authority: Authority, samples: Samples, timeout: float) -> None:
        self._authority = authority
        self._samples = samples
        self._timeout = timeout

    async def duplicate(self) -> None:
        sent = self._delivery()
        first = await self._applied(sent)
        again = _expect(Confirmed, "a second attempt", *await self._apply(replace(sent, attempt=2))).receipt
        _require(
            again == replace(first, deduplicated=True), "A second attempt must get the first receipt, deduplicated."
        )
        settled = _expect(Confirmed, "settling an applied change", await self._settle(sent)).receipt
        _require(settled.id == first.id, "Settling must return the first receipt.")

    async def concurrent_duplicate(self) -> None:
        sent = self._delivery()
        batches = await asyncio.gather(*(self._apply(sent, sent) for _ in range(COPIES)))
        receipts = [_expect(Confirmed, "a concurrent copy", each).receipt for batch in batches for each in batch]
        new = sum(not receipt.deduplicated for receipt in receipts)
        _require(new == len({receipt.id for receipt in receipts}) == 1, "Concurrent copies must share one receipt.")

    async def changed_content(self) -> None:
        sent = self._delivery()
        first = await self._applied(sent)
        others = {
            "other content under a used replay id": replace(self._delivery(replay_id=sent.replay_id), attempt=2),
            "a change that does not match its fingerprint": _tampered(self._delivery()),
            "a decision that does not match its fingerprint": replace(
                self._delivery(), decision_fingerprint=sent.decision_fingerprint
            ),
        }
        for what, other in others.items():
            refusal = _expect(Refused, what, *await self._apply(other)).refusal
            _require(refusal.state == "conflict", f"The answer to {what} must be conflict, not {refusal.state}.")
        _require((await self._held(sent)).receipt == first, "The first receipt must stay as it is.")

    async def late_attempt_after_a_fence(self) -> None:
        sent = self._delivery()
        _expect(Fenced, "settling what never came", await self._settle(replace(sent, attempt=2)))
        lower = _expect(Fenced, "settling a lower attempt", await self._settle(sent))
        for attempt in (1, 2):
            _expect(Fenced, "an attempt behind the fence", *await self._apply(replace(sent, attempt=attempt)))
        _require(lower.fence >= 2, "A fence may only rise.")
        await self._applied(replace(sent, attempt=3))

    async def attempt_racing_a_fence(self) -> None:
        for _ in range(COPIES):
            sent = self._delivery()
            settled, (applied,) = await asyncio.gather(self._settle(sent), self._apply(sent))
            winner = Confirmed if isinstance(settled, Confirmed) else Fenced
            _expect(winner, "settling an attempt under way", settled)
            _expect(winner, "the attempt that was settled so", applied)

    async def a_refusal_leaves_nothing(self) -> None:
        word = new_id()
        sent = self._unwanted(word)
        _expect(Refused, "a change that must be refused", *await self._apply(sent))
        held = await self._held(sent)
        _require(held.receipt is None, "A refusal may keep no receipt.")
        _require(held.fence >= sent.attempt, "A refusal must commit a fence for its attempt.")
        # What the refused change wrote before it failed would be in the way of this one.
        await self._applied(replace(self._delivery(word=word, replay_id=sent.replay_id), attempt=2))

    async def one_bad_item_in_a_batch(self) -> None:
        batch = self._delivery(), self._unwanted(new_id()), self._delivery()
        before, bad, after = await self._apply(*batch)
        _expect(Refused, "the bad item", bad)
        for sent, outcome in ((batch[0], before), (batch[2], after)):
            receipt = _expect(Confirmed, "a neighbour of the bad item", outcome).receipt
            _require((await self._held(sent)).receipt == receipt, "A neighbour's receipt must be kept.")

    async def listing(self) -> None:
        receipt = await self._applied(self._delivery())
        project = self._samples.project
        _require(not await self._authority.inspect(project, [new_id()]), "An unseen replay id must be left out.")
        await self._authority.drift(project, None)
        listed = pages(self._authority.name, partial(self._authority.holdings, project))
        receipts = [holding.receipt async for holdings in listed for holding in holdings]
        _require(receipt in receipts, "The project's holdings must include a new receipt.")

    async def testimony(self) -> None:
        sent = self._delivery()
        before = await self._authority.testify(sent.decision, sent.change)
        receipt = await self._applied(sent)
        after = await self._authority.testify(sent.decision, sent.change)
        receipts = [[each.receipt for each in told.held if each.receipt] for told in (before, after)]
        _require(receipts == [[], [receipt]], "A testimony must show the receipt once there is one.")
        _require(before.instance == after.instance, "The instance must stay the same.")

    def _unwanted(self, word: str) -> Delivery:
        sent = self._delivery(self._samples.refused, word)
        return sent if self._samples.refused else _tampered(sent)

    def _delivery(self, sample: bytes | None = None, word: str | None = None, replay_id: str | None = None) -> Delivery:
        change = (sample or self._samples.accepted).replace(PLACEHOLDER, (word or new_id()).encode())
        return delivery_of(self._authority.name, self._samples, change, replay_id)

    async def _apply(self, *deliveries: Delivery) -> list[Outcome]:
        return await self._authority.apply(deliveries, deadline_in(self._timeout))

    async def _applied(self, sent: Delivery) -> Receipt:
        receipt = _expect(Confirmed, "the sample", *await self._apply(sent)).receipt
        _require(not receipt.deduplicated, "A first receipt may not be marked as deduplicated.")
        return receipt

    async def _settle(self, sent: Delivery) -> Outcome:
        ticket = Ticket(sent.project, sent.replay_id, sent.attempt, ())
        return (await self._authority.settle([ticket], deadline_in(self._timeout)))[0]

    async def _held(self, sent: Delivery) -> Holding:
        held = await self._authority.inspect(sent.project, [sent.replay_id])
        return held[0] if held else Holding(sent.project, sent.replay_id, 0, None)


_WORDS = {Confirmed: "applied", Refused: "refused", Fenced: "fenced", NotSent: "failed", Unknown: "unknown"}


def _tampered(sent: Delivery) -> Delivery:
    """The same value in other bytes, which an authority that hashes anything but the text would miss."""
    return replace(sent, change=Raw(bytes(sent.change) + b" "))


def _expect[Kind: Outcome](kind: type[Kind], what: str, outcome: Outcome) -> Kind:
    if isinstance(outcome, kind):
        return outcome
    detail = getattr(getattr(outcome, "refusal", outcome), "detail", "")
    raise Broken(f"The answer to {what} must be {_WORDS[kind]}, and was {_WORDS[type(outcome)]}. {detail}".strip())


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise Broken(rule)
