"""Foundation's tables."""

from sqlalchemy import ARRAY, JSON, Boolean, CheckConstraint, Column, Integer, Table, Text

from syncledger.authorities.receipts import ReceiptTable
from syncledger.db.idempotency import IdempotencyKeys
from syncledger.db.schema import Id, Name, Time, filter_index, key, required, store_metadata

metadata = store_metadata("foundation", revision="0002")
receipts = ReceiptTable(metadata)
idempotency_keys = IdempotencyKeys(metadata)

registrations = Table(
    "registrations", metadata, key("project", Name), required("active", Boolean), required("scopes", ARRAY(Text))
)

memories = Table(
    "memories",
    metadata,
    key("project", Name),
    key("id", Name),
    required("scope", Name),
    required("state", Name),
    required("fingerprint", Text),
    required("evidence_ids", ARRAY(Text)),
    required("version", Integer),
    Column("leased_by", Id),
    required("size", Integer),
    required("content", JSON),
    CheckConstraint("state IN ('candidate', 'active', 'archived', 'rejected')", name="state_is_known"),
    filter_index("memories_by_state", "project", "state", "id"),
    filter_index("memories_by_scope", "project", "scope", "id"),
)

transitions = Table(
    "transitions",
    metadata,
    key("project", Name),
    key("memory_id", Name),
    key("version", Integer),
    Column("from_state", Text),
    required("to_state", Text),
    Column("replay_id", Id),
    required("at", Time),
)

# By the decision's replay id. A released row stays, as the fence against a lease request that comes late.
leases = Table(
    "leases",
    metadata,
    key("project", Name),
    key("replay_id", Id),
    required("holders", JSON),
    required("released", Boolean),
)

reservations = Table("reservations", metadata, key("project", Name), key("memory_id", Name), key("replay_id", Id))

# Archivals outside review that this store has seen, so that an audit can tell which a restore has lost.
archivals = Table("archivals", metadata, key("project", Name), key("id", Id), required("at", Time))
