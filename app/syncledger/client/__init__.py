"""The Python client. It loads none of the server."""

from syncledger.client.clients import AsyncClient, Client
from syncledger.client.failures import NotConfigured, UnexpectedAnswer, Unreachable

__all__ = ["AsyncClient", "Client", "NotConfigured", "UnexpectedAnswer", "Unreachable"]
