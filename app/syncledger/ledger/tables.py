"""The ledger's tables. Users' text is kept as JSON, since a text column cannot hold a NUL."""

from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Identity,
    Index,
    Integer,
    Sequence,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from syncledger.db.idempotency import IdempotencyKeys
from syncledger.db.pairing import pairing_table
from syncledger.db.schema import Id, Name, Time, filter_index, key, required, store_metadata

metadata = store_metadata("ledger", revision="0002")
idempotency_keys = IdempotencyKeys(metadata)
pairing_table(metadata)
decision_sequence = Sequence("decision_sequence", metadata=metadata)

projects = Table(
    "projects",
    metadata,
    key("id", Name),
    required("scopes", ARRAY(Text)),
    required("authorities", ARRAY(Text)),
    required("policy", JSON),
    required("policy_revision", Integer),
    required("created_at", Time),
)

policy_revisions = Table(
    "policy_revisions",
    metadata,
    key("project", Name),
    key("revision", Integer),
    required("authorities", ARRAY(Text)),
    required("policy", JSON),
    required("by", Text),
    required("at", Time),
)

api_keys = Table(
    "api_keys",
    metadata,
    key("project", Name),
    key("id", Id),
    required("digest", Text),
    required("subject", Text),
    required("roles", ARRAY(Text)),
    required("created_by", Text),
    required("created_at", Time),
    Column("expires_at", Time),
    Column("revoked_at", Time),
    UniqueConstraint("digest", name="one_key_per_digest"),
)

evidence = Table(
    "evidence",
    metadata,
    key("project", Name),
    key("id", Id),
    required("fingerprint", Text),
    required("author", Text),
    required("created_at", Time),
    required("size", Integer),
    required("content", JSON),
    required("source", JSON),
    Column("withdrawal", JSON),
    Index("withdrawn_evidence", "project", "id", postgresql_where=text("withdrawal IS NOT NULL")),
)

# Payloads stand apart from the records that bind them by fingerprint. `json`, unlike `jsonb`, keeps the very bytes.
changes = Table("changes", metadata, key("project", Name), key("fingerprint", Name), required("body", JSON))

proposals = Table(
    "proposals",
    metadata,
    key("project", Name),
    key("id", Id),
    required("author", Text),
    required("title", JSON),
    required("graph", Text),
    required("scope", Text),
    required("evidence_ids", ARRAY(Id)),
    Column("refreshes", Id),
    Column("compensates", Id),
    required("fingerprint", Text),
    required("evidence_fingerprint", Text),
    Column("baseline", JSON),
    required("change_fingerprints", JSON),
    required("ordering_keys", ARRAY(Name)),
    required("size", Integer),
    required("created_at", Time),
    required("status", Name),
    Column("decision_id", Id),
    Column("superseded_by", Id),
    Column("withdrawal", JSON),
    CheckConstraint("status IN ('open', 'decided', 'superseded', 'withdrawn')", name="status_is_known"),
    CheckConstraint("(status = 'decided') = (decision_id IS NOT NULL)", name="decided_has_decision"),
    filter_index("proposals_by_status", "project", "status", "id"),
)

# Which proposals name a memory or cite a piece of evidence.
mentions = Table("mentions", metadata, key("project", Name), key("key", Name), key("proposal_id", Id))

# Locked while freezing, so that sequence numbers follow the order of commits for each memory.
ordering_keys = Table("ordering_keys", metadata, key("project", Name), key("key", Name))

# The decisions that still owe a change to each memory.
queue = Table(
    "queue", metadata, key("project", Name), key("key", Name), key("sequence", BigInteger), required("decision_id", Id)
)

decisions = Table(
    "decisions",
    metadata,
    key("project", Name),
    key("id", Id),
    required("proposal_id", Id),
    required("replay_id", Id),
    required("sequence", BigInteger),
    required("title", JSON),
    required("verdict", Text),
    required("scope", Text),
    required("size", Integer),
    required("frozen", JSON),
    required("fingerprint", Text),
    required("decided_at", Time),
    UniqueConstraint("replay_id", name="one_decision_per_proposal"),
)


# What changes about a decision as a whole. Its version guards its records and its places in the queue too.
standings = Table(
    "standings",
    metadata,
    key("project", Name),
    key("decision_id", Id),
    required("sequence", BigInteger),
    required("status", Name),
    required("state", Name),
    Column("waiting_on", Text),
    required("exhausted", Boolean),
    required("needs_attention", Boolean),
    Column("cancellation", JSON),
    Column("outbox", JSON),
    required("version", BigInteger),
    Index("standings_by_state", "project", "state", "decision_id", postgresql_where=text("state <> 'applied'")),
    Index("exhausted_standings", "project", "decision_id", postgresql_where=text("exhausted")),
    Index("standings_needing_attention", "project", "decision_id", postgresql_where=text("needs_attention")),
    Index("backlog", "project", "sequence", postgresql_where=text("waiting_on IS NOT NULL")),
    postgresql_with={"fillfactor": 50},  # a claim changes only the version, and then needs no new index entries
)

sync_records = Table(
    "sync_records",
    metadata,
    key("project", Name),
    key("decision_id", Id),
    key("position", Integer),
    required("id", Id),
    required("sequence", BigInteger),
    required("authority", Name),
    required("step", Text),
    Column("change_fingerprint", Text),
    required("ordering_keys", ARRAY(Name)),
    required("state", Text),
    required("effect", Text),
    Column("reason", Text),
    Column("detail", JSON),
    required("attempts", Integer),
    required("max_attempts", Integer),
    required("history", JSON),
    Column("claimed_until", Time),
    required("in_doubt", Boolean),
    required("fence", Integer),
    Column("receipt", JSON),
    Column("applied_at", Time),
    Column("chore", Text),
    Column("due_at", Time),
    CheckConstraint(
        "state IN ('pending', 'degraded', 'stale', 'conflict', 'applied', 'cancelled', 'skipped')",
        name="state_is_known",
    ),
    CheckConstraint("state <> 'applied' OR receipt IS NOT NULL", name="applied_has_receipt"),
    CheckConstraint("(state = 'applied') = (effect = 'committed')", name="only_applied_is_committed"),
    CheckConstraint("effect <> 'unknown' OR state IN ('pending', 'degraded')", name="final_is_known"),
    CheckConstraint("attempts BETWEEN 0 AND max_attempts", name="attempts_are_bounded"),
    Index("records_to_settle", "due_at", postgresql_where=text("chore = 'settle'")),
    Index("records_to_start", "due_at", postgresql_where=text("chore = 'start'")),
    Index("records_to_execute", "due_at", postgresql_where=text("chore = 'execute'")),
    Index("records_to_retry", "project", "due_at", postgresql_where=text("chore = 'retry'")),
)

archivals = Table(
    "archivals",
    metadata,
    key("project", Name),
    key("id", Id),
    required("memory_id", Text),
    required("by", Text),
    required("reason", JSON),
    required("at", Time),
    required("confirmed", Boolean),
)

# The projects whose registration is revoked, for a Foundation that has forgotten it.
revocations = Table("revocations", metadata, key("project", Name))

# The newest commits that each store must still have; see domain/witnesses.py.
witnesses = Table(
    "witnesses",
    metadata,
    key("project", Name),
    key("authority", Name),
    key("replay_id", Id),
    Column("applied_at", Time),
)

# The stores that went back. Only the repair that set a hold's token may replay into the store, or end the hold.
holds = Table(
    "holds", metadata, key("project", Name), key("store", Name), Column("token", Id), required("surveyed", Boolean)
)

# When each store was last searched for receipts that the ledger has lost; see ledger/comparisons.py.
comparisons = Table(
    "comparisons",
    metadata,
    key("project", Name),
    key("authority", Name),
    required("incarnation", Text),
    Column("since", Time),
    Column("again_at", Time),
    Column("cleared", Time),
)

# The findings that repair could not mend.
losses = Table("losses", metadata, key("project", Name), key("id", Id), required("accepted", Boolean))

# An event has position 0 until a reader numbers it; see ledger/events.py.
events = Table(
    "events",
    metadata,
    key("project", Name),
    key("position", BigInteger),
    Column("id", BigInteger, Identity(), primary_key=True),
    required("type", Text),
    required("by", Text),
    required("at", Time),
    required("data", JSON),
)

members = Table(
    "members",
    metadata,
    key("project", Name),
    key("subject", Name),
    required("roles", ARRAY(Text)),
    required("granted_by", Text),
    required("granted_at", Time),
    Index("members_by_subject", "subject"),
)
