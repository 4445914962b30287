"""An authority at an https:// address."""

import asyncio
import socket

import pytest

from syncledger.authorities.remote.authority import RemoteAuthority
from syncledger.authorities.remote.line import Line
from syncledger.db.event_loop import EventLoop
from tests.support.certificates import Signer
from tests.support.project import Project, facts
from tests.support.stranger import NAME, TOKEN, Stranger


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    return Signer(tmp_path_factory.mktemp("trusted"))


@pytest.fixture(scope="module")
def stranger(signer):
    with Stranger(tls=signer.serving()) as stranger:
        yield stranger


@pytest.fixture(scope="module")
def stack(calm_stack):
    return calm_stack


@pytest.fixture(scope="module")
def url(stack, signer, stranger):
    settings = {"AUTHORITIES__NOTES__URL": stranger.url, "AUTHORITIES__NOTES__TOKEN": TOKEN}
    replica = stack.add_replica({"SSL_CERT_FILE": str(signer.file)}, **settings)
    yield replica.handle.url
    stack.remove_replica(replica)


@pytest.mark.parametrize("flaw", ["another signer", "another host"])
def test_nothing_is_sent_until_the_certificate_is_right(stack, http, url, signer, stranger, tmp_path, flaw):
    project, right = Project(stack, http, url, authorities=[NAME]), stranger.tls
    project.until_health(notes=True)
    logged, stranger.paths = len(stack.logs()), []
    stranger.tls = Signer(tmp_path).serving() if flaw == "another signer" else signer.serving("127.0.0.2")
    decision = project.approve(project.propose(changes={NAME: {"text": "A note."}}), expect=202)
    assert facts(project.retry(decision, expect=202), NAME) == ("pending", "not_committed", 2)
    assert "/v1/apply" not in stranger.paths
    assert "CERTIFICATE_VERIFY_FAILED" in stack.logs()[logged:]

    stranger.tls = right
    assert facts(project.retry(decision), NAME) == ("applied", "committed", 3)


def test_a_handshake_that_is_never_answered_leaves_no_connection_open():
    """A frozen store is probed every second, for as long as it stays so."""

    async def probe(server):
        line = Line(NAME, f"https://127.0.0.1:{server.getsockname()[1]}", TOKEN, 0.5)
        assert await RemoteAuthority(line).health()
        with server.accept()[0] as connection:
            connection.settimeout(10)
            while await asyncio.to_thread(connection.recv, 65536):
                pass
        await line.close()

    with socket.create_server(("127.0.0.1", 0)) as server, asyncio.Runner(loop_factory=EventLoop) as runner:
        runner.run(probe(server))
