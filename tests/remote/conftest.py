import pytest

from tests.support.remote import THREE


@pytest.fixture
def stack(http_stack):
    return http_stack


@pytest.fixture
def project(new_project):
    project = new_project(authorities=THREE)
    project.heal()
    return project
