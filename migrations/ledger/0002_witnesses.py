"""Notice a store that went back"""

import sqlalchemy as sa
from alembic import op

from syncledger.db.upgrades import APPLIED_AT

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "pairing",
        sa.Column("only", sa.Boolean(), primary_key=True),
        sa.Column("ledger", sa.Uuid(), nullable=False),
        sa.CheckConstraint('"only"', name="one_ledger"),
        schema="ledger",
    )
    op.create_table(
        "witnesses",
        *_names("project", "authority"),
        sa.Column("replay_id", sa.Uuid(), primary_key=True),
        sa.Column("applied_at", sa.DateTime(timezone=True)),
        schema="ledger",
    )
    op.create_table(
        "holds",
        *_names("project", "store"),
        sa.Column("token", sa.Uuid()),
        sa.Column("surveyed", sa.Boolean(), nullable=False),
        schema="ledger",
    )
    op.create_table(
        "comparisons",
        *_names("project", "authority"),
        sa.Column("incarnation", sa.Text(), nullable=False),
        *(sa.Column(name, sa.DateTime(timezone=True)) for name in ("since", "again_at", "cleared")),
        schema="ledger",
    )
    op.create_table(
        "losses",
        *_names("project"),
        sa.Column("id", sa.Uuid(), primary_key=True),
        sa.Column("accepted", sa.Boolean(), nullable=False),
        schema="ledger",
    )
    op.create_table("revocations", *_names("project"), schema="ledger")

    # From its first project, so that a backup which is upgraded later is still the same ledger.
    op.execute("""
        INSERT INTO ledger.pairing SELECT true, coalesce(
            (SELECT encode(substr(sha256(textsend(id) || timestamptz_send(created_at)), 1, 16), 'hex')::uuid
             FROM ledger.projects ORDER BY created_at, id LIMIT 1),
            gen_random_uuid())
    """)
    # Which of them was committed last is not on record, so all the latest serve until the next write.
    op.get_bind().exec_driver_sql(f"""
        INSERT INTO ledger.witnesses
        SELECT project, authority, substring(receipt::text from '"replay_id":"([0-9a-f-]{{36}})"')::uuid, {APPLIED_AT}
        FROM (
            SELECT project, authority, receipt,
                row_number() OVER (PARTITION BY project, authority ORDER BY applied_at DESC) AS place
            FROM ledger.sync_records WHERE state = 'applied' AND step <> 'lease'
        ) AS applied
        WHERE place <= 100
    """)
    op.execute("""
        INSERT INTO ledger.revocations
        SELECT project FROM (
            SELECT DISTINCT ON (project) project, data FROM ledger.events
            WHERE type = 'registration.updated' ORDER BY project, id DESC
        ) AS latest
        WHERE data ->> 'active' = 'false'
    """)


def _names(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(collation="C"), primary_key=True) for name in names]
