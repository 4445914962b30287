"""Whether a commit would outlast a crash or a failover, whatever the server's defaults are."""

from typing import Any, NamedTuple

import psycopg

# Travels with BEGIN, so it costs no round trip, and holds for the very server that a pooler gives the transaction.
PRECAUTIONS = """SELECT
  pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool,
  current_setting('fsync')::bool,
  current_setting('synchronous_standby_names') <> '' AND current_setting('max_wal_senders') <> '0',
  set_config('synchronous_commit',
    CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true),
  set_config('client_min_messages', 'warning', true)"""

# A role without pg_read_all_stats sees a standby but not its sync_state, and sees only what its own sessions wait for.
_STANDBY_IS_GONE = """SELECT
  NOT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state IS DISTINCT FROM 'async')
  OR EXISTS (
    SELECT FROM pg_stat_activity
    WHERE wait_event = 'SyncRep' AND query_start < statement_timestamp() - make_interval(secs => %s)
      AND usename = session_user AND application_name = current_setting('application_name'))"""


class Server(NamedTuple):
    read_only: bool
    flushes: bool
    waits_for_standby: bool


class NotReplicated(psycopg.OperationalError):
    """The primary has the commit, and its standby may not."""


async def server_in(answers: psycopg.AsyncCursor[Any]) -> Server:
    """From the answers to a message that held `PRECAUTIONS`."""
    while answers.rowcount < 1 and answers.nextset():
        pass
    [(read_only, flushes, waits_for_standby, *_)] = await answers.fetchall()
    return Server(read_only, flushes, waits_for_standby)


async def standby_is_gone(driver: psycopg.AsyncConnection[Any], patience: float) -> bool:
    """None is connected, or one of our commits has waited for it longer than `patience`."""
    return await (await driver.execute(_STANDBY_IS_GONE, [patience])).fetchone() == (True,)


async def commit(driver: psycopg.AsyncConnection[Any]) -> None:
    """If its wait for the standby is cancelled, PostgreSQL only warns, and reports success."""
    warnings = []

    def hear(notice: psycopg.errors.Diagnostic) -> None:
        if notice.source_file == "syncrep.c":  # it has no SQLSTATE of its own, and its words are translated
            warnings.append(str(notice.message_primary))

    driver.add_notice_handler(hear)
    try:
        await driver.commit()
    finally:
        driver.remove_notice_handler(hear)
    if warnings:
        raise NotReplicated(*warnings)
