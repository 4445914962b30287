"""Carries one reviewed decision into stores that share no transaction."""

from syncledger.domain import problems

# Every command imports this package, and `--help` should not wait for httpx.
lazy from syncledger.client import AsyncClient, Client

__all__ = ["AsyncClient", "Client", "problems"]
