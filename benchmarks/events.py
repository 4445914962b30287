"""Times the event stream, single sign-on and MCP: python -m benchmarks.events"""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import httpx
import msgspec

from tests.support.issuer import Issuer
from tests.support.project import Project, new_http
from tests.support.stack import Stack
from tests.support.streams import ACCEPT, add_events, writing_events

COMMITS = 50
BACKLOG = 50_000
REQUESTS = 500
MCP_HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}


def client(project: Project, bearer: str) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        base_url=f"{project.url}/v1/projects/{project.id}",
        headers={"Authorization": f"Bearer {bearer}"},
        limits=httpx.Limits(max_connections=None),
        timeout=60,
        trust_env=False,
    )


def spread(seconds: list[float]) -> str:
    percentiles = statistics.quantiles(seconds, n=100)
    return f"median {percentiles[49] * 1000:.2f} ms, p95 {percentiles[94] * 1000:.2f} ms"


async def streamed(response: httpx.Response) -> AsyncIterator[Any]:
    async for line in response.raise_for_status().aiter_lines():
        if line.startswith("data: "):
            yield msgspec.json.decode(line[6:])


async def latency(project: Project, listeners: int) -> str:
    """From just before COMMIT until each listener has the event."""
    delays: list[float] = []

    async def hear(events: AsyncIterator[Any], since: float) -> None:
        await anext(events)
        delays.append(time.perf_counter() - since)

    async with client(project, project.keys["viewer"]) as http, AsyncExitStack() as opened:
        requests = (http.stream("GET", "/events?cursor=latest", headers=ACCEPT) for _ in range(listeners))
        streams = [streamed(await opened.enter_async_context(request)) for request in requests]
        for number in range(COMMITS):
            await asyncio.sleep(0.1 * number / COMMITS)  # so that commits fall all over the poll's interval
            with writing_events(project, "benchmark"):
                committing = time.perf_counter()
            await asyncio.gather(*(hear(events, committing) for events in streams))
    return spread(delays)


async def by_pages(http: httpx.AsyncClient, cursor: str) -> None:
    read = 0
    while read < BACKLOG:
        page = msgspec.json.decode((await http.get("/events", params={"cursor": cursor, "limit": 1000})).content)
        read, cursor = read + len(page["items"]), page["next_cursor"]


async def by_stream(http: httpx.AsyncClient, cursor: str) -> None:
    async with http.stream("GET", "/events", params={"cursor": cursor}, headers=ACCEPT) as response:
        events = streamed(response)
        for _ in range(BACKLOG):
            await anext(events)


async def catch_up(project: Project, read: Callable[[httpx.AsyncClient, str], Awaitable[None]]) -> str:
    """The first reader also numbers the events."""
    cursor = project.get("/events", cursor="latest")["next_cursor"]
    add_events(project, "benchmark", BACKLOG)
    rates = []
    async with client(project, project.keys["viewer"]) as http:
        for _ in range(2):
            started = time.perf_counter()
            await read(http, cursor)
            rates.append(BACKLOG / (time.perf_counter() - started))
    return f"{rates[0]:,.0f} events/s for the first reader, {rates[1]:,.0f} for the next"


async def in_turns(requests: dict[str, Callable[[], Awaitable[httpx.Response]]]) -> dict[str, str]:
    """One at a time and alternating, so that a drift in the machine's speed hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in requests}
    for _ in range(REQUESTS):
        for name, request in requests.items():
            started = time.perf_counter()
            response = await request()
            seconds[name].append(time.perf_counter() - started)
            assert response.is_success and b'"error"' not in response.content, response.text
            assert b'"isError":true' not in response.content, response.text
    return {name: spread(each) for name, each in seconds.items()}


async def measure(new_project: Callable[[], Project], issuer: Issuer) -> dict[str, str]:
    project = new_project()
    project.put("/members/oidc:ada", {"roles": ["viewer"]}, expect=201)
    rows = {f"Commit to listener, {count} listening": await latency(project, count) for count in (1, 200)}
    rows[f"Catching up on {BACKLOG:,} events, pages"] = await catch_up(new_project(), by_pages)
    rows[f"Catching up on {BACKLOG:,} events, stream"] = await catch_up(new_project(), by_stream)

    me, evidence = f"{project.url}/v1/me", {"content": "Ada signed with Acme."}
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "add_evidence", "arguments": evidence},
    }
    unseen = [{"Authorization": f"Bearer {issuer.token('ada', jti=str(number))}"} for number in range(REQUESTS)]
    async with client(project, project.keys["proposer"]) as key, client(project, issuer.token("ada")) as token:
        rows |= await in_turns(
            {
                "`GET /v1/me`, key": lambda: key.get(me),
                "`GET /v1/me`, token": lambda: token.get(me),
                "`GET /v1/me`, token not seen before": lambda: token.get(me, headers=unseen.pop()),
            }
        )
        return rows | await in_turns(
            {
                "Adding evidence, REST": lambda: key.post("/evidence", json=evidence),
                "Adding evidence, MCP": lambda: key.post("/mcp", json=call, headers=MCP_HEADERS),
            }
        )


def main() -> None:
    with Issuer() as issuer, Stack(issuer.settings | {"MCP": "true"}) as stack, new_http() as http:
        rows = asyncio.run(measure(lambda: Project(stack, http), issuer))
    print("| Measure | Result |\n|---|---|")
    for name, result in rows.items():
        print(f"| {name} | {result} |")


if __name__ == "__main__":
    main()
