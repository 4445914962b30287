"""The REST edge: it translates, and decides nothing."""
