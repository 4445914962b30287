"""Finds the writable one among the hosts of a URL."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

_HEAD_START_SECONDS = 0.25
_WRITABLE = "SELECT current_setting('transaction_read_only') = 'off'"


def split_hosts(url: str) -> list[str]:
    """A connection string for each host."""
    options = conninfo_to_dict(url)
    lists = {name: str(options[name]).split(",") for name in ("host", "hostaddr", "port") if name in options}
    lists = {name: values for name, values in lists.items() if len(values) > 1}
    if len(set(map(len, lists.values()))) != 1:  # one host, or lists that do not match, which psycopg explains
        return [url]
    hosts = [make_conninfo(url, **dict(zip(lists, each, strict=True))) for each in zip(*lists.values(), strict=True)]
    if options.get("load_balance_hosts") == "random":
        random.shuffle(hosts)
    return hosts


class Hosts[Connection: psycopg.AsyncConnection[Any]]:
    """psycopg would look up every name before it tried any host, and wait out each silent one in turn."""

    def __init__(self, url: str, connect: Callable[[str], Awaitable[Connection]]) -> None:
        self._hosts = split_hosts(url)  # the one that last worked comes first
        self._connect = connect

    async def connect(self) -> Connection:
        """Tries the next host when one fails, or has had its head start."""
        if len(self._hosts) == 1:
            return await self._connect(self._hosts[0])
        untried = self._hosts.copy()
        trying: dict[asyncio.Task[Connection], str] = {}
        errors: list[psycopg.Error] = []
        try:
            while untried or trying:
                if untried:
                    host = untried.pop(0)
                    trying[asyncio.create_task(self._if_writable(host))] = host
                patience = _HEAD_START_SECONDS if untried else None
                ended, _ = await asyncio.wait(trying, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                for task in ended:
                    host = trying.pop(task)
                    try:
                        connection = task.result()
                    except psycopg.Error as error:
                        errors.append(error)
                    else:
                        self._hosts.sort(key=host.__ne__)
                        return connection
        finally:
            for task in trying:
                if not task.cancel() and not task.cancelled() and not task.exception():
                    await task.result().close()
        kind = type(errors[0]) if len(set(map(type, errors))) == 1 else psycopg.OperationalError
        raise kind(" ".join(map(str, errors)))

    async def _if_writable(self, host: str) -> Connection:
        """Not by target_session_attrs, which believes what a pooler remembers from before a promotion."""
        connection = await self._connect(host)
        try:
            if await (await connection.execute(_WRITABLE)).fetchone() != (True,):
                raise psycopg.errors.ReadOnlySqlTransaction(
                    f"{connection.info.host}:{connection.info.port} is read-only."
                )
        except BaseException:
            await connection.close()
            raise
        return connection
