"""Carries one reviewed decision into stores that share no transaction."""

from typing import TYPE_CHECKING

from syncledger.domain import problems

__all__ = ["AsyncClient", "Client", "problems"]

if TYPE_CHECKING:
    from syncledger.client import AsyncClient, Client
else:
    # On first use, since every command imports this package and `--help` should not wait for httpx.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from syncledger import client

        return getattr(client, name)
