"""A lease also holds the ids that its decision will create, which have no row to lock."""

from collections.abc import Collection

from sqlalchemy import delete, exists, func, select

from syncledger.authorities.foundation.tables import reservations
from syncledger.db.database import Transaction
from syncledger.db.writes import Delete, Insert
from syncledger.domain.problems import MemoryLeased

ADD, REMOVE = Insert(reservations, existing="keep"), Delete(reservations)
_LOCK_CLASS = 0x73796E63


async def keep_filings_out(tx: Transaction, projects: Collection[str]) -> None:
    """Before a lease reads the memories, so that it sees every candidate that was filed without seeing the lease."""
    for project in sorted(projects):
        await tx.execute(select(func.pg_advisory_xact_lock(_LOCK_CLASS, func.hashtext(project))))


async def require_free(tx: Transaction, project: str, memory_id: str) -> None:
    await tx.execute(select(func.pg_advisory_xact_lock_shared(_LOCK_CLASS, func.hashtext(project))))
    if await tx.scalar(
        select(exists().where(reservations.c.project == project, reservations.c.memory_id == memory_id))
    ):
        raise MemoryLeased


async def remove_all(tx: Transaction, project: str, replay_id: str) -> None:
    await tx.execute(delete(reservations).filter_by(project=project, replay_id=replay_id))
