"""Each tool's own conventions."""

import io
import json

import igraph
import networkx
import pytest

from syncledger.graphfiles.model import GraphFileError, Node
from tests.graphfiles.support import DATA, edges, link, noted, properties, read


def as_graphml(graph, **options):
    networkx.write_graphml(graph, file := io.BytesIO(), **options)
    return file.getvalue().decode()


def changed(name, old, new):
    text = (DATA / name).read_text()
    assert old in text
    return text.replace(old, new)


def with_links(graph):
    return networkx.node_link_data(graph, edges="links")


NETWORKX = [as_graphml, networkx.node_link_data, with_links]


@pytest.mark.parametrize("kind", [networkx.Graph, networkx.DiGraph, networkx.MultiGraph, networkx.MultiDiGraph])
@pytest.mark.parametrize("write", [*NETWORKX, networkx.cytoscape_data])
def test_what_networkx_writes(kind, write):
    written = kind()
    written.add_node(1, name="由", age=36, tall=True, score=0.5)
    written.add_nodes_from([2, 0], name="x")
    written.add_edges_from([(1, 2, {"w": 1}), (1, 2, {"w": 2}), (2, 0, {"w": 3}), (0, 0, {"w": 4})])
    # NetworkX 1.11 wrote positions under `links`, in files that look the same.
    graph = read(write(written), endpoints="ids" if write is with_links else None)

    assert graph.nodes == {str(id): Node([], data) for id, data in written.nodes(data=True)}
    assert edges(graph) == [(str(a), str(b), "RELATED_TO", data) for a, b, data in written.edges(data=True)]
    assert not graph.edges
    assert {edge.directed for edge in graph.unnamed_edges} == {written.is_directed()}


@pytest.mark.parametrize("write", [*NETWORKX, networkx.cytoscape_data])
def test_a_networkx_key_that_is_text_is_the_id_unless_it_repeats(write):
    written = networkx.MultiDiGraph([("a", "b", "loan-1", {}), ("a", "b", "loan-2", {}), ("b", "a", 0, {})])
    graph = read(write(written))
    assert list(graph.edges) == ["loan-1", "loan-2"]
    assert [each[-1] for each in edges(graph)] == [{}, {}, {}]

    written.add_edge("b", "a", "loan-1")
    graph = read(write(written))
    assert [edge.properties.get("key") for edge in graph.unnamed_edges] == ["loan-1", "loan-2", None, "loan-1"]
    assert "repeat ('loan-1')" in noted(graph)


def test_a_networkx_key_that_is_a_number_but_no_count_is_kept():
    graph = read(networkx.node_link_data(networkx.MultiDiGraph([("a", "b", 2019, {})])))
    assert edges(graph) == [("a", "b", "RELATED_TO", {"key": 2019})]


def test_networkx_declares_a_named_key_once_for_each_type():
    written = networkx.Graph()
    written.add_nodes_from([("a", {"v": 1}), ("b", {"v": 0.5})])
    assert repr(properties(read(as_graphml(written, named_key_ids=True)))) == repr({"a": {"v": 1}, "b": {"v": 0.5}})
    written.add_node("c", v="007")
    with pytest.raises(GraphFileError, match="Two different <key>s have the id 'v'"):
        read(as_graphml(written, named_key_ids=True))


def test_old_networkx_gives_positions():
    graph = read(DATA / "positions.json")
    assert (list(graph.nodes), edges(graph)) == (["Orwell", "1984"], [("Orwell", "1984", "RELATED_TO", {})])
    assert "positions" in noted(graph)
    old = {"multigraph": False, "graph": [], "nodes": [{"id": 1}, {"id": 0}], "links": [link(0, 1)]}
    assert edges(read(old)) == [("1", "0", "RELATED_TO", {})]


@pytest.mark.parametrize("prefixed", [True, False])
def test_what_igraph_writes(tmp_path, prefixed):
    written = igraph.Graph([(0, 1), (1, 0)], directed=True)
    written.vs["name"], written.vs["code"], written.es["code"] = ["Ada", "Bob"], ["007", "8"], [5, None]
    written.es["id"] = ["contract", "contract"]
    written.write_graphml(str(file := tmp_path / "a.graphml"), prefixattr=prefixed)
    with pytest.raises(GraphFileError, match="--edge-ids ignore"):
        read(file)
    graph = read(file, id_from="name", edge_ids="ignore")
    assert properties(graph)["Ada"] == {"name": "Ada", "code": "007"}
    assert edges(graph) == [
        ("Ada", "Bob", "RELATED_TO", {"code": 5.0, "id": "contract"}),
        ("Bob", "Ada", "RELATED_TO", {"id": "contract"}),
    ]


def test_neo4j_uses_one_key_id_for_nodes_and_edges():
    graph = read(DATA / "shared-key-id.graphml")
    assert (graph.nodes["n1"], edges(graph)) == (Node(["Shop"], {"code": "007"}), [("n1", "n2", "OWNS", {"code": 5})])


def test_neo4j_declares_no_key_for_a_property_of_several_types():
    graph = read(
        changed("shared-key-id.graphml", '<key id="code" for="node" attr.name="code" attr.type="string"/>', "")
    )
    assert graph.nodes["n1"].properties == {"code": "007"}
    assert "read as text: 'code'" in noted(graph)


def test_a_neo4j_edge_has_a_property_named_type():
    file = DATA / "edge-property-named-type.graphml"
    assert edges(read(file)) == [("n1", "n2", "OWNS", {"type": "partial"})]
    assert edges(read(file, type_from="type")) == [("n1", "n2", "partial", {"label": "OWNS"})]


def test_neo4j_has_properties_named_label_and_labels():
    text = changed("edge-property-named-type.graphml", '<data key="type">', '<data key="label">')
    graph = read(text.replace(' labels=":Shop"><data key="labels">:Shop', '><data key="labels">price tags', 1))
    assert edges(graph) == [("n1", "n2", "OWNS", {"label": "partial"})]
    assert list(graph.nodes.values()) == [Node([], {"labels": "price tags"}), Node(["Shop"], {})]


@pytest.mark.parametrize(("edge_ids", "ids"), [("check", ["e1", "e2"]), ("ignore", [])])
def test_a_neo4j_edge_has_a_property_named_id(edge_ids, ids):
    graph = read(DATA / "edge-property-named-id.graphml", edge_ids=edge_ids)
    assert edges(graph) == [("n1", "n2", "OWNS", {"id": 1}), ("n2", "n1", "PAYS", {"id": 1})]
    assert list(graph.edges) == ids


def test_tinkerpop_has_properties_named_type_and_labels():
    graph = read("""<graphml>
        <key id="labelV" for="node" attr.type="string"/><key id="labels" for="node" attr.type="string"/>
        <key id="labelE" for="edge" attr.type="string"/><key id="type" for="edge" attr.type="string"/>
        <graph>
          <node id="1"><data key="labelV">shop</data><data key="labels">tags</data></node>
          <node id="2"><data key="labelV">shop</data></node>
          <edge id="7" source="1" target="2"><data key="labelE">owns</data><data key="type">partial</data></edge>
        </graph></graphml>""")
    assert graph.nodes["1"] == Node(["shop"], {"labels": "tags"})
    assert edges(graph) == [("1", "2", "owns", {"type": "partial"})]


def test_gephi_has_an_edges_kind_beside_its_label():
    graph = read("""<graphml>
        <key id="label" for="node" attr.name="label" attr.type="string"/>
        <key id="edgelabel" for="edge" attr.name="Edge Label" attr.type="string"/>
        <graph edgedefault="directed">
          <node id="a"><data key="label">Ada</data></node>
          <edge id="4" source="a" target="a" directed="false" label="KNOWS"><data key="edgelabel">well</data></edge>
        </graph></graphml>""")
    assert (properties(graph), graph.edges["4"].directed) == ({"a": {"label": "Ada"}}, False)
    assert edges(graph) == [("a", "a", "KNOWS", {"Edge Label": "well"})]


def test_yed_labels_are_kept_beside_the_users_own():
    graph = read(DATA / "yed-labels.graphml")
    assert properties(graph) == {
        "n0": {"yed_label": "Kitchen"},
        "n1": {"yed_label": "Recipe"},
        "n0::n0": {"label": "asset-12", "yed_label": "Oven"},
    }
    assert edges(graph) == [("n0::n0", "n1", "bakes", {})]
    assert "which group each node is in; yEd's 'edgegraphics', except for labels" in noted(graph)
    assert graph.numbered


def test_a_yed_group_has_the_label_that_it_shows():
    folded = "<y:GroupNode><y:NodeLabel>Folder 1</y:NodeLabel></y:GroupNode>"
    graph = read(changed("yed-labels.graphml", 'active="0">', f'active="1">{folded}'))
    assert graph.nodes["n0"].properties == {"yed_label": "Kitchen"}


def test_yeds_web_edition():
    graph = read(DATA / "yed-web.graphml")
    assert properties(graph) == {
        "n0": {"description": "Gas", "label": "Oven", "label_2": "{220 °C}", "UserTags": {"asset": 12}},
        "n1": {"label": "Recipe"},
    }
    assert edges(graph) == [("n0", "n1", "bakes", {})]
    assert graph.notes == ["Not imported: ports; yEd's 'NodeGeometry'."]


def test_graphology():
    graph = read(DATA / "graphology.json")
    assert properties(graph) == {"1": {"name": "Orwell", "id": "p-7"}, "0": {"name": "1984", "year": 1949}, "2": {}}
    assert edges(graph) == [("1", "0", "WROTE", {}), ("0", "2", "RELATED_TO", {})]
    assert (list(graph.edges), [edge.directed for edge in graph.unnamed_edges]) == (["wrote"], [False])
    assert "the graph's attribute 'title'" in noted(graph)


@pytest.mark.parametrize(
    "part",
    [
        lambda whole: whole,
        lambda whole: whole["elements"],
        lambda whole: whole["elements"]["edges"] + whole["elements"]["nodes"],
    ],
    ids=["whole", "groups", "list"],
)
def test_cytoscape(part):
    graph = read(part(json.loads((DATA / "cytoscape.json").read_text())))
    assert properties(graph) == {"1": {"name": "Orwell"}, "0": {"name": "1984", "year": 1949}}
    assert (list(graph.edges), edges(graph)) == (["wrote"], [("1", "0", "WROTE", {})])
    assert "the field 'classes'" in noted(graph)
    assert not graph.numbered


def test_cytoscapes_desktop_edition_numbers_its_nodes():
    assert read({"elements": {"nodes": [{"data": {"id": "61", "SUID": 61}}]}}).numbered


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (networkx.adjacency_data(networkx.path_graph(2)), "NetworkX's adjacency"),
        (networkx.tree_data(networkx.DiGraph([(0, 1)]), 0), "a tree"),
        ({"graph": {"nodes": {"a": {}}, "edges": []}}, "JSON Graph Format"),
        ({"nodes": [{"id": "0"}], "rels": []}, "Neo4j"),
        ({"@type": "tinker:graph", "@value": {}}, "GraphSON"),
        ({"nodes": [{"id": 1}], "edges": [{"from": 1, "to": 1}]}, "vis.js"),
    ],
)
def test_another_convention_is_refused_by_name(content, name):
    with pytest.raises(GraphFileError, match=name):
        read(content)
