"""First schema"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("roles", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("project", "id"),
        sa.UniqueConstraint("digest", name="one_key_per_digest"),
        schema="ledger",
    )
    op.create_table(
        "archivals",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("memory_id", sa.Text(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("reason", sa.JSON(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("confirmed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("project", "id"),
        schema="ledger",
    )
    op.create_table(
        "changes",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("fingerprint", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("project", "fingerprint"),
        schema="ledger",
    )
    op.create_table(
        "decisions",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("proposal_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("replay_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("title", sa.JSON(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("frozen", sa.JSON(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("decided_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("project", "id"),
        sa.UniqueConstraint("replay_id", name="one_decision_per_proposal"),
        schema="ledger",
    )
    op.create_table(
        "events",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("data", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("project", "position", "id"),
        schema="ledger",
    )
    op.create_table(
        "evidence",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("content", sa.JSON(), nullable=False),
        sa.Column("source", sa.JSON(), nullable=False),
        sa.Column("withdrawal", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("project", "id"),
        schema="ledger",
    )
    op.create_index(
        "withdrawn_evidence",
        "evidence",
        ["project", "id"],
        unique=False,
        schema="ledger",
        postgresql_where=sa.text("withdrawal IS NOT NULL"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("request_fingerprint", sa.Text(), nullable=False),
        sa.Column("resource_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("project", "id"),
        schema="ledger",
    )
    op.create_table(
        "mentions",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("proposal_id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("project", "key", "proposal_id"),
        schema="ledger",
    )
    op.create_table(
        "ordering_keys",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("project", "key"),
        schema="ledger",
    )
    op.create_table(
        "policy_revisions",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("revision", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("authorities", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("policy", sa.JSON(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("project", "revision"),
        schema="ledger",
    )
    op.create_table(
        "projects",
        sa.Column("id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("scopes", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("authorities", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("policy", sa.JSON(), nullable=False),
        sa.Column("policy_revision", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        schema="ledger",
    )
    op.create_table(
        "proposals",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("title", sa.JSON(), nullable=False),
        sa.Column("graph", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("evidence_ids", sa.ARRAY(sa.Uuid(as_uuid=False)), nullable=False),
        sa.Column("refreshes", sa.Uuid(as_uuid=False), nullable=True),
        sa.Column("compensates", sa.Uuid(as_uuid=False), nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("evidence_fingerprint", sa.Text(), nullable=False),
        sa.Column("baseline", sa.JSON(), nullable=True),
        sa.Column("change_fingerprints", sa.JSON(), nullable=False),
        sa.Column("ordering_keys", sa.ARRAY(sa.Text(collation="C")), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("status", sa.Text(collation="C"), nullable=False),
        sa.Column("decision_id", sa.Uuid(as_uuid=False), nullable=True),
        sa.Column("superseded_by", sa.Uuid(as_uuid=False), nullable=True),
        sa.Column("withdrawal", sa.JSON(), nullable=True),
        sa.CheckConstraint("(status = 'decided') = (decision_id IS NOT NULL)", name="decided_has_decision"),
        sa.CheckConstraint("status IN ('open', 'decided', 'superseded', 'withdrawn')", name="status_is_known"),
        sa.PrimaryKeyConstraint("project", "id"),
        schema="ledger",
    )
    op.create_index(
        "proposals_by_status",
        "proposals",
        ["project", "status", "id"],
        unique=False,
        schema="ledger",
        postgresql_where=sa.text("status IS NOT NULL"),
    )
    op.create_table(
        "queue",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("sequence", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("decision_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.PrimaryKeyConstraint("project", "key", "sequence"),
        schema="ledger",
    )
    op.create_table(
        "standings",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("decision_id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(collation="C"), nullable=False),
        sa.Column("state", sa.Text(collation="C"), nullable=False),
        sa.Column("waiting_on", sa.Text(), nullable=True),
        sa.Column("exhausted", sa.Boolean(), nullable=False),
        sa.Column("needs_attention", sa.Boolean(), nullable=False),
        sa.Column("cancellation", sa.JSON(), nullable=True),
        sa.Column("outbox", sa.JSON(), nullable=True),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("project", "decision_id"),
        schema="ledger",
        postgresql_with={"fillfactor": 50},
    )
    op.create_index(
        "backlog",
        "standings",
        ["project", "sequence"],
        unique=False,
        schema="ledger",
        postgresql_where=sa.text("waiting_on IS NOT NULL"),
    )
    op.create_index(
        "exhausted_standings",
        "standings",
        ["project", "decision_id"],
        unique=False,
        schema="ledger",
        postgresql_where=sa.text("exhausted"),
    )
    op.create_index(
        "standings_by_state",
        "standings",
        ["project", "state", "decision_id"],
        unique=False,
        schema="ledger",
        postgresql_where=sa.text("state <> 'applied'"),
    )
    op.create_index(
        "standings_needing_attention",
        "standings",
        ["project", "decision_id"],
        unique=False,
        schema="ledger",
        postgresql_where=sa.text("needs_attention"),
    )
    op.create_table(
        "sync_records",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("decision_id", sa.Uuid(as_uuid=False), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("authority", sa.Text(collation="C"), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("change_fingerprint", sa.Text(), nullable=True),
        sa.Column("ordering_keys", sa.ARRAY(sa.Text(collation="C")), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("effect", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("detail", sa.JSON(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("max_attempts", sa.Integer(), nullable=False),
        sa.Column("history", sa.JSON(), nullable=False),
        sa.Column("claimed_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("in_doubt", sa.Boolean(), nullable=False),
        sa.Column("fence", sa.Integer(), nullable=False),
        sa.Column("receipt", sa.JSON(), nullable=True),
        sa.Column("applied_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("chore", sa.Text(), nullable=True),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint("(state = 'applied') = (effect = 'committed')", name="only_applied_is_committed"),
        sa.CheckConstraint("effect <> 'unknown' OR state IN ('pending', 'degraded')", name="final_is_known"),
        sa.CheckConstraint("state <> 'applied' OR receipt IS NOT NULL", name="applied_has_receipt"),
        sa.CheckConstraint(
            "state IN ('pending', 'degraded', 'stale', 'conflict', 'applied', 'cancelled', 'skipped')",
            name="state_is_known",
        ),
        sa.CheckConstraint("attempts BETWEEN 0 AND max_attempts", name="attempts_are_bounded"),
        sa.PrimaryKeyConstraint("project", "decision_id", "position"),
        schema="ledger",
    )
    op.create_index(
        "records_to_retry",
        "sync_records",
        ["project", "due_at"],
        unique=False,
        schema="ledger",
        postgresql_where=sa.text("chore = 'retry'"),
    )
    op.create_index(
        "records_to_settle",
        "sync_records",
        ["due_at"],
        unique=False,
        schema="ledger",
        postgresql_where=sa.text("chore = 'settle'"),
    )
    op.create_index(
        "records_to_start",
        "sync_records",
        ["due_at"],
        unique=False,
        schema="ledger",
        postgresql_where=sa.text("chore = 'start'"),
    )
    op.create_index(
        "records_to_execute", "sync_records", ["due_at"], schema="ledger", postgresql_where=sa.text("chore = 'execute'")
    )
    op.create_table(
        "members",
        sa.Column("project", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("subject", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("roles", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("granted_by", sa.Text(), nullable=False),
        sa.Column("granted_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("project", "subject"),
        schema="ledger",
    )
    op.create_index("members_by_subject", "members", ["subject"], unique=False, schema="ledger")
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("key_digest", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
        schema="ledger",
    )
    op.create_index("sessions_by_expiry", "sessions", ["expires_at"], unique=False, schema="ledger")
    op.execute(sa.schema.CreateSequence(sa.Sequence("decision_sequence", schema="ledger")))
    _freeze()


def _freeze() -> None:
    op.execute("""
        CREATE FUNCTION ledger.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            RAISE EXCEPTION '% on %: this data is frozen', TG_OP, TG_TABLE_NAME USING ERRCODE = 'restrict_violation';
        END $$
    """)
    frozen_columns = {
        "decisions": "",
        "changes": "",
        "policy_revisions": "",
        "evidence": "OF project, id, fingerprint, author, created_at, content, source",
        "proposals": (
            "OF project, id, author, title, graph, scope, evidence_ids, refreshes, compensates, fingerprint, "
            "evidence_fingerprint, baseline, change_fingerprints, ordering_keys, created_at"
        ),
        "events": "OF project, type, by, at, data",
    }
    for table, columns in frozen_columns.items():
        op.execute(f"""
            CREATE TRIGGER frozen BEFORE UPDATE {columns} OR DELETE OR TRUNCATE ON ledger.{table}
            FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_change()
        """)
