"""Embedded databases: which PostgreSQL runs them, what happens when they die or go missing, and their backups."""

import os
import shutil
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event
from types import SimpleNamespace

import psutil
import pytest

from syncledger.embedded.cluster import free_port
from syncledger.embedded.server import Server
from tests.commands.bare import refusal, servers_in, syncledger
from tests.support.folders import open_folder, store_urls
from tests.support.project import Project, memory, new_http
from tests.support.waiting import eventually


@pytest.fixture
def home():
    with open_folder() as folder:
        yield folder


@contextmanager
def serving(data, project=None, **environment):
    server = Server(environment, data.with_suffix(".log"), "--data-dir", str(data))
    server.start()
    try:
        server.admin_key, server.store_urls = (data / "admin.key").read_text().strip(), store_urls(data)
        if project:
            project.url, project.stack = server.url, server
        yield server
    finally:
        server.stop()


def postmaster(cluster):
    return psutil.Process(int((cluster / "postmaster.pid").read_text().split()[0]))


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def succeed(*arguments):
    done = syncledger(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def saved():
    """A folder with one decision, and a backup that was made while it was not served."""
    with open_folder() as folder, new_http() as http:
        with serving(folder / "data") as server:
            project = Project(server, http)
            decision = project.approve(project.proposal())
        succeed("backup", folder / "backup", "--data-dir", folder / "data")
        assert servers_in(folder) == []
        yield SimpleNamespace(data=folder / "data", backup=folder / "backup", project=project, decision=decision)


@pytest.fixture
def data(saved, home):
    subprocess.run(["cp", "-a", saved.data, home], check=True)
    return home / "data"


def test_an_installed_postgresql_is_preferred(program, saved):
    program("pg_lsclusters")
    assert "pgserver" not in (saved.data / "ledger/postmaster.opts").read_text()


def test_data_of_a_version_that_is_not_here_is_refused_by_name(data):
    (data / "ledger/PG_VERSION").write_text("99\n")
    message = refusal("serve", "--data-dir", data, "--port", free_port())
    assert [each for each in ("PostgreSQL 99", "SYNCLEDGER_POSTGRES_BIN", "'embedded'") if each not in message] == []


def test_the_setting_is_the_only_place_that_is_tried(home):
    message = refusal("serve", "--data-dir", home / "data", "--port", free_port(), POSTGRES_BIN=str(home))
    assert f"PostgreSQL 15 or later, and SYNCLEDGER_POSTGRES_BIN={home} has none" in message
    with serving(home / "data"):  # the refusal left nothing that looks like a loss
        pass


def test_a_database_that_dies_is_started_again(saved, data):
    project = saved.project
    with serving(data, project) as server:
        for name in ("foundation", "ledger"):
            postmaster(data / name).kill()
            eventually(lambda name=name: f"The {name} database had stopped" in server.log.read_text())
        server.mended_at = time.time()
        eventually(lambda: project.request("GET", "/decisions").is_success)
        project.until_health(graph=True, foundation=True)
        assert project.approve(project.proposal())["status"] == "applied"
        assert project.decision(saved.decision)["status"] == "applied"
    assert servers_in(data) == []


def test_a_database_that_vanishes_while_served_is_not_made_anew(data):
    with serving(data) as server:
        running = postmaster(data / "foundation")
        (data / "foundation").rename(data / "elsewhere")
        running.kill()
        eventually(lambda: "foundation database has stopped and cannot start" in server.log.read_text())
        assert not (data / "foundation").exists()
        (data / "elsewhere").rename(data / "foundation")
        eventually(lambda: "was started again" in server.log.read_text())


@pytest.mark.parametrize("lost", [["ledger"], ["foundation"], ["ledger", "foundation"], ["database.password"]])
def test_a_folder_that_lost_something_is_refused_and_left_as_it_is(data, lost):
    for name in lost:
        (data / name).rename(data.parent / name)
    left = sorted(data.iterdir())
    message = refusal("serve", "--data-dir", data, "--port", free_port())
    assert [each for each in (*lost, "syncledger restore") if each not in message.split("has lost")[1]] == []
    assert sorted(data.iterdir()) == left


def test_a_first_start_that_is_killed_leaves_a_folder_that_works(home):
    command = [sys.executable, "-m", "syncledger", "serve", "--data-dir", home / "data", "--port", str(free_port())]
    with subprocess.Popen(command) as first:
        try:
            eventually(lambda: list(home.glob("data/*/ledger/PG_VERSION")))
            started = psutil.Process(first.pid).children()
        finally:
            first.kill()
    eventually(lambda: not any(map(alive, started)))
    with serving(home / "data"):
        pass


def test_a_killed_demo_leaves_no_server_and_no_data(home):
    command = [sys.executable, "-m", "syncledger", "demo", "--keep"]
    environment = os.environ | {"TMPDIR": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True) as demo:
        try:
            assert any("More real faults" in line for line in demo.stdout)
            started = psutil.Process(demo.pid).children(recursive=True)
            assert len(servers_in(home)) == 2
        finally:
            demo.kill()
    eventually(lambda: not any(map(alive, started)) and not list(home.iterdir()), within=60)


def test_a_backup_under_load_restores_elsewhere_and_repairs(saved, data, home):
    project, enough = saved.project, Event()

    def review():
        while not enough.is_set():
            project.approve(project.proposal())

    with serving(data, project), ThreadPoolExecutor(1) as thread:
        reviewing = thread.submit(review)
        try:
            before = project.approve(project.proposal())
            succeed("backup", home / "backup", "--data-dir", data)
        finally:
            enough.set()
        reviewing.result()
    assert stat.S_IMODE((home / "backup").stat().st_mode) == 0o700

    assert "syncledger audit --repair" in succeed("restore", home / "backup", "--data-dir", home / "new")
    assert servers_in(home) == []
    with serving(home / "new", project):
        assert project.post("/audits", {"repair": True}, by="instance")["findings"] == []
        assert project.decision(before)["status"] == "applied"


def test_only_the_lost_database_is_restored_and_repair_brings_it_up_to_date(saved, data):
    project = saved.project
    with serving(data, project):
        project.apply(memory("create", "since", content="Since the backup."))
    shutil.rmtree(data / "foundation")
    assert f"Restored in {data}: foundation\n" in succeed("restore", saved.backup, "--data-dir", data)
    with serving(data, project):
        assert project.post("/audits", {"repair": True}, by="operator")["findings"] == []
        assert project.memory("since")["state"] == "active"


def test_databases_are_replaced_only_when_asked_and_are_kept(saved, data):
    project = saved.project
    with serving(data, project):
        since = project.approve(project.proposal())
        assert "Another syncledger" in refusal("restore", saved.backup, "--data-dir", data, "--replace")
    assert "--replace" in refusal("restore", saved.backup, "--data-dir", data)

    said = succeed("restore", saved.backup, "--data-dir", data, "--replace")
    with serving(data, project):
        assert project.ids("/decisions") == [saved.decision["id"]]
    (aside,) = data.glob("replaced-*")
    assert str(aside) in said
    for name in ("ledger", "foundation"):
        shutil.rmtree(data / name)
        (aside / name).rename(data / name)
    with serving(data, project):
        assert project.decision(since)["status"] == "applied"


def test_a_damaged_backup_changes_nothing(saved, data, home):
    backup = shutil.copytree(saved.backup, home / "backup")
    os.truncate(backup / "foundation.dump", (backup / "foundation.dump").stat().st_size - 200)
    before = {each.name: each.stat().st_ino for each in data.iterdir()}
    assert "pg_restore failed on the foundation" in refusal("restore", backup, "--data-dir", data, "--replace")
    (backup / "foundation.dump").unlink()
    assert "not a whole backup" in refusal("restore", backup, "--data-dir", data, "--replace")
    assert {each.name: each.stat().st_ino for each in data.iterdir()} == before
    assert servers_in(data) == []


def test_a_backup_that_cannot_be_made_leaves_nothing(saved, data, home):
    assert "already exists" in refusal("backup", saved.backup, "--data-dir", data)
    assert "no databases" in refusal("backup", home / "backup", "--data-dir", home / "typo")
    urls = {"DATABASE_URL": "postgres://127.0.0.1:1/b", "FOUNDATION_URL": "postgres://127.0.0.1:1/b"}
    assert "pg_dump" in refusal("backup", home / "backup", exit=2, **urls)
    shutil.rmtree(data / "ledger")
    assert "has lost its ledger" in refusal("backup", home / "backup", "--data-dir", data)
    assert list(home.iterdir()) == [data]
