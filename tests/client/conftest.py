import pytest

from syncledger import Client


@pytest.fixture
def connect(project, http):
    def make(role, url=None, **options):
        return Client(url or project.url, project.keys[role], project.id, **{"http": http} | options)

    return make
