"""The Graph's tables. Each has its primary key for its only index."""

from sqlalchemy import JSON, BigInteger, CheckConstraint, Column, Integer, Table, Text

from syncledger.authorities.receipts import ReceiptTable
from syncledger.db.schema import Id, Name, Time, key, required, store_metadata

metadata = store_metadata("graph", revision="0002")
receipts = ReceiptTable(metadata)

graphs = Table(
    "graphs",
    metadata,
    key("project", Name),
    key("graph", Name),
    required("revision", BigInteger),
    required("node_count", BigInteger),
    required("edge_count", BigInteger),
)

elements = Table(
    "elements",
    metadata,
    key("project", Name),
    key("graph", Name),
    key("kind", Name),
    key("id", Name),
    required("decision_id", Id),
    required("size", Integer),
    required("value", JSON),
    CheckConstraint("kind IN ('node', 'edge')", name="kind_is_known"),
)

# Finds nodes by label and edges by type or endpoint. A term is a digest, as two ids would not fit an index entry.
terms = Table("terms", metadata, key("term", Id), key("id", Name), required("project", Name))

timeline = Table(
    "timeline",
    metadata,
    key("project", Name),
    key("graph", Name),
    key("revision", BigInteger),
    required("decision_id", Id),
    required("replay_id", Id),
    required("at", Time),
)

versions = Table(
    "versions",
    metadata,
    key("project", Name),
    key("graph", Name),
    key("kind", Name),
    key("id", Name),
    key("revision", BigInteger),
    Column("before", JSON),
    Column("after_fingerprint", Text),
)
