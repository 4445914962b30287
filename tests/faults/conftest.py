import pytest


@pytest.fixture
def stack(hasty_stack):
    return hasty_stack
