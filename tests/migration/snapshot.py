"""Saves what today's schemas hold with a decision in every state: python -m tests.migration.snapshot NAME

Run it once for each release that changes a schema. Every snapshot must open in every later release.
"""

import gzip
import json
import sys
from pathlib import Path

import psycopg

from syncledger.workflow.service import SCHEMAS
from tests.faults.scenes import arm, backlog, chain, loop_kept_away
from tests.support.project import Project, memory, new_http, node
from tests.support.stack import Stack

FOLDER = Path(__file__).parent
PATHS = "/decisions", "/proposals", "/evidence", "/memories", "/graphs/default/nodes", "/graphs/default/timeline"


def every_state(project):
    project.apply(node("a", text="nul \0", big=2**63), memory("activate", project.candidate("archived")))
    project.archive("archived")
    project.reject(project.propose(memory("activate", project.candidate())))
    project.approve(project.propose(node("b"), memory("archive", "archived")), expect=202)
    stale = project.propose(node("c", x=1))
    project.apply(node("c", x=2))
    project.approve(stale, expect=412)
    project.post(f"/proposals/{project.proposal()['id']}/refresh", by="proposer", expect=201)
    project.post(f"/proposals/{project.proposal()['id']}/withdraw", {"reason": "No."}, by="proposer")

    _, _, cancelled, conflict = backlog(project, [*chain(project), project.proposal(), project.proposal()])
    project.act("cancel", cancelled)
    with psycopg.connect(project.stack.store_urls["foundation"], autocommit=True) as foundation:
        receipt = conflict["sync_records"][0]["receipt"] | {"decision_fingerprint": "sha256:other"}
        planted = [project.id, conflict["frozen"]["replay_id"], json.dumps(receipt)]
        foundation.execute("INSERT INTO foundation.receipts VALUES (%s, %s, 0, %s)", planted)
        project.retry(conflict, expect=202)
        foundation.execute("UPDATE foundation.receipts SET receipt = NULL WHERE replay_id = %s", planted[1:2])
    exhausted = project.approve(project.proposal(scope="other"), expect=202)
    for _ in range(4):
        project.retry(exhausted, expect=202)
    unknown = project.proposal()
    arm(project, "foundation", "lose_reply")
    project.approve(unknown, expect=202)

    project.put("", {"policy": {"mode": "executor"}})
    project.approve(project.proposal(), expect=202)
    leased = project.approve(project.propose(node("d"), memory("activate", project.candidate())), expect=202)
    arm(project, "graph", "fail_before")
    project.retry(leased, expect=202)


def dump(url, schema):
    with psycopg.connect(url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema]).fetchall()
        rows = {}
        for (table,) in sorted(set(tables) - {("alembic_version",)}):
            with connection.cursor().copy(f"COPY {schema}.{table} TO STDOUT") as copy:
                rows[table] = b"".join(copy).decode()
        sequences = connection.execute(
            "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = %s", [schema]
        )
        return {"revision": SCHEMAS[schema].info["revision"], "rows": rows, "sequences": dict(sequences)}


if __name__ == "__main__":
    with Stack(proxied=True) as stack, new_http() as http:
        project = Project(stack, http)
        with loop_kept_away(project):
            every_state(project)
            answers = {path: project.everything(path) for path in PATHS}
            stores = {schema: dump(url, schema) for schema, url in stack.store_urls.items()}
    snapshot = {"project": project.id, "answers": answers, "stores": stores}
    (FOLDER / f"{sys.argv[1]}.json.gz").write_bytes(gzip.compress(json.dumps(snapshot).encode()))
