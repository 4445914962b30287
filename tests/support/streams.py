"""Listening to a project's events."""

import json
from contextlib import contextmanager

import psycopg

ACCEPT = {"Accept": "text/event-stream"}


class Listener:
    def __init__(self, response):
        self.response = response
        self.last_id = None
        self._lines = response.iter_lines()
        self._message()  # says where the stream starts, and so that it has

    def take(self, count):
        return [json.loads(self._message()["data"]) for _ in range(count)]

    def rest(self):
        """The messages up to the stream's end, as (event name, data)."""
        return [(message.get("event"), json.loads(message["data"])) for message in iter(self._message, None)]

    def _message(self):
        fields = {}
        for line in self._lines:
            name, _, value = line.partition(": ")
            if name:
                fields[name] = value
            elif fields:
                self.last_id = fields.get("id", self.last_id)
                return fields
        return None


@contextmanager
def listening(project, by="viewer", url=None, resume=None, cursor="latest"):
    headers = ACCEPT | {"Authorization": f"Bearer {project.keys[by]}"} | ({"Last-Event-ID": resume} if resume else {})
    address = f"{url or project.url}/v1/projects/{project.id}/events"
    with project.http.stream("GET", address, headers=headers, params={"cursor": cursor} if cursor else {}) as response:
        assert response.status_code == 200, response.read()
        listener = Listener(response)  # held here, since dropping it would close the connection
        yield listener


@contextmanager
def writing_events(project, by, count=1):
    """Straight into the ledger, as a replica would. They commit when the block ends."""
    with psycopg.connect(project.stack.store_urls["ledger"]) as ledger:
        ledger.execute(
            "INSERT INTO ledger.events (project, position, type, by, at, data) "
            "SELECT %s, 0, 'key.revoked', %s, now(), json_build_object('key_id', n::text) "
            "FROM generate_series(1, %s) n",
            [project.id, by, count],
        )
        yield ledger


def add_events(project, by, count=1):
    with writing_events(project, by, count):
        pass
