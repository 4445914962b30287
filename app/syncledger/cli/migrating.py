"""`migrate`, for the service and for Foundation alone."""

from collections.abc import Mapping

import typer
from sqlalchemy.exc import DBAPIError
lazy from alembic.util import CommandError

from syncledger.cli.errors import CommandFailed, Exit
from syncledger.cli.starting import read
from syncledger.domain.projects import FOUNDATION
from syncledger.settings import PREFIX, FoundationDatabase, Settings
from syncledger.workflow.service import SCHEMAS
lazy from syncledger.db.migrations import UnfitDatabase, upgrade


def migrate() -> None:
    urls = read(Settings).store_urls
    if not urls:
        raise CommandFailed(
            f"set {PREFIX}DATABASE_URL and {PREFIX}FOUNDATION_URL. `serve` migrates embedded ones itself.", Exit.USAGE
        )
    upgrade_all(urls)
    typer.echo(f"Up to date: {', '.join(urls)}")


def migrate_foundation() -> None:
    upgrade_all({FOUNDATION: read(FoundationDatabase).foundation_url.get_secret_value()})
    typer.echo(f"Up to date: {FOUNDATION}")


def upgrade_all(urls: Mapping[str, str]) -> None:
    # Only here, since Alembic would add 8 MB to every worker.
    for name, url in urls.items():
        try:
            upgrade(SCHEMAS[name], url)
        except (DBAPIError, UnfitDatabase) as error:
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            raise CommandFailed(f"cannot migrate the {name} database: {cause}") from None
        except CommandError:
            raise CommandFailed(f"the {name} database was written by a newer syncledger. Upgrade this one.") from None
