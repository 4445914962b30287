"""One project, driven over HTTP by a key in each role. It remembers every decision that it was shown."""

import secrets
from datetime import UTC, datetime
from urllib.parse import quote

import httpx

from tests.support.contract import check_answer
from tests.support.invariants import Circumstances, Stores, Told, violations
from tests.support.waiting import eventually

ROLES = "viewer", "proposer", "reviewer", "operator", "admin"


def node(id, *labels, **properties):
    return {"op": "upsert_node", "id": id, "labels": list(labels), "properties": properties}


def merge(id, *labels, unset=(), **properties):
    return node(id, *labels, **properties) | {"op": "merge_node", "unset": list(unset)}


def edge(id, source, target, type="KNOWS", **properties):
    return {"op": "upsert_edge", "id": id, "source": source, "target": target, "type": type, "properties": properties}


def delete(kind, id):
    return {"op": f"delete_{kind}", "id": id}


def memory(op, id, **content):
    return {"op": op, "memory_id": id, **content}


def record(decision, authority):
    return next(each for each in decision["sync_records"] if each["authority"] == authority)


def facts(decision, authority):
    found = record(decision, authority)
    return found["state"], found["effect"], found["attempts"]


def pointers(problem):
    return [error["pointer"] for error in problem["errors"]]


def review_of(proposal, verdict="approve", reason="Checked."):
    return {"verdict": verdict, "reason": reason, "proposal_fingerprint": proposal["fingerprint"]}


class Project:
    def __init__(self, stack, http, url=None, check_contract=True, **settings):
        self.stack, self.http, self.url = stack, http, url or stack.url
        self.id = "p" + secrets.token_hex(6)
        self.told, self.told_at, self.untroubled = [], {}, False
        self.timeout = float(getattr(stack, "settings", {}).get("AUTHORITY_TIMEOUT", 1))
        self.keys = {"instance": stack.admin_key}
        self._check_contract = check_contract
        self.put("", settings, by="instance", expect=201)
        for role in ROLES:
            self.keys[role] = self.post("/keys", {"subject": role, "roles": [role]}, by="instance", expect=201)["key"]
        self.evidence_id = self.post("/evidence", {"content": "A contract."}, by="proposer", expect=201)["id"]

    def request(self, method, path, body=None, by="viewer", headers=None, url=None, **options):
        address = (url or self.url) + (path if path.startswith("/v1") else f"/v1/projects/{self.id}{path}")
        authorization = {"Authorization": f"Bearer {self.keys[by]}"} if by else {}
        asked = datetime.now(UTC)
        response = self.http.request(method, address, json=body, headers=authorization | (headers or {}), **options)
        if self._check_contract:
            check_answer(response)
        if b'"sync_records"' in response.content:
            for said in Told.all_in(response.json()):
                self.told.append(said)
                self.told_at.setdefault(said, (asked, datetime.now(UTC)))
        return response

    def call(self, method, path, body=None, expect=200, **options):
        """`expect` is a status, or a problem's code."""
        response = self.request(method, path, body, **options)
        assert expect in (None, response.status_code, response.json().get("code")), response.text
        return response.json()

    def get(self, path, expect=200, by="viewer", **params):
        return self.call("GET", path, expect=expect, by=by, params=params)

    def post(self, path, body=None, **options):
        return self.call("POST", path, body, **options)

    def put(self, path, body, by="admin", **options):
        return self.call("PUT", path, body, by=by, **options)

    def everything(self, path, **params):
        page = self.get(path, **params)
        rest = (
            page["items"] and page["next_cursor"] and self.everything(path, **params | {"cursor": page["next_cursor"]})
        )
        return page["items"] + (rest or [])

    def ids(self, path, **params):
        return [item["id"] for item in self.everything(path, **params)]

    def node(self, id, **options):
        return self.get(f"/graphs/default/nodes/{quote(id, safe='')}", **options)

    def memory(self, id, **options):
        return self.get(f"/memories/{quote(id, safe='')}", **options)

    def candidate(self, id=None, **fields):
        id = id or "m" + secrets.token_hex(4)
        body = {"id": id, "content": f"About {id}.", "evidence_ids": [self.evidence_id], **fields}
        return self.post("/memories", body, by="proposer", expect=201)["id"]

    def propose(self, *operations, by="proposer", expect=201, headers=None, **fields):
        changes = {
            "graph": [each for each in operations if "id" in each],
            "foundation": [each for each in operations if "id" not in each],
        }
        body = {"title": "A change", "evidence_ids": [self.evidence_id], "changes": changes, **fields}
        return self.post("/proposals", body, by=by, expect=expect, headers=headers)

    def proposal(self, **fields):
        """For both stores, on a node and a memory of its own. Filing it does not need Foundation."""
        name = secrets.token_hex(4)
        return self.propose(node(f"n{name}"), memory("create", f"m{name}", content=name), **fields)

    def approve(self, proposal, expect=201, by="reviewer", url=None, **review):
        path = f"/proposals/{proposal['id']}/decision"
        return self.post(path, review_of(proposal, **review), by=by, expect=expect, url=url)

    def reject(self, proposal, expect=201, **options):
        return self.approve(proposal, expect, verdict="reject", **options)

    def approve_all(self, proposals, **review):
        items = [review_of(proposal, **review) | {"proposal_id": proposal["id"]} for proposal in proposals]
        return self.post("/decisions", {"items": items}, by="reviewer")["items"]

    def apply(self, *operations, **fields):
        return self.approve(self.propose(*operations, **fields))

    def decision(self, decision):
        return self.get(f"/decisions/{decision['id']}", by="admin")

    def attempts(self, decision, authority, step="change"):
        return [
            each
            for each in self.everything(f"/decisions/{decision['id']}/attempts")
            if (each["authority"], each["step"]) == (authority, step)
        ]

    def retry(self, decision, expect=200, **options):
        return self.post(f"/decisions/{decision['id']}/retry", by="operator", expect=expect, **options)

    def act(self, action, decision, expect=200, by="admin", **options):
        body = None if action == "reconcile" else {"reason": "An operator's call."}
        return self.post(f"/decisions/{decision['id']}/{action}", body, by=by, expect=expect, **options)

    def recover(self, by="operator", expect=200, **body):
        return self.post("/recoveries", body, by=by, expect=expect)

    def archive(self, id, expect=200):
        return self.post("/memory-archivals", {"id": id, "reason": "Out of date."}, by="operator", expect=expect)

    def register(self, active=True, scopes=("default",)):
        return self.put("/registration", {"active": active, "scopes": list(scopes)})

    def audit(self, by="operator", **body):
        return self.post("/audits", body, by=by, timeout=600)

    def until_behind(self, *stores):
        eventually(lambda: self.get("")["behind"] == list(stores))

    def until(self, decision, **wanted):
        return eventually(lambda: (found := self.decision(decision)).items() >= wanted.items() and found)

    def until_health(self, url=None, **wanted):
        def health():
            items = self.request("GET", "/v1/authorities", by="instance", url=url).json()["items"]
            return {item["name"]: item["healthy"] for item in items if not item["healthy"] or is_news(item)}

        def is_news(item):  # or a probe that met the last fault may still be on its way
            return datetime.fromisoformat(item["answered_at"]).timestamp() > self.stack.mended_at

        eventually(lambda: health().items() >= wanted.items())

    def heal(self):
        self.stack.heal()
        self.until_health(**dict.fromkeys(self.stack.store_urls.keys() - {"ledger"}, True))

    def stores(self):
        return Stores(self.stack.store_urls, self.id)

    def violations(self):
        return violations(self.stores(), self.told, Circumstances(self.told_at, self.timeout, self.untroubled))


def new_http():
    # The example's server drops idle connections after five seconds; reusing one at that moment would be a race.
    return httpx.Client(timeout=60, trust_env=False, limits=httpx.Limits(max_connections=None, keepalive_expiry=2))
