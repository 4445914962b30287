from contextlib import ExitStack

import pytest

from tests.support.pooler import pooler


@pytest.fixture
def cleanup():
    with ExitStack() as cleanup:
        yield cleanup


@pytest.fixture(params=["direct", "pgbouncer"])
def reach(request, program, cleanup):
    """Makes of a server's URL the one to give to the service."""
    if request.param == "direct":
        return lambda url: url
    return lambda url: cleanup.enter_context(pooler(program("pgbouncer"), url))
