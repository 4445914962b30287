import shutil

import pytest

from tests.settlement.captures import capture, conclude, proofs
from tests.support.project import Project, new_http


@pytest.fixture(scope="session")
def originals(calm_stack, tmp_path_factory):
    """Two settled decisions of one project in executor mode."""
    with new_http() as http:
        project = Project(calm_stack, http, policy={"mode": "executor"})
        decisions = [project.retry(project.approve(project.proposal(), expect=202)) for _ in range(2)]
        folders = [capture(project, each, tmp_path_factory.mktemp("settled")) for each in decisions]
    assert [proofs(conclude(folder)) for folder in folders] == [["receipt"] * 4] * 2
    return folders


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals[0], tmp_path / "moved")
