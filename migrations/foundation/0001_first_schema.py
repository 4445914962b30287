"""First schema"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "leases",
        sa.Column("project", sa.Text(collation="C"), nullable=False),
        sa.Column("replay_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("holders", sa.JSON(), nullable=False),
        sa.Column("released", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("project", "replay_id"),
        schema="foundation",
    )
    op.create_table(
        "archivals",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("project", "id"),
        schema="foundation",
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("request_fingerprint", sa.Text(), nullable=False),
        sa.Column("resource_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("project", "id"),
        schema="foundation",
    )
    op.create_table(
        "memories",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("scope", sa.Text(collation="C"), nullable=False),
        sa.Column("state", sa.Text(collation="C"), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("evidence_ids", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("leased_by", sa.Uuid(as_uuid=False), nullable=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("content", sa.JSON(), nullable=False),
        sa.CheckConstraint("state IN ('candidate', 'active', 'archived', 'rejected')", name="state_is_known"),
        sa.PrimaryKeyConstraint("project", "id"),
        schema="foundation",
    )
    op.create_index(
        "memories_by_scope",
        "memories",
        ["project", "scope", "id"],
        unique=False,
        schema="foundation",
        postgresql_where=sa.text("scope IS NOT NULL"),
    )
    op.create_index(
        "memories_by_state",
        "memories",
        ["project", "state", "id"],
        unique=False,
        schema="foundation",
        postgresql_where=sa.text("state IS NOT NULL"),
    )
    op.create_table(
        "receipts",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("replay_id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("fence", sa.Integer(), nullable=False),
        sa.Column("receipt", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("project", "replay_id"),
        schema="foundation",
    )
    op.create_table(
        "registrations",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("scopes", sa.ARRAY(sa.Text()), nullable=False),
        sa.PrimaryKeyConstraint("project"),
        schema="foundation",
    )
    op.create_table(
        "transitions",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("memory_id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("from_state", sa.Text(), nullable=True),
        sa.Column("to_state", sa.Text(), nullable=False),
        sa.Column("replay_id", sa.Uuid(as_uuid=False), nullable=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("project", "memory_id", "version"),
        schema="foundation",
    )
