import asyncio
import threading
from types import SimpleNamespace

from syncledger.db.event_loop import EventLoop


def test_lookups_that_hang_for_one_host_leave_other_hosts_alone(monkeypatch):
    answered = threading.Event()
    # For this module alone, as other tests' proxies go on connecting in their threads.
    resolver = SimpleNamespace(getaddrinfo=lambda host, port, **_: answered.wait(30) if host == "stopped" else host)
    monkeypatch.setattr("syncledger.db.event_loop.socket", resolver)

    async def scenario():
        loop = asyncio.get_running_loop()
        hanging = asyncio.gather(*(loop.getaddrinfo("stopped", 1) for _ in range(100)))
        assert await asyncio.create_task(loop.getaddrinfo("ledger", 1)) == "ledger"
        answered.set()
        assert all(await hanging)

    with asyncio.Runner(loop_factory=EventLoop) as runner:
        runner.run(scenario())
