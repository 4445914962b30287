"""Reading graphs. No route writes one."""

from syncledger.api.dependencies import Paged, Viewer
from syncledger.api.description import refusing
from syncledger.api.fields import GraphName, Identifier, Label
from syncledger.api.replies import PageOf, Reply, paged
from syncledger.api.routing import PROJECT, Call, router
from syncledger.api.views.graphs import EdgeView, GraphView, NodeView, RevisionView, edge_view, node_view, revision_view
from syncledger.authorities.graph.elements import Ref
from syncledger.domain.problems import AuthorityUnavailable, InvalidRequest

routes = router("graphs", PROJECT + "/graphs/{graph}")
_DOWN = refusing(AuthorityUnavailable)


@routes.get("", openapi_extra=_DOWN)
async def get_graph(call: Call, actor: Viewer, graph: GraphName) -> Reply[GraphView]:
    """A graph that was never written is at revision 0."""
    head = await call.service.graphs.head(actor.project, graph)
    return Reply({"revision": head.revision, "node_count": head.node_count, "edge_count": head.edge_count})


@routes.get("/nodes", openapi_extra=_DOWN)
async def list_nodes(
    call: Call, actor: Viewer, graph: GraphName, paging: Paged, label: Label | None = None
) -> Reply[PageOf[NodeView]]:
    return paged(await call.service.graphs.nodes(actor.project, graph, paging, label), node_view)


@routes.get("/nodes/{node_id:path}", openapi_extra=_DOWN)
async def get_node(call: Call, actor: Viewer, graph: GraphName, node_id: Identifier) -> Reply[NodeView]:
    return Reply(node_view(await call.service.graphs.element(actor.project, graph, "node", node_id)))


@routes.get("/edges", openapi_extra=_DOWN)
async def list_edges(
    call: Call,
    actor: Viewer,
    graph: GraphName,
    paging: Paged,
    node: Identifier | None = None,
    type: Label | None = None,
) -> Reply[PageOf[EdgeView]]:
    return paged(await call.service.graphs.edges(actor.project, graph, paging, node, type), edge_view)


@routes.get("/edges/{edge_id:path}", openapi_extra=_DOWN)
async def get_edge(call: Call, actor: Viewer, graph: GraphName, edge_id: Identifier) -> Reply[EdgeView]:
    return Reply(edge_view(await call.service.graphs.element(actor.project, graph, "edge", edge_id)))


@routes.get("/timeline", openapi_extra=_DOWN)
async def list_revisions(
    call: Call,
    actor: Viewer,
    graph: GraphName,
    paging: Paged,
    node: Identifier | None = None,
    edge: Identifier | None = None,
) -> Reply[PageOf[RevisionView]]:
    """One item for each applied decision, or for each that changed the given node or edge."""
    if node and edge:
        raise InvalidRequest.at("/query/edge", "Name a node or an edge, not both.")
    of: Ref | None = ("node", node) if node else ("edge", edge) if edge else None
    return paged(await call.service.graphs.timeline(actor.project, graph, paging, of), revision_view)
