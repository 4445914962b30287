"""What proves that a step applied or never will. The ledger's word on a state is checked, and proves nothing."""

from collections.abc import Iterator, Mapping

from syncledger.domain.records import OWED
from syncledger.domain.testimony import Held, Testimony
from syncledger.settlement.documents import Binding, Entry, Proof, Record
from syncledger.settlement.gaps import Gap


def proofs(
    binding: Binding, entry: Entry, testimonies: Mapping[str, Testimony | None]
) -> Iterator[tuple[Record, Proof | Gap]]:
    """For each step that has a change, in the order of delivery. A store refuses a change that was not frozen."""
    earlier: list[Proof | Gap] = []
    for record in entry.records:
        if record.authority not in binding.change_fingerprints:
            continue
        if record.step == "release":  # which follows any lease request, however the rest went
            ruled_out = earlier[:1] == ["never_sent"]
        else:
            ruled_out = any(each in ("fence", "never_sent") for each in earlier)
        if testimony := testimonies[record.authority]:
            held = next(each for each in testimony.held if each.step == record.step)
            found = _applied(binding, record, held, ruled_out) if held.receipt else _unapplied(record, held, ruled_out)
        else:
            found = Gap.NO_ANSWER
        earlier.append(found)
        yield record, found


def _applied(binding: Binding, record: Record, held: Held, ruled_out: bool) -> Proof | Gap:
    receipt = held.receipt
    assert receipt
    about = receipt.replay_id, receipt.decision_fingerprint, receipt.outcome, receipt.persisted
    if about != (held.replay_id, binding.decision_fingerprint, "applied", True):
        return Gap.RECEIPT_MISMATCH
    if record.state != "applied":
        return Gap.RECEIPT_NOT_RECORDED if record.effect == "unknown" else Gap.EFFECT_DENIED
    recorded = record.receipt and (record.receipt.id, record.receipt.attempt, record.receipt.result)
    if recorded != (receipt.id, receipt.attempt, receipt.result):
        return Gap.RECEIPT_MISMATCH
    return Gap.OUT_OF_ORDER if ruled_out else "receipt"


def _unapplied(record: Record, held: Held, ruled_out: bool) -> Proof | Gap:
    if record.state == "applied":
        return Gap.RECEIPT_LOST
    last_sent = max((each.number for each in record.attempts if each.outcome != "not_sent"), default=0)
    if record.state in OWED:
        return Gap.EFFECT_UNKNOWN if last_sent > held.fence else Gap.STILL_OWED
    if 0 < held.fence >= last_sent:
        return "fence"
    # All steps are claimed at once, so a crash leaves an attempt on steps whose turn never came.
    if ruled_out:
        return "earlier_step"
    return Gap.FENCE_LOST if last_sent else "never_sent"
