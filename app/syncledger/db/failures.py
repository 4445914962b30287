"""Why a transaction failed, in our own words, and whether it may have committed all the same."""

import re
from collections.abc import Awaitable, Callable, Sequence
from enum import Enum

import psycopg

from syncledger.db.durability import NotReplicated
from syncledger.domain.problems import StoreBehind


class Cause(Enum):
    UNREACHABLE = "The store could not be reached, or the connection was lost."
    DEADLINE = "The store did not answer in time."
    UNABLE = "The store cannot take writes right now."
    NOT_DURABLE = "The store would lose commits in a crash, so nothing is written to it. Set fsync = on in PostgreSQL."
    NO_STANDBY = "The store's synchronous standby does not confirm commits."
    NO_DATABASE = "The store's database does not exist. Create it, or correct its name in the URL."
    CREDENTIALS = "The store refused our credentials or privileges."
    SCHEMA = (
        "The store's schema is missing or of another version. If it is newer, upgrade syncledger. "
        "Otherwise run 'syncledger migrate', or 'syncledger foundation migrate' for Foundation's service."
    )
    NOT_OURS = (
        "The store is paired with another ledger. Mend its address, or take it over with 'syncledger stores pair'."
    )
    CONTENTION = "The store gave way to a concurrent transaction."
    STATEMENT = "The store refused a statement. The service's log has its words."
    ERROR = "The store answered with an error or a redirect. The service's log has the status."
    UNREADABLE = "The store's answer does not follow the protocol. The service's log says how."

    @property
    def is_outage(self) -> bool:
        return self not in (Cause.CONTENTION, Cause.STATEMENT)

    @property
    def spares_reads(self) -> bool:
        return self in (Cause.UNABLE, Cause.NOT_DURABLE, Cause.NO_STANDBY)


# By SQLSTATE, or else by its class.
_CAUSES = {
    "08": Cause.UNREACHABLE,
    "23505": Cause.CONTENTION,
    "25": Cause.UNABLE,
    "25P02": Cause.STATEMENT,
    "28": Cause.CREDENTIALS,
    "3D": Cause.NO_DATABASE,
    "3F": Cause.SCHEMA,
    "40": Cause.CONTENTION,
    "42501": Cause.CREDENTIALS,
    "42703": Cause.SCHEMA,
    "42P01": Cause.SCHEMA,
    "53": Cause.UNABLE,
    "55P03": Cause.CONTENTION,
    "57": Cause.UNREACHABLE,
    "57014": Cause.DEADLINE,
    "58": Cause.UNABLE,
}
# libpq reports a refused login with no SQLSTATE.
_REFUSED_LOGIN = ("authentication failed", "no password supplied", "pg_hba.conf", "not permitted to log in")
_NO_DATABASE = re.compile('database ".*" does not exist|no such database')  # the second is PgBouncer's


def cause_of(error: BaseException) -> Cause:
    if isinstance(error, TimeoutError):
        return Cause.DEADLINE
    if isinstance(error, NotReplicated):
        return Cause.NO_STANDBY
    if sqlstate := getattr(error, "sqlstate", None):
        return _CAUSES.get(sqlstate) or _CAUSES.get(sqlstate[:2], Cause.STATEMENT)
    if isinstance(error, psycopg.DataError | psycopg.ProgrammingError):  # a value that the driver would not send
        return Cause.STATEMENT
    if _NO_DATABASE.search(str(error)):
        return Cause.NO_DATABASE
    return Cause.CREDENTIALS if any(words in str(error) for words in _REFUSED_LOGIN) else Cause.UNREACHABLE


class StoreFailure(Exception):
    def __init__(self, store: str, cause: Cause, commit_sent: bool = False) -> None:
        super().__init__(f"{store}: {cause.value}")
        self.store = store
        self.cause = cause
        self.commit_sent = commit_sent

    @property
    def outage(self) -> bool:
        return self.commit_sent or self.cause.is_outage


class TooMuchTogether(Exception):
    """Makes `isolating` try fewer items at a time."""


async def isolating[Item, Result](
    transaction: Callable[[Sequence[Item]], Awaitable[Sequence[Result]]],
    items: Sequence[Item],
    mixed: bool = False,
    tries: int = 3,
) -> list[Result | Exception]:
    """Runs the items together. If one of them spoils the transaction, only that one gets the error.

    Looking for it takes time, so items of `mixed` projects are given back, to be run apart.
    """
    try:
        return list(await transaction(items))
    except Exception as error:
        failure = error if isinstance(error, StoreFailure) else None
        if failure and failure.outage:
            return [error] * len(items)
        if mixed:
            raise TooMuchTogether from None
        if failure and failure.cause is Cause.CONTENTION and tries > 1:
            return await isolating(transaction, items, tries=tries - 1)
        if len(items) == 1 or isinstance(error, StoreBehind):
            return [error] * len(items)
    halves = items[: len(items) // 2], items[len(items) // 2 :]
    return [result for half in halves for result in await isolating(transaction, half, tries=tries)]
