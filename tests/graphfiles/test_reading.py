"""What GraphML and node-link JSON can say, whoever wrote them."""

import json
import re

import pytest

from syncledger.graphfiles.model import GraphFileError, Node
from tests.graphfiles.support import edges, link, noted, read

AB = '<node id="a"/><node id="b"/>'


def xml(body, keys="", edges="directed"):
    namespaces = 'xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml"'
    return f'<graphml {namespaces}>{keys}<graph edgedefault="{edges}">{body}</graph></graphml>'


def key(name, type="string", default="", more='for="node"'):
    return f'<key id="{name}" attr.name="{name}" attr.type="{type}" {more}>{default}</key>'


def with_value(type, text):
    return xml(f'<node id="a"><data key="v">{text}</data></node>', key("v", type))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("content", [xml('<node id="é"/>'), {"nodes": [{"id": "é"}], "links": []}])
def test_a_byte_order_mark(content, encoding):
    assert list(read(content, encoding).nodes) == ["é"]


def test_neo4j():
    body = """<node id="n0" labels=":Person:Author"><data key="name">Ada</data><data key="years">[1,2]</data></node>
        <edge id="e0" source="n0" target="n0" label="KNOWS"><data key="type">well</data></edge>
        <edge id="e1" source="n0" target="n0" label="LIKES"/>"""
    keys = '<key id="name"/><key id="type"/>' + key("years", "long", more='attr.list="long"')
    graph = read(xml(body, keys), id_from="name")
    assert graph.nodes == {"Ada": Node(["Person", "Author"], {"name": "Ada", "years": [1, 2]})}
    assert edges(graph) == [("Ada", "Ada", "KNOWS", {"type": "well"}), ("Ada", "Ada", "LIKES", {})]
    assert list(graph.edges) == ["e0", "e1"]


def test_yed_with_a_group():
    label = '<data key="g"><y:ShapeNode><y:NodeLabel>Ada</y:NodeLabel></y:ShapeNode></data>'
    body = f'<node id="group"><graph><node id="a">{label}</node><edge source="a" target="group"/></graph></node>'
    graph = read(xml(body, '<key id="g" yfiles.type="nodegraphics"/>' + key("note", default="<default/>")))
    assert graph.nodes == {"group": Node([], {}), "a": Node([], {"label": "Ada"})}
    assert edges(graph) == [("a", "group", "RELATED_TO", {})]


def test_defaults_mixed_directions_and_no_namespace():
    body = f'{AB}<edge source="b" target="a"/><edge source="a" target="b" directed="true"><data key="w">2</data></edge>'
    text = xml(body, key("w", "double", "<default> 1.5 </default>", 'for="edge"'), "undirected")
    graph = read(re.sub(r' xmlns="[^"]*"', "", text))
    found = [(edge.source, edge.directed, edge.properties) for edge in graph.unnamed_edges]
    assert found == [("b", False, {"w": 1.5}), ("a", True, {"w": 2.0})]
    assert graph.nodes["a"].properties == {}


def test_repeated_edge_ids_are_kept_as_keys():
    graph = read(xml(f'{AB}<edge id="knows" source="a" target="b"/><edge id="knows" source="b" target="a"/>'))
    assert [edge.properties for edge in graph.unnamed_edges] == [{"key": "knows"}] * 2


@pytest.mark.parametrize(
    ("type", "text", "properties"),
    [
        ("boolean", "\n True ", {"v": True}),
        ("long", "9007199254740993", {"v": 2**53 + 1}),
        ("string", " 007 ", {"v": " 007 "}),
        ("string", "", {"v": ""}),
        ("int", "", {}),
        ("double", "NaN", {}),
    ],
)
def test_graphml_values(type, text, properties):
    graph = read(with_value(type, text))
    assert graph.nodes["a"].properties == properties
    assert bool(graph.notes) == (not properties)


@pytest.mark.parametrize(
    ("nodes", "ends", "named", "expected"),
    [
        ([{"name": "a"}, {"name": "b"}], (1, 0), {}, ("1", "0")),
        ([{"name": "a"}, {"name": "b"}], (1, 0), {"id_from": "name"}, ("b", "a")),
        ([{"name": "a"}, {"name": "b"}], ("b", "a"), {"id_from": "name"}, ("b", "a")),
        ([{"name": 1}, {"name": 2}], (1, 2), {"id_from": "name"}, ("1", "2")),
        ([{"id": 0, "name": 1}, {"id": 1, "name": 2}], (0, 1), {"id_from": "name"}, ("1", "2")),
        ([{"id": "a"}, {"id": "b"}], (1, 0), {}, ("b", "a")),
        ([{"id": "a"}, {"id": "b"}], ({"id": "b", "x": 1}, {"id": "a"}), {}, ("b", "a")),
        ([{"name": "a"}, {"name": "b"}], ({"name": "b", "index": 1}, {"index": 0}), {}, ("1", "0")),
        ([{"name": "a"}, {"name": "b"}], ({"name": "b"}, {"name": "a"}), {"id_from": "name"}, ("b", "a")),
        ([{"id": 1}, {"id": 0}], (1, 0.0), {"endpoints": "ids"}, ("1", "0")),
        ([{"properties": {"name": 1}}, {"properties": {"name": 2}}], (2, 1), {"id_from": "name"}, ("2", "1")),
        ([{"id": 1}, {"id": 0}], (1, 0), {"endpoints": "positions"}, ("0", "1")),
        ([{"id": "1"}, {"id": "0"}], (1, 0), {"endpoints": "ids"}, ("1", "0")),
        ([{"id": "7"}, {"id": "8"}], (8, 7), {}, ("8", "7")),
        ([{"id": [0, 1]}], ([0, 1], [0, 1]), {}, ("[0, 1]", "[0, 1]")),
    ],
)
def test_the_ways_in_which_a_link_names_its_nodes(nodes, ends, named, expected):
    graph = read({"nodes": nodes, "links": [{"source": ends[0], "target": ends[1]}]}, **named)
    assert edges(graph) == [(*expected, "RELATED_TO", {})]
    assert set(expected) == graph.nodes.keys()


@pytest.mark.parametrize("ids", [[1, 0], [1, 2, 0], ["1", "0"], [5, 6], ["a", "0"], ["a"]])
def test_numbers_that_could_be_ids_or_positions_are_refused(ids):
    with pytest.raises(GraphFileError, match="--endpoints ids or --endpoints positions"):
        read({"nodes": [{"id": id} for id in ids], "links": [link(0, 1)]})


@pytest.mark.parametrize(
    "node",
    [lambda n: {"n": n}, lambda n: {"n": str(n)}, lambda n: {"n": float(n)}, lambda n: {"properties": {"n": n}}],
    ids=["number", "text", "float", "nested"],
)
def test_nodes_with_no_id_that_the_edges_may_know_by_an_attribute(node):
    content = {"nodes": [node(1), node(2), node(3)], "links": [link(1, 2)]}
    with pytest.raises(GraphFileError, match=r"could mean their 'n'.*--id-from"):
        read(content)
    assert edges(read(content, id_from="n", endpoints="ids")) == [("1", "2", "RELATED_TO", {})]


def test_nodes_that_id_from_makes_one_are_named():
    nodes = [{"id": id, "name": name} for id, name in enumerate(["Ada", "Ada", "Bob"])]
    graph = read({"nodes": nodes, "links": []}, id_from="name")
    assert "share their 'name' become one: 1 ('Ada')" in noted(graph)


def test_ids_that_a_flag_drops_are_named():
    content = {"nodes": [{"id": "p7", "name": "Ada"}], "links": [link("p7", "p7", id="contract-17", type="SIGNS")]}
    assert read(content).notes == []
    assert read(content, id_from="name").notes == ["Not imported: the nodes' own ids."]
    assert read(content, edge_ids="ignore").notes == ["Not imported: the edges' ids."]


def test_a_node_s_xml_attribute_may_be_named_like_an_edge_s():
    assert read(xml('<node id="a" source="crm"/>')).nodes["a"].properties == {"source": "crm"}


def test_positions_as_text_need_the_flag():
    content = {"nodes": [{"id": "Orwell"}, {"id": "1984"}], "links": [link("0", "1")]}
    with pytest.raises(GraphFileError, match="--endpoints positions"):
        read(content)
    assert edges(read(content, endpoints="positions")) == [("Orwell", "1984", "RELATED_TO", {})]


@pytest.mark.parametrize("blank", [{"target": None}, {"target": ""}, {"target": float("nan")}, {}])
def test_a_blank_endpoint_does_not_hide_that_the_others_are_positions(blank):
    graph = read({"nodes": [{"id": "a"}, {"id": "b"}], "links": [link(1, 0), {"source": 0} | blank]})
    assert [each[:2] for each in edges(graph)] == [("b", "a"), ("a", "")]


def test_two_attributes_that_could_be_the_type_are_refused():
    content = {"nodes": [{"id": "a"}], "links": [link("a", "a", type="partial", label="OWNS")]}
    with pytest.raises(GraphFileError, match="--type-from type or --type-from label"):
        read(content)
    assert edges(read(content, type_from="label")) == [("a", "a", "OWNS", {"type": "partial"})]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (xml('<node id="a"><desc>Ours</desc></node>'), "<desc> inside <node>"),
        (xml('<node id="a"><port name="p"/></node>'), "ports"),
        (xml('<node id="a">Ada</node>'), "text inside <node>"),
        (xml('<node id="a" v="1"><data key="v">2</data></node>', key("v")), "XML attribute 'v'"),
        (xml('<data key="v">1</data>', key("v", more='for="graph"')), "the graph's attribute 'v'"),
        (xml("", '<node id="a"/>'), "<node> inside <graphml>"),
        (with_value("double", "NaN"), "under 'v'"),
        ({"nodes": [], "links": [], "graph": {"name": "x"}}, "the graph's attribute 'name'"),
        ({"nodes": [], "links": [], "version": 0}, "the file's field 'version'"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_whatever_is_dropped_is_named(content, name):
    assert name in noted(read(content))


def test_named_attributes():
    content = {"nodes": [{"id": "a", "kind": "Person"}], "edges": [{"source": "a", "target": "a", "rel": "KNOWS"}]}
    graph = read(content, labels_from="kind", type_from="rel")
    assert (graph.nodes["a"], edges(graph)) == (Node(["Person"], {}), [("a", "a", "KNOWS", {})])
    with pytest.raises(GraphFileError, match="No edge has the attribute 'rell'"):
        read(content, type_from="rell")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        ("[]", "not node-link"),
        ({"nodes": [], "relationships": []}, "not node-link"),
        ({"nodes": ["a"], "edges": []}, "/nodes must be a list of objects"),
        ({"nodes": [], "edges": [{"a": 1}], "links": [{"b": 1}]}, "both 'edges' and 'links'"),
        ({"nodes": [{"id": "a"}, {}], "edges": []}, "/nodes/1 has no 'id'"),
        ({"nodes": [{"id": "a"}], "edges": [{"from": "a"}]}, "/edges/0 has no 'source'"),
        ({"nodes": [{"id": 1, "v": 1}, {"id": "1", "v": True}], "edges": []}, "Two different nodes have the id '1'"),
        ({"nodes": [{"name": "a"}], "links": [link("a", "a")]}, "--id-from"),
        ({"nodes": [{"n": "1"}, {"n": "0"}], "links": [link("1", "0")]}, "an edge names '1'"),
        ({"nodes": [{"n": 1}, {"n": 2}], "links": [link(1, 2)]}, "an edge names 2"),
        ({"nodes": [{"n": 1}, {"n": 0}], "links": [link(1, 0)]}, "could mean their 'n'"),
        (xml(AB, edges="both"), "neither directed nor undirected"),
        ({"nodes": [{"id": "a\n"}], "edges": []}, "no control"),
        ({"nodes": [{"id": "a" * 513}], "edges": []}, "1 to 512"),
        ({"nodes": [{"id": "a", "labels": [{}]}], "edges": []}, "label or type {}"),
        ({"nodes": [{"id": "a", "v": [float("nan")]}], "edges": []}, "node 'a' .* 'v/0'"),
        ({"nodes": [{"id": "a", "v": json.loads("[" * 60 + "]" * 60)}], "edges": []}, "64 levels"),
        ('{"nodes": [{"id": "a", "v": "\\ud800"}], "edges": []}', "surrogate"),
        ({"nodes": [{"id": "a", "v": 1, "properties": {"v": 2}}], "edges": []}, "two values for 'v'"),
        ('{"nodes": [{"id": "a", "v": 1, "v": 2}], "edges": []}', "'v' appears twice"),
        (xml(AB)[:-5], "line 1"),
        ("<gexf/>", "starts with <gexf>"),
        (xml("</graph><graph>"), "this has 2"),
        (xml("<hyperedge/>"), "hyperedge"),
        (xml("<node/>"), "<node> has no 'id'"),
        (xml('<node id="a"><data key="v">1</data></node>'), "no <key> declares 'v'"),
        (with_value("int", "1,5"), "node 'a' .*1,5"),
        (with_value("boolean", "yes"), "declared as boolean, and 'yes' is not"),
        (with_value("double", "INF"), "'v'. This number is not finite"),
        (with_value("string", "a <b>bold</b> claim"), "'v' holds XML elements"),
        (with_value("string", 'a</data><data key="v">b'), "'v' is given twice"),
        (with_value("date", "x"), "unknown type"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_refusal_names_its_cause(content, cause):
    with pytest.raises(GraphFileError, match=cause):
        read(content)
