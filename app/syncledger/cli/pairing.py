"""`stores pair`."""

import asyncio

import typer

from syncledger.cli.errors import CommandFailed, Exit
from syncledger.cli.starting import read
from syncledger.db.failures import StoreFailure
from syncledger.settings import PREFIX, Settings
from syncledger.workflow.service import Service


def pair(store: str) -> None:
    settings = read(Settings)
    if not settings.store_urls:
        raise CommandFailed(f"set {PREFIX}DATABASE_URL and {PREFIX}FOUNDATION_URL, as for `serve`.", Exit.USAGE)
    asyncio.run(_take_over(Service(settings), store))
    typer.echo(f"{store} now serves this ledger, and refuses every other.")


async def _take_over(service: Service, store: str) -> None:
    try:
        if store not in service.links:
            raise CommandFailed(
                f"no setting names the store {store}. These do: {', '.join(service.links)}.", Exit.USAGE
            )
        await service.links[store].authority.pair(await service.ledger_id.get(), take_over=True)
    except StoreFailure as failure:
        raise CommandFailed(failure) from None
    finally:
        await service.close()
