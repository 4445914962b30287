"""Reading a file with no service, and importing one into a project."""

import json
from pathlib import Path

from syncledger.graphfiles import files
from syncledger.graphfiles.model import Choices

DATA = Path(__file__).parent / "data"


def read(content, encoding="utf-8", **choices):
    """A path, a file's text, or what its JSON holds."""
    if isinstance(content, Path):
        return files.read(content.read_bytes(), files.format_of(content), Choices(**choices))
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    format = files.format_of(Path("a.graphml" if text.startswith("<") else "a.json"))
    return files.read(text.encode(encoding), format, Choices(**choices))


def edges(graph):
    return [(*edge.shape, edge.properties) for edge in (*graph.edges.values(), *graph.unnamed_edges)]


def properties(graph):
    return {id: node.properties for id, node in graph.nodes.items()}


def noted(graph):
    return " ".join(graph.notes)


def link(source, target, **attributes):
    return {"source": source, "target": target, **attributes}


def approve(project, ids):
    for id in ids:
        assert project.approve(project.get(f"/proposals/{id}"))["status"] == "applied"


def stored(project, kind, graph="default"):
    found = project.everything(f"/graphs/{graph}/{kind}", limit=1000)
    return {each.pop("id"): each for each in found if each.pop("decision_id")}
