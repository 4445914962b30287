"""API keys. Only a digest of each is stored."""

from collections.abc import Sequence

from sqlalchemy import ARRAY, Text, any_, bindparam, select

from syncledger.db.database import Transaction
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import Query, matching
from syncledger.db.writes import Insert, write
from syncledger.domain.access import ApiKey
from syncledger.domain.events import Event
from syncledger.ledger.events import ADD_EVENTS
from syncledger.ledger.tables import api_keys

_BY_DIGEST = Query(select(api_keys).where(api_keys.c.digest == any_(bindparam("digests", type_=ARRAY(Text)))), ApiKey)
_LOCK = Query(select(api_keys).where(matching(api_keys, "project", "id")).with_for_update(), ApiKey)
_LISTING = Listing(lambda _: select(api_keys).where(matching(api_keys, "project")), "id", ApiKey)
_SAVE = Insert(api_keys, existing="replace")


async def by_digest(tx: Transaction, digests: Sequence[str]) -> dict[str, ApiKey]:
    return {key.digest: key for key in await _BY_DIGEST.all(tx, digests=digests)}


async def lock(tx: Transaction, project: str, id: str) -> ApiKey | None:
    return await _LOCK.first(tx, project=project, id=id)


async def page(tx: Transaction, project: str, paging: Paging) -> Page[ApiKey]:
    return await _LISTING.page(tx, paging, project=project)


async def save(tx: Transaction, key: ApiKey, event: Event) -> None:
    await write(tx, {_SAVE: [key], ADD_EVENTS: [event]})
