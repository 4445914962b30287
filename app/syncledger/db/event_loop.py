"""The event loop that the service runs on."""

import socket
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import uvloop


@cache
def _resolvers(host: object) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(32, thread_name_prefix="resolver")


class EventLoop(uvloop.Loop):
    """Gives each host name its own threads.

    Looking up a stopped container's name can hang for many seconds, and cannot be cancelled. In uvloop's two shared
    threads, such lookups would keep us from reaching the other stores, and this one once it is back.
    """

    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        return await self.run_in_executor(_resolvers(host), partial(socket.getaddrinfo, host, port, **options))
