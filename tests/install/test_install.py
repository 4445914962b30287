"""Installed outside the checkout, it runs. `make test-install` runs this; it downloads the dependencies."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from syncledger.embedded.cluster import free_port
from tests.support.project import Project
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("python", ["python3.11", "python3.13"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_demo_serve_and_migrate(program, http, tmp_path, python, source):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("SYNCLEDGER_", "PYTHONPATH"))
    }

    def run(*command, **settings):
        done = subprocess.run(command, cwd=tmp_path, env=environment | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else program("git") and f"git+{ROOT.as_uri()}"
    run(program(python), "-m", "venv", "env")
    run("env/bin/pip", "install", "--constraint", ROOT / "constraints.txt", package)
    assert "200 applied" in run("env/bin/syncledger", "demo")

    with tempfile.TemporaryDirectory(prefix="syncledger-test-") as name:
        folder, port = Path(name), free_port()
        url = f"http://127.0.0.1:{port}"
        server = subprocess.Popen(
            ["env/bin/syncledger", "serve", f"--port={port}", f"--data-dir={folder}"], cwd=tmp_path, env=environment
        )
        try:

            def ready():
                with suppress(httpx.TransportError):
                    return http.get(f"{url}/readyz").is_success

            eventually(ready, within=90)
            project = Project(SimpleNamespace(url=url, admin_key=(folder / "admin.key").read_text().strip()), http)
            assert project.approve(project.proposal())["status"] == "applied"
            assert "<form" in http.get(f"{url}/console", follow_redirects=True).text

            password = (folder / "database.password").read_text().strip()
            ports = (
                (folder / store / "postmaster.pid").read_text().split("\n")[3] for store in ("ledger", "foundation")
            )
            ledger, foundation = (f"postgresql://syncledger:{password}@127.0.0.1:{each}/postgres" for each in ports)
            run("env/bin/syncledger", "migrate", SYNCLEDGER_DATABASE_URL=ledger, SYNCLEDGER_FOUNDATION_URL=foundation)
        finally:
            server.terminate()
            server.wait()
