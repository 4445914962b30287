"""A streaming standby of a running cluster, which can be made synchronous, left behind and promoted."""

import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from syncledger.embedded.account import hand_over, server_account
from syncledger.embedded.cluster import Cluster
from tests.support.waiting import eventually


def query(url, statement):
    """None if the server does not answer."""
    with suppress(psycopg.OperationalError), psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def configure(url, name, value):
    """Changes a server's default, and waits until new sessions have it."""
    query(url, psycopg.sql.SQL("ALTER SYSTEM SET {} = {}").format(psycopg.sql.Identifier(name), value))
    query(url, "SELECT pg_reload_conf()")
    eventually(lambda: query(url, f"SHOW {name}") == [(value,)])


def with_host(url, cluster):
    """The URL, with the cluster as its last host."""
    address = urlsplit(url)
    return address._replace(netloc=f"{address.netloc},127.0.0.1:{cluster.port}").geturl()


class Standby(Cluster):
    """Runs inside `with`, in a folder beside the primary's."""

    def __init__(self, primary, synchronous=False):
        folder = Path(tempfile.mkdtemp(prefix="standby-", dir=primary.folder.parent))
        super().__init__(folder, primary.programs, urlsplit(primary.url).password)
        self.primary = primary
        hand_over(folder)
        copy = [self.programs / "pg_basebackup", "--dbname", primary.url, "--pgdata", folder]
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        subprocess.run(copy + options, check=True, cwd="/", **server_account())
        self._synchronous = synchronous

    def __enter__(self):
        self.start()
        if self._synchronous:
            configure(self.primary.url, "synchronous_standby_names", "*")
            eventually(lambda: query(self.primary.url, "SELECT sync_state FROM pg_stat_replication") == [("sync",)])
        return self

    def __exit__(self, *_):
        self.stop()

    def catch_up(self):
        """Waits until it has all that the primary has committed so far."""
        [(position,)] = query(self.primary.url, "SELECT pg_current_wal_flush_lsn()")
        eventually(lambda: query(self.url, f"SELECT pg_last_wal_replay_lsn() >= '{position}'") == [(True,)])

    def fall_behind(self):
        """It has what the primary has committed so far, and gets nothing more."""
        self.catch_up()
        configure(self.url, "primary_conninfo", "")
        eventually(lambda: query(self.url, "SELECT count(*) FROM pg_stat_wal_receiver") == [(0,)])

    def promote(self):
        assert query(self.url, "SELECT pg_promote()") == [(True,)]
