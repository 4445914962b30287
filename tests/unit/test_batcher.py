import asyncio

from syncledger.db.database import deadline_in, passed
from syncledger.db.failures import Cause, StoreFailure, isolating
from syncledger.workflow.batcher import Batcher


def batches_of(*submissions):
    """Submits each (items, deadline, weight) while a first batch is held, and returns the batches that ran."""
    ran = []

    async def scenario():
        gate, start = asyncio.Event(), round(deadline_in(60))

        async def run(items, deadline, mixed):
            if items == ["first"]:
                await gate.wait()
            ran.append((list(items), round(deadline - start, 1)))
            return [item.upper() for item in items]

        batcher = Batcher(run)
        first = asyncio.create_task(batcher.submit("p", ["first"], start))
        for _ in range(3):
            await asyncio.sleep(0)
        others = asyncio.gather(*(batcher.submit("p", each[0], start + each[1], *each[2:]) for each in submissions))
        await asyncio.sleep(0)
        gate.set()
        assert await others == [[item.upper() for item in each[0]] for each in submissions]
        await first

    asyncio.run(scenario())
    return ran


def test_what_queues_behind_one_batch_is_the_next():
    assert batches_of((["a"], 1), (["b", "c"], 1.2)) == [(["first"], 0), (["a", "b", "c"], 1.2)]


def test_a_much_later_deadline_starts_another_batch():
    assert batches_of((["a"], 1), (["b"], 3))[1:] == [(["a"], 1), (["b"], 3)]


def test_heavy_work_runs_beside_the_queue():
    assert batches_of((["a"], 1), (["heavy"], 1, 1000)) == [(["heavy"], 1), (["first"], 0), (["a"], 1)]


def test_nobody_waits_past_their_deadline_for_a_batch_with_a_later_one():
    async def scenario():
        gate = asyncio.Event()

        async def run(items, deadline, mixed):
            return ["too late"] if passed(deadline) else [await gate.wait()]

        batcher = Batcher(run)
        patient = asyncio.create_task(batcher.submit("p", ["patient"], deadline_in(60)))
        await asyncio.sleep(0.01)
        assert await asyncio.wait_for(batcher.submit("p", ["hurried"], deadline_in(0.01)), 30) == ["too late"]
        gate.set()
        await patient

    asyncio.run(scenario())


def test_only_the_bad_item_fails_unless_the_commit_may_have_landed():
    def results(commit_sent):
        async def transaction(items):
            if 3 in items:
                raise StoreFailure("graph", Cause.STATEMENT, commit_sent)
            return items

        return [each if isinstance(each, int) else "failed" for each in asyncio.run(isolating(transaction, range(6)))]

    assert results(commit_sent=False) == [0, 1, 2, "failed", 4, 5]
    assert results(commit_sent=True) == ["failed"] * 6
