import asyncio
import socket
import threading

from syncledger.db.event_loop import EventLoop


def test_lookups_that_hang_for_one_host_leave_other_hosts_alone(monkeypatch):
    answered = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, port, **_: answered.wait(30) if host == "stopped" else host)

    async def scenario():
        loop = asyncio.get_running_loop()
        hanging = asyncio.gather(*(loop.getaddrinfo("stopped", 1) for _ in range(100)))
        assert await asyncio.create_task(loop.getaddrinfo("ledger", 1)) == "ledger"
        answered.set()
        assert all(await hanging)

    with asyncio.Runner(loop_factory=EventLoop) as runner:
        runner.run(scenario())
