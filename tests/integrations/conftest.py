import pytest

from tests.support.issuer import Issuer
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="session")
def open_stack(issuer):
    """Single sign-on, CORS and MCP are on, and each store is behind a proxy."""
    settings = issuer.settings | {"CORS_ORIGINS": "https://app.example.com, http://localhost:5173", "MCP": "true"}
    with Stack(settings, proxied=True) as stack:
        yield stack


@pytest.fixture
def stack(open_stack):
    return open_stack


@pytest.fixture
def replica(stack):
    """Starts a replica with other settings, for this test only."""
    started = []

    def start(**settings):
        started.append(stack.add_replica(**settings))
        return started[-1].handle

    yield start
    for each in started:
        stack.remove_replica(each)


@pytest.fixture
def sign_in(issuer):
    """Makes someone a member, and keeps their token under their name."""

    def sign_in(project, name, *roles, **claims):
        project.put(f"/members/oidc:{name}", {"roles": roles}, expect=201)
        project.keys[name] = issuer.token(name, **claims)

    return sign_in
