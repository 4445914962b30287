"""The authority interface over HTTP."""
