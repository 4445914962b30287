"""Graphs, memories and the audit trail."""

from typing import TYPE_CHECKING, Unpack

from syncledger.client.base import Routes, call, paged
from syncledger.client.requests import Listing, Paging, Request, Trail

if TYPE_CHECKING:
    from syncledger.api.views.events import EventView
    from syncledger.api.views.graphs import EdgeView, GraphView, NodeView, RevisionView
    from syncledger.api.views.memories import MemoryView
    from syncledger.authorities.foundation.rules import MemoryState


class Reading(Routes):
    @call
    def get_graph(self, graph: str = "default") -> Request[GraphView]:
        return Request("GET", self._path("graphs", graph))

    @call
    def get_node(self, id: str, *, graph: str = "default") -> Request[NodeView]:
        return Request("GET", self._path("graphs", graph, "nodes", id))

    @call
    def get_edge(self, id: str, *, graph: str = "default") -> Request[EdgeView]:
        return Request("GET", self._path("graphs", graph, "edges", id))

    @paged
    def nodes(self, *, label: str | None = None, graph: str = "default", **paging: Unpack[Paging]) -> Listing[NodeView]:
        return Listing(self._path("graphs", graph, "nodes"), label=label, **paging)

    @paged
    def edges(
        self, *, node: str | None = None, type: str | None = None, graph: str = "default", **paging: Unpack[Paging]
    ) -> Listing[EdgeView]:
        return Listing(self._path("graphs", graph, "edges"), node=node, type=type, **paging)

    @paged
    def timeline(
        self, *, node: str | None = None, edge: str | None = None, graph: str = "default", **paging: Unpack[Paging]
    ) -> Listing[RevisionView]:
        return Listing(self._path("graphs", graph, "timeline"), node=node, edge=edge, **paging)

    @call
    def get_memory(self, id: str) -> Request[MemoryView]:
        return Request("GET", self._path("memories", id))

    @paged
    def memories(
        self, *, state: MemoryState | None = None, scope: str | None = None, **paging: Unpack[Paging]
    ) -> Listing[MemoryView]:
        return Listing(self._path("memories"), state=state, scope=scope, **paging)

    @paged
    def events(self, *, after: str | None = None, follow: bool = False, limit: int | None = None) -> Listing[EventView]:
        """Oldest first, or `after` an event's id. With `follow` it waits for more, through outages, and misses none."""
        return Trail(self._path("events"), limit, after, follow)
