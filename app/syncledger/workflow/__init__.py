"""The only code that talks to both the ledger and the authorities."""
