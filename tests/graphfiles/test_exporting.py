"""What export writes, as other tools and import read it."""

import gzip
import json
import re
from xml.etree import ElementTree

import igraph
import networkx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from syncledger.domain.values import canonical
from syncledger.graphfiles import files
from syncledger.graphfiles.model import Edge, Graph, Node
from tests.commands.terminal import run, run_json
from tests.graphfiles.support import DATA, approve, read, stored
from tests.support.project import edge, merge, node

_MEANINGFUL = "id labels labelV label labelE type key source target properties data attributes SUID syncledger.id"
_TRICKY = "", " ", "0", "1", "n0", "n1", "a b", "a_x0020_b", "[1]", "{}", ":", "<&\"'>", "由"
texts = st.sampled_from(_TRICKY) | st.text(max_size=4)
names = st.sampled_from([*_MEANINGFUL.split(), "v"]) | st.just("v") | texts
ids = texts.filter(lambda text: text and not re.search("[\x00-\x1f\x7f-\x9f\ufffe\uffff]", text))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(names, scalars, max_size=2)
attributes = st.dictionaries(names, values, max_size=4)


@st.composite
def graphs(draw):
    labels = st.lists(texts.filter(bool), max_size=2, unique=True)
    nodes = draw(st.dictionaries(ids, st.builds(Node, labels, attributes), max_size=4))
    if not nodes:
        return Graph()
    ends = st.sampled_from(list(nodes))
    return Graph(nodes, draw(st.dictionaries(ids, st.builds(Edge, ends, ends, ids, attributes), max_size=4)))


def written(graph, path):
    files.write(graph, path, files.format_of(path))
    return path


def check_against_the_schema(path):
    """The rules of GraphML's schema for the elements that export uses."""
    root = ElementTree.parse(path).getroot()
    *keys, graph = root
    assert [each.tag.rpartition("}")[2] for each in root] == ["key"] * len(keys) + ["graph"]
    assert graph.get("edgedefault") == "directed"
    for element in root.iter():
        for name in {"id", "source", "target", "key", "attr.name"} & set(element.keys()):
            token = element.get(name)
            assert token and ElementTree.fromstring(f"<_{token.replace(':', '')}/>").tag == f"_{token.replace(':', '')}"
    for group in (keys, graph.findall("{*}node"), graph.findall("{*}edge")):
        assert len({each.get("id") for each in group}) == len(group)
    node_ids = {each.get("id") for each in graph.iterfind("{*}node")}
    assert {each.get(end) for each in graph.iterfind("{*}edge") for end in ("source", "target")} <= node_ids
    types = {key.get("id"): key.get("attr.type") for key in keys}
    patterns = {"boolean": "true|false", "long": r"-?\d+", "double": r"-?[\d.]+(e[+-]\d+)?", "string": "(?s).*"}
    for data in graph.iterfind("*/{*}data"):
        assert re.fullmatch(patterns[types[data.get("key")]], data.text or "")


@pytest.mark.parametrize("name", ["out.json", "out.graphml"])
@given(graph=graphs())
def test_any_graph_comes_back_the_same(tmp_path_factory, name, graph):
    back = read(written(graph, tmp_path_factory.getbasetemp() / name))
    assert canonical(back) == canonical(graph)  # with no note, and where 1, 1.0 and true differ


@given(graph=graphs())
@example(graph=Graph({"a": Node([], {"v": 5e-324, "w": 1.7976931348623157e308})}))
def test_igraph_networkx_and_the_schema_accept_any_graph(tmp_path_factory, graph):
    file = written(graph, tmp_path_factory.getbasetemp() / "out.graphml")
    check_against_the_schema(file)
    size = len(graph.nodes), len(graph.edges)
    found = igraph.Graph.Read_GraphML(str(file))
    assert (found.vcount(), found.ecount()) == size
    as_json = json.loads(written(graph, file.with_suffix(".json")).read_bytes())
    for found in (networkx.read_graphml(file), networkx.node_link_graph(as_json)):
        assert (len(found), found.number_of_edges()) == size


def test_other_tools_see_the_values_and_keep_the_ids(project, tmp_path):
    project.apply(
        node("Ada Lovelace", "Person", score=1, vip=True),
        node("bob", score=0.5, vip=False),
        edge("e 1", "Ada Lovelace", "bob"),
    )
    run(project, "export", file := tmp_path / "out.graphml")
    check_against_the_schema(file)
    seen = igraph.Graph.Read_GraphML(str(file))
    assert (seen.vs["score"], seen.vs["vip"], seen.es["type"]) == ([1, 0.5], [True, False], ["KNOWS"])
    assert seen.vs[0]["syncledger.id"] == "Ada Lovelace"
    seen.write_graphml(str(by_igraph := tmp_path / "igraph.graphml"))
    assert read(by_igraph, id_from="id").edges["e 1"].shape == ("Ada Lovelace", "bob", "KNOWS")

    seen = networkx.read_graphml(file)
    assert seen.nodes["bob"] == {"labels": "", "score": 0.5, "vip": False}
    networkx.write_graphml(seen, file)
    assert read(file).edges["e 1"].shape == ("Ada Lovelace", "bob", "KNOWS")


@pytest.mark.parametrize("name", ["out.json", "out.graphml.gz"])
def test_an_export_imports_as_the_same_graph(project, tmp_path, name):
    project.apply(*_operations())
    file = tmp_path / name
    assert run_json(project, "export", file, by="viewer") == {"revision": 1, "nodes": 3, "edges": 2}
    assert name.endswith("json") or gzip.decompress(file.read_bytes()).startswith(b"<?xml")
    approve(project, run_json(project, "import", file, "--graph", "copy", by="proposer")["filed"])
    for kind in ("nodes", "edges"):
        assert repr(stored(project, kind, "copy")) == repr(stored(project, kind))


@pytest.mark.parametrize("name", ["first-release.json", "first-release.graphml"])
def test_what_the_first_release_exported_imports_as_the_same_graph(project, name):
    project.apply(*_operations())
    found = run_json(project, "import", DATA / name, "--prune", by="proposer")
    assert (found["filed"], found["notes"], found["edges"]["unchanged"]) == ([], [], 2)


def test_a_failed_export_leaves_the_earlier_file(project, tmp_path):
    project.apply(node("a"), edge("e", "a", "a", "\0"))
    file = tmp_path / "out.graphml"
    file.write_text("earlier")
    assert "--force" in run(project, "export", file, exit=1).stderr
    assert "Export to .json" in run(project, "export", file, "--force", exit=1).stderr
    assert "named 'defualt'" in run(project, "export", file, "--force", "--graph", "defualt", exit=1).stderr
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def _operations():
    odd = {"nul": "a\0", "crlf": "a\r\nb", "pad": " x\n", "empty": "", "none": None, "deep": {"a": [1, 1.0]}}
    odd |= {"big": 2**70, "float": 1e20, "zero": -0.0, "yes": True, "<&>": "<&>", "": 1, "label": "L", "labelV": "V"}
    odd |= dict.fromkeys(("id", "labels", "source", "target", "key", "type", "properties"), "mine")
    return [
        node("a/由", "A", "B") | {"properties": odd},
        merge("0", "x:y", "[1]", yes="no", float=1),
        merge("bare", "\0"),
        edge("0", "0", "a/由", "co-worker") | {"properties": odd | {"labelE": "E"}},
        edge("1", "0", "a/由", "[1]", label="L", labels="[1]", labelE="E"),
    ]
