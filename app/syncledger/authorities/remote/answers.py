"""Outcomes to answers and back. An answer is a stranger's word: it counts only if it fits what was asked."""

import re
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from syncledger.authorities.interface import Delivery, Holding, Ticket
from syncledger.authorities.remote import wire
from syncledger.domain import limits
from syncledger.domain.outcomes import Confirmed, Fenced, NotSent, Outcome, Receipt, Refusal, Refused, Unknown
from syncledger.domain.values import canonical

# Too deep a nest is a RecursionError, and bytes that are not UTF-8 a ValueError.
UNDECODABLE = msgspec.MsgspecError, RecursionError, ValueError
_decode = msgspec.json.Decoder(wire.Answer).decode


def answer_to(ticket: Ticket, outcome: Outcome) -> wire.Answer:
    common: dict[str, Any] = {"replay_id": ticket.replay_id, "accepted_at": outcome.accepted_at}
    match outcome:
        case Confirmed(receipt):
            return wire.Applied(receipt, **common)
        case Refused():
            return refusal_answer(outcome)
        case Fenced(fence):
            return wire.Fenced(fence, **common)
        case NotSent(detail, standing, outage):
            return wire.Failed(detail, standing, outage, **common)
        case Unknown(detail):
            return wire.Unknown(detail, **common)
    raise TypeError(outcome)


def refusal_answer(refused: Refused) -> wire.Refused:
    receipt = refused.receipt
    return wire.Refused(
        receipt, refused.refusal.detail, refused.fence, replay_id=receipt.replay_id, accepted_at=refused.accepted_at
    )


def outcome_of(ticket: Ticket, item: Raw) -> Outcome:
    try:
        answer: wire.Answer = _decode(item)
    except UNDECODABLE as error:
        return Unknown(_text(f"The store's answer cannot be read: {error}"))
    if fault := _fault(ticket, answer):
        return Unknown(f"The store's answer proves nothing: {fault}.")
    return replace(_believed(answer), accepted_at=answer.accepted_at)


def not_sent(detail: str, standing: str | None, outage: bool = True) -> NotSent:
    return NotSent(_text(detail), standing and _word(standing), outage)


def is_sound(holding: Holding, project: str) -> bool:
    receipt = holding.receipt
    return (
        holding.project == project
        and re.fullmatch(wire.UUID, holding.replay_id) is not None
        and 0 <= holding.fence < wire.HIGHEST_ATTEMPT
        and not (receipt and _receipt_fault(receipt, holding.replay_id, applied=True))
    )


def fits(value: object, size: int) -> bool:
    return len(canonical(value)) <= size and _no_deeper(value, limits.JSON_DEPTH)


def _believed(answer: wire.Answer) -> Outcome:
    match answer:
        case wire.Applied(receipt):
            return Confirmed(receipt)
        case wire.Refused(receipt, detail, fence):
            assert receipt.outcome != "applied"
            return Refused(Refusal(receipt.outcome, _word(receipt.reason or "refused"), _text(detail)), receipt, fence)
        case wire.Fenced(fence):
            return Fenced(fence)
        case wire.Failed(detail, standing, outage):
            return not_sent(detail, standing, outage)
    return Unknown(_text(answer.detail))


def _fault(ticket: Ticket, answer: wire.Answer) -> str | None:
    if answer.replay_id != ticket.replay_id:
        return "it is for another replay id"
    if isinstance(answer, wire.Refused | wire.Fenced):
        if answer.fence < ticket.attempt:
            return "its fence does not cover the attempt"
        if answer.fence > max(ticket.attempt, wire.HIGHEST_FENCE):
            return "its fence is too high"
    if not isinstance(answer, wire.Applied | wire.Refused):
        return None
    # To `settle`, a receipt for another decision is news: the replay id is taken.
    if isinstance(ticket, Delivery) and answer.receipt.decision_fingerprint != ticket.decision_fingerprint:
        return "its receipt is for another decision"
    if isinstance(answer, wire.Refused) and not isinstance(ticket, Delivery):
        return "settle cannot be refused"
    return _receipt_fault(answer.receipt, ticket.replay_id, applied=isinstance(answer, wire.Applied))


def _receipt_fault(receipt: Receipt, replay_id: str, applied: bool) -> str | None:
    if receipt.replay_id != replay_id:
        return "its receipt is for another replay id"
    if not applied == receipt.persisted == (receipt.outcome == "applied"):
        return "its outcome, its receipt's and `persisted` disagree"
    at = receipt.applied_at
    if applied and not (at and at.tzinfo and 1970 < at.year < 9999):
        return "its receipt needs an `applied_at` with a time zone"
    if not fits(msgspec.to_builtins(receipt), limits.RECEIPT_BYTES):
        return "its receipt is too large"
    return None


def _no_deeper(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    parts = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_no_deeper(part, depth - 1) for part in parts)


def _text(text: str) -> str:
    return text[: limits.REASON_LENGTH]


def _word(text: str) -> str:
    """For a text column, which cannot hold a NUL. The receipt keeps the original."""
    return text[: limits.NAME_LENGTH].replace("\0", "\\u0000")
