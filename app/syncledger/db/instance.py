"""Tells one database from another that has taken its address."""

from sqlalchemy import text

from syncledger.db.database import Transaction
from syncledger.domain.values import derived_id

_IDENTIFIERS = text(
    "SELECT system_identifier::text, oid::text FROM pg_control_system(), pg_database WHERE datname = current_database()"
)


async def instance_of(tx: Transaction) -> str:
    """A restart, a standby and a physical backup keep it. A dump that is loaded elsewhere does not."""
    return derived_id("instance", *(await tx.execute(_IDENTIFIERS)).one())
