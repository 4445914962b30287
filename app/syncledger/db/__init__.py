"""PostgreSQL plumbing shared by the ledger and the bundled authorities."""
