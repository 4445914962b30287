"""Witnesses, the holds on stores that have lost one, and what repair could not mend."""

from collections.abc import Collection, Iterable
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, Table, bindparam, delete, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from syncledger.db.database import Transaction
from syncledger.db.rows import ONE, Query, as_array, constant, given, keys_of, lookup, matching
from syncledger.db.schema import Id
from syncledger.db.writes import Delete, Insert, Writes, write
from syncledger.domain.access import SYSTEM
from syncledger.domain.events import event
from syncledger.domain.limits import PAGE_ITEMS
from syncledger.domain.problems import RepairTakenOver
from syncledger.domain.values import new_id
from syncledger.domain.witnesses import LEDGER, Expectation, Marking, Witness
from syncledger.ledger import events
from syncledger.ledger.comparisons import INCARNATION
from syncledger.ledger.tables import comparisons, holds, losses, sync_records, witnesses

_ADD_WITNESSES, _DROP_WITNESSES = Insert(witnesses, existing="replace"), Delete(witnesses, contested=True)
_SAVE_LOSSES = Insert(losses, existing="replace")


class _Loss(Struct, frozen=True):
    project: str
    id: str
    accepted: bool


def _expectations() -> Select[Any]:
    asked = given("projects", holds.c.project)

    def own(table: Table, value: Any) -> Select[Any]:
        return select(value).where(table.c.project == asked.c.project).correlate(asked)

    compared = own(comparisons, comparisons.c.authority).where(comparisons.c.incarnation == INCARNATION)
    return select(
        asked.c.project,
        as_array(own(witnesses, witnesses)).label("witnesses"),
        func.array(own(holds, holds.c.store).scalar_subquery()).label("behind"),
        func.array(compared.scalar_subquery()).label("compared"),
    )


EXPECTATIONS = _expectations()
_EXPECTATIONS = Query(EXPECTATIONS, Expectation)
_STILL_EXPECTED = Query(lookup(witnesses, "keys"), Witness)
_PLACE = witnesses.c.project, witnesses.c.replay_id
_FOLLOWING = Query(
    select(witnesses)
    .where(matching(witnesses, "authority"), witnesses.c.project >= bindparam("project"))
    .where(tuple_(*_PLACE) > tuple_(bindparam("project"), bindparam("replay_id", type_=Id)))
    .order_by(*_PLACE)
    .limit(PAGE_ITEMS),
    Witness,
)


def is_held() -> ColumnElement[bool]:
    """For a row of `sync_records`. Executor mode waits for every store."""
    own = (holds.c.store == sync_records.c.authority) | (holds.c.store == constant(LEDGER))
    found = select(ONE).where(
        holds.c.project == sync_records.c.project, own | (sync_records.c.chore == constant("execute"))
    )
    return found.limit(ONE).correlate(sync_records).scalar_subquery().is_not(None)


def replacing(old: Iterable[Witness], new: Collection[Witness]) -> Writes:
    added = {each.replay_id for each in new}
    return {_ADD_WITNESSES: list(new), _DROP_WITNESSES: [each for each in set(old) if each.replay_id not in added]}


async def add_mark(tx: Transaction, marking: Marking) -> None:
    """It replaces only marks, as a comparison starts from the receipts' times."""
    await write(tx, replacing((each for each in marking.witnesses if not each.applied_at), [marking.mark]))


async def expectations(tx: Transaction, projects: Iterable[str]) -> dict[str, Expectation]:
    return {each.project: each for each in await _EXPECTATIONS.all(tx, projects=keys_of((id,) for id in projects))}


async def witnesses_after(tx: Transaction, authority: str, last: Witness | None) -> list[Witness]:
    project, replay_id = (last.project, last.replay_id) if last else ("", new_id())
    return await _FOLLOWING.all(tx, authority=authority, project=project, replay_id=replay_id)


async def place_for(tx: Transaction, missing: Collection[Witness]) -> None:
    """A witness that a repair has dropped since it was read is no evidence."""
    kept = await _STILL_EXPECTED.all(
        tx, keys=keys_of((each.project, each.authority, each.replay_id) for each in missing)
    )
    for project, store in sorted({(each.project, each.authority) for each in kept if each in missing}):
        await place(tx, project, store)


async def place(tx: Transaction, project: str, store: str) -> None:
    new = insert(holds).values(project=project, store=store, surveyed=store == LEDGER)
    if await tx.scalar(new.on_conflict_do_nothing().returning(holds.c.store)):
        await events.add(tx, event(project, "store.behind", SYSTEM, store=store))


async def tokens(tx: Transaction, project: str) -> dict[str, str | None]:
    """For each store that is held."""
    return dict(
        (await tx.execute(select(holds.c.store, holds.c.token).filter_by(project=project).with_for_update())).all()
    )


async def take_over(tx: Transaction, project: str, token: str) -> dict[str, str | None]:
    """Returns the tokens that it replaces."""
    before = await tokens(tx, project)
    await tx.execute(update(holds).filter_by(project=project).where(holds.c.store.in_(before)).values(token=token))
    return before


async def require_token(tx: Transaction, project: str, store: str, token: str) -> None:
    if (await tokens(tx, project)).get(store) != token:
        raise RepairTakenOver


async def lift(tx: Transaction, project: str, store: str, by: str) -> None:
    await tx.execute(delete(holds).filter_by(project=project, store=store))
    await events.add(tx, event(project, "store.repaired", by, store=store))


async def unsurveyed(tx: Transaction, store: str) -> list[str]:
    return list(await tx.scalars(select(holds.c.project).filter_by(store=store, surveyed=False)))


async def note_surveyed(tx: Transaction, project: str, store: str) -> None:
    await tx.execute(update(holds).filter_by(project=project, store=store).values(surveyed=True))


async def losses_of(tx: Transaction, project: str) -> dict[str, bool]:
    """By id, whether each is accepted."""
    return dict((await tx.execute(select(losses.c.id, losses.c.accepted).filter_by(project=project))).all())


async def save_losses(tx: Transaction, project: str, ids: Collection[str], accepted: bool) -> None:
    """In place of those that were not accepted."""
    await tx.execute(delete(losses).filter_by(project=project, accepted=False))
    await write(tx, {_SAVE_LOSSES: [_Loss(project, id, accepted) for id in ids]})
