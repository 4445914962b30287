"""The kit's tables as release 0.1.0 made them."""

import asyncio
import json
import secrets

from sqlalchemy import create_engine, text

from syncledger.authorities.remote.conformance import Samples, delivery_of
from syncledger.db.database import deadline_in
from syncledger.domain.values import now
from syncledger.kit import Authority

FIRST_TABLES = """
CREATE SCHEMA {schema};
CREATE TABLE {schema}.alembic_version (version_num text PRIMARY KEY);
INSERT INTO {schema}.alembic_version VALUES ('0001');
CREATE TABLE {schema}.receipts (
    project text COLLATE "C", replay_id uuid, fence integer NOT NULL, receipt json, PRIMARY KEY (project, replay_id)
)"""


async def never_again(connection, change, decision):
    raise AssertionError("It was applied before the upgrade.")


def test_create_tables_upgrades_them_and_keeps_every_receipt(stack):
    name, url = f"k{secrets.token_hex(4)}", stack.store_urls["ledger"]
    authority, schema = Authority(name, never_again, database_url=url, token="t" * 32), f"syncledger_{name}"
    delivery, at = delivery_of(name, Samples(b"{}", None, "p", "default"), b"{}"), now()
    receipt = {
        "id": "first",
        "replay_id": delivery.replay_id,
        "decision_fingerprint": delivery.decision_fingerprint,
        "attempt": 1,
        "outcome": "applied",
        "persisted": True,
        "deduplicated": False,
        "reason": None,
        "result": {"text": "\0", "applied_at": "not this one"},
        "applied_at": at.isoformat(),
    }
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        connection.exec_driver_sql(FIRST_TABLES.format(schema=schema))
        row = {"id": delivery.replay_id, "receipt": json.dumps(receipt, separators=(",", ":"))}
        connection.execute(text(f"INSERT INTO {schema}.receipts VALUES ('p', :id, 0, :receipt)"), row)
        authority.create_tables(connection)
        authority.create_tables(connection)
    engine.dispose()

    async def use():
        try:
            assert await authority.health() is None
            (outcome,) = await authority.apply([delivery], deadline_in(30))
            return outcome.receipt, (await authority.holdings("p", None, since=at)).items
        finally:
            await authority.database.close()

    kept, recent = asyncio.run(use())
    assert (kept.id, kept.deduplicated, kept.result) == ("first", True, receipt["result"])
    assert [each.replay_id for each in recent] == [delivery.replay_id]
