"""Runs a store's own Alembic history."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from alembic import command, context
from alembic.config import Config
from sqlalchemy import MetaData, NullPool, create_engine, func, select, text
from sqlalchemy.schema import CreateSchema

from syncledger.db.hosts import split_hosts

_PACKAGE = Path(__file__).parent.parent
# Inside the package in a wheel, beside app/ in a checkout.
_SCRIPTS = next(path for path in (_PACKAGE / "migrations", _PACKAGE.parent.parent / "migrations") if path.is_dir())


class UnfitDatabase(Exception):
    pass


@contextmanager
def alembic_config(metadata: MetaData, url: str) -> Iterator[Config]:
    """Everything done with it is one transaction, and one process at a time does it."""
    wanted = "read-write" if len(split_hosts(url)) > 1 else None
    engine = create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(url, connect_timeout=10, client_encoding="utf8", target_session_attrs=wanted),
        poolclass=NullPool,
    )
    with engine.begin() as connection:
        if connection.scalar(text("SHOW server_encoding")) != "UTF8":
            raise UnfitDatabase("its encoding must be UTF8")
        if (connection.dialect.server_version_info or ()) < (15,):
            raise UnfitDatabase("it must be PostgreSQL 15 or later")
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext("syncledger migrate"))))
        if not connection.dialect.has_schema(connection, str(metadata.schema)):
            connection.execute(CreateSchema(str(metadata.schema)))
        # A user named like one of our schemas would make that schema the default, which confuses reflection.
        connection.execute(text("SET LOCAL search_path = public"))
        connection.dialect.default_schema_name = "public"
        config = Config(attributes={"connection": connection, "metadata": metadata})
        config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
        config.set_main_option("path_separator", "newline")
        config.set_main_option("version_locations", str(_SCRIPTS / str(metadata.schema)).replace("%", "%%"))
        yield config


def upgrade(metadata: MetaData, url: str) -> None:
    with alembic_config(metadata, url) as config:
        command.upgrade(config, "head")


def run_environment() -> None:
    metadata = context.config.attributes["metadata"]
    context.configure(
        connection=context.config.attributes["connection"],
        target_metadata=metadata,
        version_table_schema=metadata.schema,
        include_schemas=True,
        include_name=lambda name, kind, _: kind != "schema" or name == metadata.schema,
    )
    context.run_migrations()
