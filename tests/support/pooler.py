"""PgBouncer in transaction mode."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from syncledger.embedded.account import hand_over, server_account
from syncledger.embedded.cluster import free_port
from tests.support.standby import query
from tests.support.waiting import eventually


@contextmanager
def pooler(program, url):
    """Gives the URL that leads to the same database through it."""
    server, port = urlsplit(url), free_port()
    with tempfile.TemporaryDirectory(prefix="syncledger-test-") as name:
        hand_over(folder := Path(name))
        (folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
        (folder / "ini").write_text(
            f"[databases]\n{server.path[1:]} = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = transaction\n"
            f"default_pool_size = 6\nmax_client_conn = 300\nauth_type = scram-sha-256\nauth_file = {folder}/users\n"
        )
        pooled = url.replace(f":{server.port}/", f":{port}/")
        with subprocess.Popen([program, "--quiet", folder / "ini"], cwd="/", **server_account()) as process:
            try:
                eventually(lambda: query(pooled, "SELECT 1"))
                yield pooled
            finally:
                process.kill()
