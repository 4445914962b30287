"""Saves what a release stores, with a decision in every state: python -m tests.migration.snapshot VERSION

Run it on the release's own commit. Every later release must open what it saved.
"""

import hashlib
import json
import lzma
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import psycopg

from syncledger.embedded.folder import kept_secret
from tests.faults.scenes import arm, backlog, chain, loop_kept_away
from tests.settlement.captures import capture, conclude
from tests.support.project import Project, memory, new_http, node
from tests.support.stack import Stack

RELEASES = Path(__file__).parent / "releases"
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


def as_dump(stack, output):
    """With the manual's commands."""
    output.mkdir()
    for name in ("foundation", "ledger"):
        cluster, file = getattr(stack, name).handle, output / f"{name}.dump"
        command = [cluster.programs / "pg_dump", "--format=custom", "--file", file, "--dbname", cluster.url]
        subprocess.run(command, check=True)


def as_folder(stack, output):
    kept_secret(stack.folder / "admin.key")
    stack.ledger.stop()
    stack.foundation.stop()
    shutil.copytree(stack.folder, output, ignore=shutil.ignore_patterns("*.log", "postmaster.opts", "postgresql-*"))


def snapshot(save, programs, archive):
    with tempfile.TemporaryDirectory() as name, Stack(proxied=True, programs=programs) as stack, new_http() as http:
        project, output = Project(stack, http), Path(name)
        settled = project.approve(project.proposal())
        conclude(capture(project, settled, output).rename(output / "settlement"))
        with loop_kept_away(project):
            every_state(project)
            answers = {path: project.everything(path) for path in PATHS}
            stack.remove_replica(stack.service)
        save(stack, output / "data")
        told = {"project": project.id, "keys": project.keys, "evidence_id": project.evidence_id, "answers": answers}
        (output / "told.json").write_text(json.dumps(told))
        # The two clusters are mostly alike, which only a dictionary that spans them can use.
        filters = [{"id": lzma.FILTER_LZMA2, "preset": 9, "dict_size": 2**27}]
        with lzma.open(archive, "w", filters=filters) as file, tarfile.open(fileobj=file, mode="w") as tar:
            tar.add(output, ".")


def checksums(paths):
    return {path.as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(paths)}


if __name__ == "__main__":
    (release := RELEASES / sys.argv[1]).mkdir(parents=True)
    (release / "migrations.json").write_text(json.dumps(checksums(Path().glob("migrations/*/*.py")), indent=2) + "\n")
    # Any later PostgreSQL can load a dump of the oldest.
    snapshot(as_dump, min(Path("/usr/lib/postgresql").glob("*/bin")), release / "dump.tar.xz")
    snapshot(as_folder, None, release / "folder.tar.xz")
