"""The stack with its stores over HTTP: Foundation as its own service, and the example's search index."""

import secrets
import subprocess
import sys
from pathlib import Path

import psycopg

from syncledger.embedded.server import Server
from tests.support.project import memory, node
from tests.support.proxy import Proxy
from tests.support.stack import Stack

ROOT = Path(__file__).parents[2]
THREE = ["graph", "foundation", "search"]


class _SearchServer(Server):
    command = "uvicorn", "examples.search:app", f"--app-dir={ROOT}", "--log-level=warning"


class HttpStack(Stack):
    """Each proxy stands between a store's service and its database."""

    def __init__(self, settings=None, proxied=False):
        super().__init__(settings, proxied, serve=False)
        try:
            self._serve()
        except BaseException:
            self.close()
            raise

    def _serve(self):
        self.token = secrets.token_hex(24)
        self.foundation_service = self.serve_foundation(self.token)
        self.search_service = self._serve_search()
        self.settings |= {
            "FOUNDATION_URL": self.foundation_service.handle.url,
            "FOUNDATION_TOKEN": self.token,
            "AUTHORITIES__SEARCH__URL": self.search_service.handle.url,
            "AUTHORITIES__SEARCH__TOKEN": self.token,
        }
        self.service = self.add_replica()
        self.url = self.service.handle.url

    def _serve_search(self):
        url = self.store_urls["search"] = self.store_urls["ledger"]
        if self.proxies:
            self.proxies["search"] = proxy = Proxy(url)
            self.callback(proxy.close)
            url = proxy.url
        server = _SearchServer({"SEARCH_DATABASE_URL": url, "SEARCH_TOKEN": self.token}, self.folder / "service.log")
        subprocess.run([sys.executable, "-m", "examples.search"], env=server.environment, cwd=ROOT, check=True)
        return self.adopt(server)


def sample(name):
    return ROOT / "examples" / f"search-{name}.json"


def add(id, text="Ada works at Acme."):
    return {"op": "add", "id": id, "text": text}


def remove(id):
    return {"op": "remove", "id": id}


def for_search(project, *operations, **fields):
    return project.propose(changes={"search": list(operations)}, **fields)


def for_three(project, id="d"):
    changes = {"graph": [node(id)], "foundation": [memory("create", id, content=1)], "search": [add(id)]}
    return project.propose(changes=changes)


def found(project, words="working"):
    query = "SELECT id FROM documents WHERE project = %s AND words @@ plainto_tsquery('english', %s) ORDER BY id"
    with psycopg.connect(project.stack.store_urls["search"]) as connection:
        return [id for (id,) in connection.execute(query, [project.id, words])]
