"""Everything that can be missing from a settlement, and what usually mends it."""

from enum import Enum

from syncledger.settlement.documents import Dimension, Missing

_AGAIN = "Capture again, into another folder."
_FINISH = "Finish the decision with `decisions retry`, or stop it with `decisions cancel`."
_RECONCILE = "Run `decisions reconcile`."
_AUDIT = "Run `audit`. If a store was restored from a backup, run `audit --repair`."
_INVESTIGATE = "Find out what wrote to the store outside syncledger; `audit` lists what differs."


class Gap(Enum):
    INSTANCE_CHANGED = "Two databases answered under this name.", "Check where the service's settings point."
    EXECUTORS_DIFFER = "Its chain of executors is not the bound one.", _AGAIN
    MOVED = "The decision moved on during the capture.", _AGAIN
    NOT_FINAL = "A step is still owed.", _FINISH
    RECORDS_DISAGREE = "The decision's records are not those that it froze, or do not give its status.", _INVESTIGATE
    NO_ANSWER = "The store did not answer.", "Bring the store back."
    EFFECT_UNKNOWN = "An attempt has neither a receipt nor a fence.", _RECONCILE
    STILL_OWED = "Nothing has applied, and a later attempt still may.", _FINISH
    RECEIPT_NOT_RECORDED = "The store has a receipt that the ledger has yet to record.", _RECONCILE
    RECEIPT_LOST = "The ledger has a receipt that the store does not.", _AUDIT
    RECEIPT_MISMATCH = "The store's receipt is for other content, or is not the one that the ledger has.", _AUDIT
    EFFECT_DENIED = "The store has applied what the ledger says never applied.", _AUDIT
    FENCE_LOST = "An attempt was sent, and the store has no fence over it.", _AUDIT
    OUT_OF_ORDER = "The store has applied a step although an earlier one never did.", _AUDIT
    NO_POST_STATE = "The store did not show what the decision wrote.", _INVESTIGATE
    POST_STATE_DIFFERS = "A resource is not as the change says, or not as its history left it.", _INVESTIGATE
    LEASE_NOT_RELEASED = "A lease was requested, and Foundation does not show it as released.", _FINISH
    NOT_ACKED = "The bound outbox entry is not acknowledged.", "Check that an executor is running."

    def __init__(self, detail: str, advice: str) -> None:
        self.detail = detail
        self.advice = advice

    def at(self, dimension: Dimension, store: str, which: str = "") -> Missing:
        return Missing(dimension, self.name.lower(), store, f"{self.detail} {which}".strip())


def advice_for(missing: list[Missing]) -> list[str]:
    steps = dict.fromkeys(Gap[each.code.upper()].advice for each in missing)
    return [*(step for step in steps if step != _AGAIN), _AGAIN] if missing else []
