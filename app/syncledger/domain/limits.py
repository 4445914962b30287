"""Every limit that a client can meet."""

BODY_BYTES = 16 * 1024 * 1024
JSON_DEPTH = 64
JSON_VALUES = 2_000_000
MCP_VALUES = 250_000  # a tool call is parsed several times over on its way to its route
OPERATIONS = 10_000
LABELS = 50_000  # in one proposal
EVIDENCE_IDS = 1_000
ID_LENGTH = 512
# Beside an id of four-byte characters, a longer name would not fit a PostgreSQL index entry.
NAME_LENGTH = 100
TITLE_LENGTH = 1_000
REASON_LENGTH = 10_000
TOKEN_LENGTH = 16_384
BATCH_ITEMS = 500
PAGE_ITEMS = 1_000
RECOVERY_ITEMS = 10_000
ATTEMPTS = 5
AUTHORITY_NAME_LENGTH = 40

# Between a client and one worker.
HEAD_BYTES = 64 * 1024  # a request's address and headers
TRANSIT_BYTES = 4 * BODY_BYTES  # of one project's bodies and answers at once
STALL_SECONDS = 10
SLOWEST_BYTES_PER_SECOND = 8 * 1024
TURN_SECONDS = 30

# Between the service and an authority over HTTP.
CALL_BYTES = 128 * 1024 * 1024
ANSWER_BYTES = 64 * 1024 * 1024
RECEIPT_BYTES = 32 * 1024

# A page ends with the item that passes this, which bounds memory whatever the items hold.
BATCH_BYTES = 8 * 1024 * 1024
# What shares one deadline on its way to the stores. Anything larger travels alone.
DELIVERY_BYTES = 1024 * 1024
