"""Random histories through the real workflows and real PostgreSQL, against a model of what each must come to."""

import asyncio
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from syncledger.authorities.foundation.memories import Candidate
from syncledger.authorities.foundation.rules import Operation as MemoryOperation
from syncledger.authorities.graph.elements import Operation as GraphOperation
from syncledger.db.failures import StoreFailure
from syncledger.domain.access import Actor, Role
from syncledger.domain.problems import (
    GraphBaselineChanged,
    InvalidRequest,
    MemoryLeased,
    NotExhausted,
    NotRetryable,
    RetryLimitReached,
)
from syncledger.domain.proposals import Draft
from syncledger.domain.review import Review
from syncledger.domain.values import frozen_json, new_id
from syncledger.settings import Settings
from syncledger.workflow.access import INSTANCE_ADMIN
from syncledger.workflow.proposals import Operations
from syncledger.workflow.service import Service
from tests.support.invariants import Stores, Told, violations
from tests.support.stack import Stack

MEMORIES = "ab"
MOVES = {
    "activate": ({"candidate"}, "active"),
    "archive": ({"active"}, "archived"),
    "restore": ({"archived", "rejected"}, "active"),
}
picks = st.integers(0, 50)


@dataclass
class Filed:
    proposal: object
    op: str
    memory: str
    value: int
    value_seen: int | None


@dataclass
class Expected:
    """A decision's Foundation record, as the model has it."""

    id: str
    op: str
    memory: str
    state: str = "pending"
    attempts: int = 0
    budget: int = 5
    unsure: bool = False  # what the ledger does not know yet
    landed: bool = False  # what only the store knows
    cancelling: bool = False

    @property
    def owed(self):
        return self.state in ("pending", "degraded")


class History(RuleBasedStateMachine):
    def __init__(self, stack, service, run):
        super().__init__()
        self.stack, self.service, self.run, self.link = stack, service, run, stack.proxies["foundation"]
        self.project = new_id()
        self.agent, self.admin = (Actor(self.project, name, name, frozenset(Role)) for name in ("agent", "admin"))
        self.link.heal()
        run(service.projects.put(INSTANCE_ADMIN, self.project, ["default"], None, {}))
        self.evidence = run(service.evidence.add(self.agent, frozen_json("A contract."), frozen_json(None), None)).id
        for id in MEMORIES:
            run(service.memories.file(self.agent, Candidate(id, frozen_json(id), "default", ()), None))
        self.states = dict.fromkeys(MEMORIES, "candidate")
        self.value, self.registered, self.up = None, True, True
        self.open, self.expected, self.told = [], [], []
        for memory in MEMORIES:
            self.propose("activate", memory, 0)

    @precondition(lambda self: self.up)
    @rule(op=st.sampled_from(sorted(MOVES)), memory=st.sampled_from(MEMORIES), value=st.sampled_from([0, 0, 0, 1]))
    def propose(self, op, memory, value):
        draft = Draft(
            project=self.project, author="agent", title="", graph="g", scope="default", evidence_ids=(self.evidence,)
        )
        graph = [GraphOperation("merge_node", "n", properties={"value": frozen_json(value)})]
        too_late = op == "activate" and self.run(self.service.memories.get(self.project, memory)).state != "candidate"
        with pytest.raises(InvalidRequest) if too_late else nullcontext():
            filed = self.run(
                self.service.proposals.file(draft, Operations(graph, [MemoryOperation(op, memory)]), {}, "agent", None)
            )
            self.open.append(Filed(filed.proposal, op, memory, value, self.value))

    @precondition(lambda self: self.up)
    @rule()
    def revoke_or_register(self):
        self.registered = not self.registered
        self.run(self.service.projects.register(self.admin, self.registered, ["default"]))

    @rule()
    def outage_begins_or_ends(self):
        self.up = not self.up
        self.link.heal() if self.up else self.link.cut()
        self.run(self.service.links["foundation"].probe())

    def _arm(self, kind):
        if kind and self.up:
            self.link.arm(kind, self.project)
        return kind

    def _checked_stores(self):
        stores = Stores(self.stack.store_urls, self.project)
        self.told += [
            Told(each.decision_id, each.authority, each.state, each.effect, each.attempts, None)
            for each in stores.earlier_records
        ]
        assert violations(stores, self.told) == []
        return stores


class Direct(History):
    """Held to a model that says exactly what each step comes to."""

    @precondition(lambda self: self.open)
    @rule(
        pick=picks,
        verdict=st.sampled_from(["approve", "approve", "reject"]),
        fault=st.sampled_from([None, "lose_reply", "fail_before"]),
    )
    def review(self, pick, verdict, fault):
        filed = self.open.pop(pick % len(self.open))
        fault = self._arm(fault)
        review = Review(self.admin, filed.proposal.id, filed.proposal.fingerprint, verdict, "Checked.")
        (result,) = self.run(self.service.reviews.review([review]))
        asked = self.up and not any(each.owed and each.memory == filed.memory for each in self.expected)
        if verdict == "approve" and asked and self.states[filed.memory] not in MOVES[filed.op][0]:
            assert result.decision.status == "stale"
            self.expected.append(Expected(result.decision.id, filed.op, filed.memory, "stale"))
        elif verdict == "approve" and self.value not in (filed.value_seen, filed.value):
            assert isinstance(result, GraphBaselineChanged)
        elif verdict == "reject" and (filed.op != "activate" or any(each.memory == filed.memory for each in self.open)):
            assert result.decision.status == "rejected"
        else:
            self.value = filed.value if verdict == "approve" else self.value
            self.expected.append(
                Expected(result.decision.id, filed.op if verdict == "approve" else "reject", filed.memory)
            )
            self._attempt(self.expected[-1], fault)
        self.link.faults.clear()

    @precondition(lambda self: self.expected)
    @rule(
        pick=picks, times=st.sampled_from([1, 1, 4]), fault=st.sampled_from([None, None, "lose_reply", "fail_before"])
    )
    def retry(self, pick, times, fault):
        expected = self._pick(pick)
        for _ in range(times):
            if expected.attempts == expected.budget:
                self._settle(expected)
            armed = self._arm(fault) if expected.attempts < expected.budget else None
            if expected.state != "applied" and (not expected.owed or expected.cancelling):
                refusal = NotRetryable
            else:
                exhausted = expected.owed and expected.attempts == expected.budget and not expected.unsure
                refusal = RetryLimitReached if exhausted else None
            with pytest.raises(refusal) if refusal else nullcontext():
                self.run(self.service.decisions.retry(self.admin, expected.id))
            self._attempt(expected, armed)
            self.link.faults.clear()

    @precondition(lambda self: self.expected)
    @rule(pick=picks, action=st.sampled_from(["cancel", "reconcile"]))
    def cancel_or_reconcile(self, pick, action):
        expected = self._pick(pick)
        decisions = self.service.decisions
        self.run(
            decisions.cancel(self.admin, expected.id, "No.")
            if action == "cancel"
            else decisions.reconcile(self.admin, expected.id)
        )
        expected.cancelling |= action == "cancel"
        self._settle(expected)

    @precondition(lambda self: self.expected)
    @rule(pick=picks)
    def reopen(self, pick):
        expected = self._pick(pick)
        exhausted = expected.owed and expected.attempts == expected.budget and not expected.unsure
        with nullcontext() if exhausted else pytest.raises(NotExhausted):
            self.run(self.service.decisions.reopen(self.admin, expected.id, "Again."))
        expected.budget += 5 * exhausted

    @rule(memory=st.sampled_from(MEMORIES))
    def archive(self, memory):
        with nullcontext() if self.up else pytest.raises(StoreFailure):
            self.run(self.service.memories.archive(self.admin, memory, "Out of date."))
        if self.up and self.states[memory] != "rejected":
            self.states[memory] = "archived"

    @invariant()
    def the_ledger_and_the_stores_agree_with_the_model(self):
        stores = self._checked_stores()
        assert dict(stores.memories) == self.states
        for expected in self.expected:
            record = stores.records[expected.id, "foundation"]
            assert (record.state, record.attempts, record.effect == "unknown") == (
                expected.state,
                expected.attempts,
                expected.unsure,
            )

    def _pick(self, pick):
        among = [each for each in self.expected if each.owed] if pick % 4 else []
        return (among or self.expected)[pick % len(among or self.expected)]

    def _attempt(self, expected, fault):
        earlier = self.expected[: self.expected.index(expected)]
        blocked = any(each.owed and each.memory == expected.memory for each in earlier)
        if not expected.owed or expected.cancelling or blocked or expected.attempts == expected.budget:
            return
        expected.attempts += 1
        expected.state = "pending"
        if not self.up:
            return
        answer = "applied" if expected.landed else self._answer(expected)
        if fault != "fail_before" and answer == "applied" and not expected.landed:
            expected.landed = True
            starts, end = MOVES.get(expected.op, ({"candidate"}, "rejected"))
            self.states[expected.memory] = (
                end if self.states[expected.memory] in starts else self.states[expected.memory]
            )
        expected.unsure = bool(fault)
        expected.state = "pending" if fault else answer

    def _answer(self, expected):
        if not self.registered:
            return "degraded"
        return (
            "applied" if expected.op == "reject" or self.states[expected.memory] in MOVES[expected.op][0] else "stale"
        )

    def _settle(self, expected):
        if expected.unsure and self.up:
            expected.unsure, expected.state = False, "applied" if expected.landed else "pending"
        if expected.owed and expected.cancelling and not expected.unsure:
            expected.state = "cancelled"


class Executed(History):
    """Switches modes, and so is held to the invariants, to failing closed, and to finishing once the faults stop."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.decided = []
        self.switch("executor")

    @rule(mode=st.sampled_from(["executor", "executor", "direct"]))
    def switch(self, mode):
        self.run(self.service.projects.put(INSTANCE_ADMIN, self.project, [], None, {"mode": mode}))

    @precondition(lambda self: self.open)
    @rule(pick=picks, verdict=st.sampled_from(["approve", "approve", "reject"]))
    def review(self, pick, verdict):
        proposal = self.open.pop(pick % len(self.open)).proposal
        self.run(
            self.service.reviews.review([Review(self.admin, proposal.id, proposal.fingerprint, verdict, "Checked.")])
        )
        self.decided.append(self.run(self.service.proposals.get(self.project, proposal.id)).proposal.decision_id)

    @rule(
        store=st.sampled_from(["foundation", "graph"]),
        fault=st.sampled_from([None, "lose_reply", "fail_before"]),
        skip=st.integers(0, 2),
    )
    def execute(self, store, fault, skip):
        before = self._checked_stores().steps
        if fault:
            self.stack.proxies[store].arm(fault, self.project, skip=skip if store == "foundation" else 0)
        self.run(self.service.links["graph"].probe())
        self.run(self.service.loops[-1].step())
        self.stack.proxies[store].faults.clear()
        assert self.up or self._checked_stores().steps == before

    @precondition(lambda self: self.decided)
    @rule(pick=picks, action=st.sampled_from(["retry", "reconcile", "cancel"]))
    def meddle(self, pick, action):
        reason = ["No."] * (action == "cancel")
        with suppress(NotRetryable, RetryLimitReached):
            self.run(
                getattr(self.service.decisions, action)(self.admin, self.decided[pick % len(self.decided)], *reason)
            )

    @precondition(lambda self: self.up)
    @rule(memory=st.sampled_from(MEMORIES))
    def archive(self, memory):
        with suppress(MemoryLeased):
            self.run(self.service.memories.archive(self.admin, memory, "Out of date."))

    @invariant()
    def a_leased_memory_never_goes_stale(self):
        stores = self._checked_stores()
        for lease in stores.lease_records:
            assert (
                lease.step != "lease"
                or lease.state != "applied"
                or stores.records[lease.decision_id, "foundation"].state != "stale"
            )

    def teardown(self):
        self.link.heal()
        self.run(self.service.projects.register(self.admin, True, ["default"]))
        decisions = self.service.decisions
        for id in self.decided:
            for action in (decisions.reconcile, partial(decisions.reopen, reason="Again."), decisions.retry) * 2:
                with suppress(NotExhausted, NotRetryable):
                    self.run(action(self.admin, id))
            assert self.run(decisions.get(self.project, id)).final
        assert not any(each.leased_by for each in self._checked_stores().holds)


@pytest.mark.parametrize("machine", [Direct, Executed])
def test_any_history_keeps_the_promises(machine):
    with Stack({"RUN_EXECUTOR": "true"}, proxied=True, serve=False) as stack, asyncio.Runner() as runner:
        service = Service(Settings(**{name.lower(): value for name, value in stack.settings.items()}))
        try:
            history = lambda: machine(stack, service, runner.run)  # noqa: E731
            run_state_machine_as_test(history, settings=settings(max_examples=20, stateful_step_count=25))
        finally:
            runner.run(service.close())
