"""Notice a store that went back"""

import sqlalchemy as sa
from alembic import op

from syncledger.db.upgrades import add_receipt_times

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    add_receipt_times(op.get_bind(), "foundation")
    op.create_table(
        "pairing",
        sa.Column("only", sa.Boolean(), primary_key=True),
        sa.Column("ledger", sa.Uuid(), nullable=False),
        sa.CheckConstraint('"only"', name="one_ledger"),
        schema="foundation",
    )
    op.create_table(
        "reservations",
        sa.Column("project", sa.Text(collation="C"), primary_key=True),
        sa.Column("memory_id", sa.Text(collation="C"), primary_key=True),
        sa.Column("replay_id", sa.Uuid(), primary_key=True),
        schema="foundation",
    )
