"""Keeps a retry from sending a decision to a restored store ahead of the earlier ones that it has lost.

The store would refuse it as stale, which is final, before anyone had the chance to repair.
"""

from collections import defaultdict
from collections.abc import Iterable

from syncledger.db.database import Database
from syncledger.ledger import search
from syncledger.workflow.batcher import in_batches
from syncledger.workflow.link import Link

Resource = tuple[str, str]  # project, ordering key


async def awaiting_repair(ledger: Database, link: Link, resources: Iterable[Resource]) -> set[Resource]:
    """Those whose last applied decision the store has no receipt for."""
    lost: set[Resource] = set()
    for batch in in_batches(set(resources), lambda _: 0):
        async with ledger.read() as tx:
            applied = await search.last_applied(tx, link.authority.name, batch)
        by_project = defaultdict(list)
        for each in applied:
            by_project[each.project].append(each)
        for project, expected in by_project.items():
            holdings = await link.authority.inspect(project, [each.receipt.replay_id for each in expected])
            held = {holding.replay_id for holding in holdings if holding.receipt}
            lost.update((project, each.key) for each in expected if each.receipt.replay_id not in held)
    return lost
