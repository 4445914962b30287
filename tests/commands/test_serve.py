"""`serve`, `migrate` and `demo`, as a user runs them."""

import os
import socket
import stat
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from syncledger.embedded.cluster import free_port
from syncledger.embedded.server import Server
from syncledger.settings import libpq_url
from tests.commands.bare import refusal, servers_in, syncledger
from tests.support.project import Project, node
from tests.support.waiting import eventually


def is_free(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.fixture
def folder():
    # Not under pytest's own folder, which root's servers could not enter.
    with tempfile.TemporaryDirectory(prefix="syncledger-test-") as name:
        yield Path(name)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_embedded_data_survives_a_restart_and_a_kill(folder, tmp_path, http, workers):
    server = Server({}, tmp_path / "log", "--data-dir", str(folder), "--workers", workers)
    server.start()
    try:
        key = (folder / "admin.key").read_text().strip()
        assert str(folder / "admin.key") in server.log.read_text()
        assert key not in server.log.read_text()
        assert {stat.S_IMODE((folder / name).stat().st_mode) for name in ("admin.key", "database.password")} == {0o600}
        project = Project(SimpleNamespace(url=server.url, admin_key=key), http)
        project.approve(project.proposal())
        assert "Another syncledger" in refusal("serve", "--data-dir", folder, "--port", free_port())

        server.process.kill()
        server.process.wait()
        eventually(lambda: is_free(server.port) and not servers_in(folder))
        server.start()
        project.apply(node("after the kill"))
        server.stop()
        assert servers_in(folder) == []

        server.start()
        assert (project.get("/graphs/default")["node_count"], len(project.ids("/memories"))) == (2, 1)
    finally:
        server.stop()


def test_a_folder_that_is_not_ours_is_left_as_it_is(folder):
    (folder / "theirs").mkdir(mode=0o500)
    assert "--data-dir" in refusal("serve", "--data-dir", folder / "theirs" / "data", "--port", free_port())
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, folder / "theirs")] == [0o700, 0o500]
    assert list((folder / "theirs").iterdir()) == []


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"DATABASE_URL": "postgres://a/b"}, "SYNCLEDGER_FOUNDATION_URL"),
        ({"FOUNDATION_URL": "postgres://a/b"}, "SYNCLEDGER_DATABASE_URL"),
        ({"DATABASE_URL": "mysql://u:hunter2@a/b", "FOUNDATION_URL": "postgres://a/b"}, "SYNCLEDGER_DATABASE_URL"),
        (
            {"DATABASE_URL": "postgres://a/b", "FOUNDATION_URL": "postgres://u:hunter2%@a/b"},
            "SYNCLEDGER_FOUNDATION_URL",
        ),
        *(
            ({"DATABASE_URL": f"postgres://{rest}", "FOUNDATION_URL": "postgres://a/b"}, "percent-encode")
            for rest in ("127.0.0.1:hunter2/x@127.0.0.1/b", "u:x@%2Fhunter2@127.0.0.1/b")
        ),
        ({"ADMIN_KEY": "hunter2"}, "SYNCLEDGER_ADMIN_KEY"),
        ({"TRACES": "true"}, "OTEL_EXPORTER_OTLP_ENDPOINT"),
        ({"CLAIM_SECONDS": "14"}, "three times"),
        ({"AUTHORITY_TIMEOUT": "soon"}, "SYNCLEDGER_AUTHORITY_TIMEOUT"),
    ],
)
def test_bad_settings_are_named_and_not_shown(settings, named):
    message = refusal("serve", exit=2, **settings)
    assert named in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    "rest",
    [
        "u:Front/Back@a/b",
        "u:Front@Back@a/b",
        "u:1234/Back@a/b",
        "u:1234/Back?application_name=x@a/b",
        "u:Front#@Back@a/b",
        "u:Front%ffBack@a/b",
        "u:1234,Front/Back@a:1,c:2/b",
        "u:Front@a,u:Back@c/b",
        "a:1?password=Front@Back",
        "u:Front/b",
    ],
)
def test_a_url_whose_password_could_be_misread_is_refused(rest):
    advice = r"percent-encode special characters, and each @ but the one before the host \(%40\)"
    with pytest.raises(ValueError, match=f"^cannot be read safely; {advice}$"):
        libpq_url(f"postgresql://{rest}")


@pytest.mark.parametrize(
    "rest", ["u:F%2F%40%3F%25#:B@a/b", "u:p@a:1,[::1]:2,c/b?connect_timeout=2", "/b?host=/run/postgresql&user=u%40a"]
)
def test_other_urls_are_kept(rest):
    assert libpq_url(f"postgres://{rest}") == f"postgresql://{rest}"


def test_an_empty_folder_of_another_user_keeps_its_permissions(folder):
    theirs = Path("/var/empty")
    if os.geteuid() == 0:
        folder.chmod(0o711)
        (theirs := folder / "theirs").mkdir(mode=0o700)
        os.chown(theirs, 1, 1)
    mode = theirs.exists() and theirs.stat().st_mode
    assert "--data-dir" in refusal("serve", "--data-dir", theirs, "--port", free_port())
    assert (theirs.exists() and theirs.stat().st_mode) == mode


def test_a_port_in_use_is_named(stack):
    assert "--port" in refusal("serve", "--port", stack.service.handle.port)


def test_external_databases_are_migrated_first(stack):
    name = f"fresh{free_port()}"
    with psycopg.connect(stack.store_urls["ledger"], autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    url = stack.store_urls["ledger"].replace("/postgres?", f"/{name}?")
    urls = {
        "DATABASE_URL": url.replace("postgresql:", "postgres:"),
        "FOUNDATION_URL": url.replace("postgresql:", "postgresql+psycopg:"),
    }

    assert "syncledger migrate" in refusal("serve", "--port", free_port(), **urls)
    foundation = "foundation", "serve", "--port", free_port()
    assert "syncledger foundation migrate" in refusal(*foundation, FOUNDATION_URL=url, FOUNDATION_TOKEN="t" * 32)
    assert [syncledger("migrate", **urls).returncode for _ in range(2)] == [0, 0]
    with psycopg.connect(url) as connection:
        connection.execute("UPDATE ledger.alembic_version SET version_num = '9999'")
    assert "newer" in refusal("migrate", **urls)
    assert "upgrade syncledger" in refusal("serve", "--port", free_port(), **urls)
    assert "upgrade syncledger" in refusal("executor", **urls)


def test_foundations_service_logs_a_wrong_password_unasked(stack):
    logged = len(stack.logs())
    service = stack.serve_foundation("t" * 32, FOUNDATION_URL=stack.store_urls["foundation"].replace("@", "x@"))
    eventually(lambda: "foundation: The store refused our credentials" in stack.logs()[logged:])
    stack.remove_replica(service)


def test_the_demo_tells_the_story():
    done = syncledger("demo")
    assert done.returncode == 0, done.stderr
    told = [
        "202 applied_with_foundation_pending",
        "200 applied",
        "deduplicated",
        "graph      1 transition",
        "foundation 1 transition",
    ]
    places = [done.stdout.index(each) for each in told]
    assert places == sorted(places)
