"""A load generator light enough to share two cores with what it measures. Both sides get the same one."""

import asyncio
import json
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import uvloop

LONGEST_RUN = 900  # seconds


@dataclass
class Run:
    seconds: float
    latencies: list
    statuses: list
    bodies: list

    def percentile(self, share):
        return sorted(self.latencies)[min(int(len(self.latencies) * share), len(self.latencies) - 1)]

    def answers(self, expected):
        """Failures never count as throughput."""
        wrong = [
            (status, body[:500]) for status, body in zip(self.statuses, self.bodies, strict=True) if status != expected
        ]
        assert not wrong, f"{len(wrong)} answers were not {expected}: {wrong[0]}"
        return [json.loads(body) for body in self.bodies]


def request(method, path, key, body=None):
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {key}\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content


def send(url, requests, clients=1):
    """Each client sends its next request when it has the answer to its last."""
    return uvloop.run(asyncio.wait_for(_send(urlsplit(url), requests, clients), LONGEST_RUN))


async def _send(address, requests, clients):
    run = Run(0, *([None] * len(requests) for _ in range(3)))
    numbered = enumerate(requests)

    async def client(reader, writer):
        for index, each in numbered:
            began = time.perf_counter()
            writer.write(each)
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
            run.bodies[index] = await reader.readexactly(length)
            run.statuses[index], run.latencies[index] = int(head[9:12]), time.perf_counter() - began
        writer.close()

    connections = [await asyncio.open_connection(address.hostname, address.port) for _ in range(clients)]
    start = time.perf_counter()
    await asyncio.gather(*(client(*connection) for connection in connections))
    run.seconds = time.perf_counter() - start
    return run
