"""The payloads of proposals and decisions, by fingerprint."""

from collections.abc import Iterable

from msgspec import Raw, Struct

from syncledger.db.database import Transaction
from syncledger.db.rows import Query, keys_of, lookup
from syncledger.db.writes import Insert
from syncledger.ledger.tables import changes

Bodies = dict[tuple[str, str], Raw]  # by project and fingerprint


class StoredChange(Struct, frozen=True):
    project: str
    fingerprint: str
    body: Raw


ADD_CHANGES = Insert(changes, existing="keep")
WANTED = lookup(changes, "change_keys")
_FIND = Query(WANTED, StoredChange)


def as_bodies(stored: Iterable[StoredChange]) -> Bodies:
    return {(change.project, change.fingerprint): change.body for change in stored}


async def bodies(tx: Transaction, keys: Iterable[tuple[str, str]]) -> Bodies:
    keys = set(keys)
    return as_bodies(await _FIND.all(tx, change_keys=keys_of(keys))) if keys else {}
