import pytest


@pytest.fixture
def stack(either_stack):
    return either_stack
