"""Somebody else's authority, written from the protocol's page with none of our code, and ways for it to misbehave."""

import hashlib
import json
import threading
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler

from tests.support.certificates import LoopbackServer

NAME, TOKEN = "notes", "a-token-of-theirs"


def _sha256(text):
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


class Stranger(LoopbackServer):
    request_queue_size = 64

    def __init__(self, fences=True, tls=None):
        super().__init__(_Handler, tls)
        self.lock = threading.Lock()
        self.fences = fences
        self.rows, self.applied, self.paths = {}, [], []
        self.result = {}
        self.replies = {}  # by call: answers in its place, given the handler and the true answer
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, call, body):
        held = [row for row in self.rows.values() if row["project"] == body.get("project")]
        match call:
            case "apply" | "settle":
                work = getattr(self, f"_{call}")
                return {"items": [{"replay_id": each["replay_id"], **work(each)} for each in body["items"]]}
            case "inspect":
                return {"items": [row for row in held if row["replay_id"] in body["replay_ids"]]}
            case "inspect/holdings" | "inspect/drift":
                return {"items": held if call == "inspect/holdings" else [], "next_cursor": None}
            case "inspect/testimony":
                row = self._row(json.loads(body["decision"]))
                said = {"authority": NAME, "instance": self.url, "decision_fingerprint": _sha256(body["decision"])}
                return said | {"held": [row | {"step": "change"}], "post_state": None}
        return {"name": NAME}

    def _row(self, item):
        new = {"project": item["project"], "replay_id": item["replay_id"], "fence": 0, "receipt": None}
        return self.rows.setdefault((item["project"], item["replay_id"]), new)

    def _fence(self, item):
        fence = max(self._row(item)["fence"], item["attempt"])
        if self.fences:
            self._row(item)["fence"] = fence
        return fence

    def _settle(self, item):
        receipt = self._row(item)["receipt"]
        return (
            {"outcome": "applied", "receipt": receipt} if receipt else {"outcome": "fenced", "fence": self._fence(item)}
        )

    def _apply(self, item):
        row, change = self._row(item), json.loads(item["change"])
        receipt = {
            "id": str(uuid.uuid4()),
            **{name: item[name] for name in ("replay_id", "decision_fingerprint", "attempt")},
        }

        def refused(state, reason):
            kept = receipt | {"outcome": state, "persisted": False, "reason": reason}
            return {"outcome": "refused", "receipt": kept, "detail": f"No: {reason}", "fence": self._fence(item)}

        if row["receipt"]:
            if row["receipt"]["decision_fingerprint"] != item["decision_fingerprint"]:
                return refused("conflict", "replay_id_taken")
            return {"outcome": "applied", "receipt": row["receipt"] | {"deduplicated": True}}
        bound = item["decision_fingerprint"], json.loads(item["decision"])["change_fingerprints"][NAME]
        if (_sha256(item["decision"]), _sha256(item["change"])) != bound:
            return refused("conflict", "fingerprint_mismatch")
        if item["attempt"] <= row["fence"]:
            return {"outcome": "fenced", "fence": row["fence"]}
        if "refuse" in change:
            return refused("stale", change["refuse"])
        self.applied.append(item["change"])
        at = datetime.now(UTC).isoformat()
        row["receipt"] = receipt | {"outcome": "applied", "persisted": True, "result": self.result, "applied_at": at}
        return {"outcome": "applied", "receipt": row["receipt"]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call, body = self.path.removeprefix("/v1/"), json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.paths.append(self.path)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send({}, 401)
        with self.server.lock:
            answer = json.loads(json.dumps(self.server.answer(call, body)))
        with suppress(OSError):
            return self.server.replies.get(call, _Handler.send)(self, answer)

    def send(self, answer, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def log_message(self, *_):
        pass
