"""First schema"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "elements",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("graph", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("decision_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.CheckConstraint("kind IN ('node', 'edge')", name="kind_is_known"),
        sa.PrimaryKeyConstraint("project", "graph", "kind", "id"),
        schema="graph",
    )
    op.create_table(
        "graphs",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("graph", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("node_count", sa.BigInteger(), nullable=False),
        sa.Column("edge_count", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("project", "graph"),
        schema="graph",
    )
    op.create_table(
        "receipts",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("replay_id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("fence", sa.Integer(), nullable=False),
        sa.Column("receipt", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("project", "replay_id"),
        schema="graph",
    )
    op.create_table(
        "terms",
        sa.Column("term", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("project", sa.Text(collation="C"), nullable=False),
        sa.PrimaryKeyConstraint("term", "id"),
        schema="graph",
    )
    op.create_table(
        "timeline",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("graph", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("decision_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("replay_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("project", "graph", "revision"),
        schema="graph",
    )
    op.create_table(
        "versions",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("graph", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("before", sa.JSON(), nullable=True),
        sa.Column("after_fingerprint", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("project", "graph", "kind", "id", "revision"),
        schema="graph",
    )
