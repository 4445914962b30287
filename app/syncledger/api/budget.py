"""Something scarce in one worker, of which no project may have all."""

import asyncio
from collections import Counter, deque

from syncledger.domain import limits
from syncledger.domain.problems import Overloaded


class Budget:
    """Projects that wait for it take turns, so a long queue in one does not lengthen another's."""

    def __init__(self, share: int, total: int, most_waiting: int) -> None:
        self._share = share
        self._total = total
        self._most_waiting = most_waiting
        self._used: Counter[str] = Counter()
        self._queues: dict[str, deque[tuple[int, asyncio.Future[None]]]] = {}

    def take_now(self, project: str, amount: int) -> None:
        if not self._fits(project, amount):
            raise Overloaded
        self._used[project] += amount

    async def take(self, project: str, amount: int) -> None:
        if project not in self._queues and self._fits(project, amount):
            return self.take_now(project, amount)
        if sum(map(len, self._queues.values())) >= self._most_waiting and self._used[project]:
            raise Overloaded
        turn = asyncio.get_running_loop().create_future()
        self._queues.setdefault(project, deque()).append((amount, turn))
        try:
            await asyncio.wait([turn], timeout=limits.TURN_SECONDS)
            if not turn.done():
                raise Overloaded
        except BaseException:
            if not turn.done():
                self._leave_queue(project, (amount, turn))
            self.give_back(project, amount if turn.done() else 0)
            raise

    def give_back(self, project: str, amount: int) -> None:
        self._used -= {project: amount}
        while ready := [name for name, queue in self._queues.items() if self._fits(name, queue[0][0])]:
            amount, turn = first = self._queues[ready[0]][0]
            self._leave_queue(ready[0], first)
            self.take_now(ready[0], amount)
            turn.set_result(None)

    def _fits(self, project: str, amount: int) -> bool:
        return self._used[project] + amount <= self._share and self._used.total() + amount <= self._total

    def _leave_queue(self, project: str, place: tuple[int, asyncio.Future[None]]) -> None:
        queue = self._queues.pop(project)
        queue.remove(place)
        if queue:
            self._queues[project] = queue  # behind the other projects
