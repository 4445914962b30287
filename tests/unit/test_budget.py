import asyncio

import pytest

from syncledger.api.budget import Budget
from syncledger.domain.problems import Overloaded


def test_projects_that_wait_take_turns():
    async def scene():
        budget, served = Budget(share=1, total=1, most_waiting=10), []

        async def work(project):
            await budget.take(project, 1)
            served.append(project)
            await asyncio.sleep(0)
            budget.give_back(project, 1)

        await asyncio.gather(*map(work, "aaaabb"))
        return "".join(served)

    assert asyncio.run(scene()) == "aababa"


@pytest.mark.parametrize("granted", [False, True])
def test_a_cancelled_wait_keeps_nothing(granted):
    async def scene():
        budget = Budget(share=1, total=1, most_waiting=10)
        budget.take_now("a", 1)
        waiting = asyncio.create_task(budget.take("b", 1))
        await asyncio.sleep(0)
        if granted:
            budget.give_back("a", 1)
        waiting.cancel()
        await asyncio.wait([waiting])
        if not granted:
            budget.give_back("a", 1)
        budget.take_now("c", 1)
        with pytest.raises(Overloaded):
            budget.take_now("d", 1)

    asyncio.run(scene())
