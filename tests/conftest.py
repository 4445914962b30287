import gc
import os
import shutil

import pytest
from hypothesis import settings

from tests.support.compose import ComposeStack
from tests.support.project import Project, new_http
from tests.support.remote import HttpStack
from tests.support.stack import HASTY, Stack

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--compose", action="store_true", help="run tests/outage against docker compose")
    parser.addoption("--http", action="store_true", help="run everything with Foundation as its own service")


def pytest_collection_finish():
    # The proxies are threads of this process. Walking all that is collected would stop them for half a deadline.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def calm_stack(request):
    """Default settings, and nothing ever fails."""
    with HttpStack() if request.config.getoption("--http") else Stack() as stack:
        yield stack


@pytest.fixture(scope="session")
def hasty_stack(request):
    """Short deadlines, with a proxy in front of each store."""
    kind = HttpStack if request.config.getoption("--http") else Stack
    with ComposeStack() if request.config.getoption("--compose") else kind(HASTY, proxied=True) as stack:
        yield stack


@pytest.fixture(scope="session")
def http_stack(request):
    """The same, with Foundation and a search index as services of their own."""
    if request.config.getoption("--compose"):
        pytest.skip("not in docker compose")
    with HttpStack(HASTY, proxied=True) as stack:
        yield stack


@pytest.fixture(params=["hasty_stack", "http_stack"], ids=["direct", "http"])
def either_stack(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def stack(calm_stack):
    return calm_stack


@pytest.fixture
def http():
    with new_http() as client:
        yield client


@pytest.fixture
def new_project(stack, http):
    """When the test ends, every project is held to the invariants, and every armed fault must have fired."""
    projects = []

    def make(**settings):
        projects.append(Project(stack, http, **settings))
        projects[-1].until_health(graph=True, foundation=True)
        return projects[-1]

    logged = len(stack.logs())
    yield make
    unfired = [fault for proxy in stack.proxies.values() for fault in proxy.faults if not fault.fired.is_set()]
    stack.heal()
    assert not unfired
    assert [found for project in projects for found in project.violations()] == []
    assert "Traceback" not in stack.logs()[logged:]


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture(scope="session")
def program():
    """Finds a program that is not ours. Without it a user's test is skipped, and CI's fails."""

    def find(name):
        if not shutil.which(name):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on PATH")
        return shutil.which(name)

    return find
