import json

import pytest

from tests.commands.terminal import run_json


@pytest.fixture
def file(tmp_path):
    return tmp_path / "graph.json"


@pytest.fixture
def load(project, file):
    def load(nodes, links, *options, **top):
        nodes = [each if isinstance(each, dict) else {"id": each} for each in nodes]
        file.write_text(json.dumps({"nodes": nodes, "links": links, **top}))
        return run_json(project, "import", file, *options, by="proposer")

    return load
