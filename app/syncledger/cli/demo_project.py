"""The demo's project, driven over HTTP by a key in each role."""

import time
from typing import Any

import httpx

from syncledger.cli.errors import CommandFailed


class DemoProject:
    def __init__(self, http: httpx.Client, url: str, admin_key: str) -> None:
        self._http, self._url, self.keys = http, url, {"admin": admin_key}
        self.call("admin", "PUT", "", 201, {})
        for role in ("proposer", "reviewer", "operator"):
            self.keys[role] = self.call("admin", "POST", "/keys", 201, {"subject": role, "roles": [role]})["key"]

    def call(self, role: str, method: str, path: str, expected: int, body: object = None) -> Any:
        address = self._url + (path if path.startswith("/v1") else f"/v1/projects/demo{path}")
        answer = self._http.request(method, address, json=body, headers={"Authorization": f"Bearer {self.keys[role]}"})
        if answer.status_code != expected:
            raise CommandFailed(f"{method} {path} answered {answer.status_code}, not {expected}: {answer.text}")
        return answer.json()

    def decide(
        self, proposal: dict[str, Any], expected: int, verdict: str = "approve", reason: str = "Matches the wiki."
    ) -> Any:
        review = {"verdict": verdict, "reason": reason, "proposal_fingerprint": proposal["fingerprint"]}
        return self.call("reviewer", "POST", f"/proposals/{proposal['id']}/decision", expected, review)

    def until_back(self, store: str, seconds: float = 60) -> None:
        """Waits for a new answer from the store: a `healthy` may be from before its outage."""
        give_up, before = time.monotonic() + seconds, self._health(store)
        while (health := self._health(store))["answered_at"] == before["answered_at"]:
            if time.monotonic() > give_up:
                raise CommandFailed(f"{store} did not come back within {seconds:g} s: {health['detail']}")
            time.sleep(0.05)

    def _health(self, store: str) -> Any:
        stores = self.call("admin", "GET", "/v1/authorities", 200)["items"]
        return next(each for each in stores if each["name"] == store)
