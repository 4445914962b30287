"""`syncledger authority check`, and the same suite on the bundled stores."""

import asyncio
import json

import pytest

from syncledger.authorities.remote.conformance import Samples, check
from syncledger.authorities.remote.description import describe
from syncledger.settings import Settings
from syncledger.workflow.service import Service
from tests.commands.terminal import run
from tests.support.project import Project, memory, node
from tests.support.remote import ROOT, sample
from tests.support.stranger import NAME, TOKEN, Stranger


@pytest.fixture
def note(tmp_path):
    (tmp_path / "note.json").write_text('{"text": "{{unique}}"}')
    return tmp_path / "note.json"


def checked(project, url, token, *options, exit=0):
    done = run(project, "authority", "check", url, *options, exit=exit, AUTHORITY_TOKEN=token)
    assert token not in done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_example_passes(stack, http):
    samples = "--sample", sample("sample"), "--refused", sample("refused")
    assert checked(Project(stack, http), stack.search_service.handle.url, stack.token, *samples).count("\nok ") == 10


def test_an_authority_with_none_of_our_code_passes(project, note):
    with Stranger() as stranger:
        assert "Pass --refused" in checked(project, stranger.url, TOKEN, "--sample", note)


def checking_the_name(stranger, accepted):
    def health(handler, answer):
        handler.send(answer, 200 if handler.headers["Syncledger-Authority"] in accepted else 403)

    stranger.replies["health"] = health


def test_an_empty_name_is_never_sent(project, note):
    with Stranger() as stranger:
        checking_the_name(stranger, [None, NAME])
        assert "FAIL" not in checked(project, stranger.url, TOKEN, "--sample", note)


def test_an_authority_that_insists_on_its_name_is_given_it(project, note):
    with Stranger() as stranger:
        assert "is 'notes', not 'x'" in checked(project, stranger.url, TOKEN, "--sample", note, "--name", "x", exit=1)
        checking_the_name(stranger, [NAME])
        assert "with --name" in checked(project, stranger.url, TOKEN, "--sample", note, exit=4)
        assert "FAIL" not in checked(project, stranger.url, TOKEN, "--sample", note, "--name", NAME)


def test_the_token_is_not_sent_in_the_clear(project, tmp_path):
    url, missing = "http://search.invalid", tmp_path / "missing.json"  # so that neither run can get as far as sending
    assert "unencrypted" in checked(project, url, TOKEN, "--sample", missing, exit=2)
    assert "cannot read" in checked(project, url, TOKEN, "--sample", missing, "--private-network", exit=2)


def test_an_authority_with_no_fence_fails(project, note):
    with Stranger(fences=False) as stranger:
        said = checked(project, stranger.url, TOKEN, "--sample", note, exit=1)
    assert "FAIL  late attempt after a fence: The answer to an attempt behind the fence must be fenced" in said
    assert "ok    duplicate" in said


def test_what_keeps_a_check_from_starting_is_said_in_a_line(project, note):
    with Stranger() as stranger:
        assert "refused our credentials" in checked(project, stranger.url, "wrong", "--sample", note, exit=4)
        assert "cannot read a JSON change" in checked(project, stranger.url, TOKEN, "--sample", __file__, exit=2)
        stranger.replies["health"] = lambda handler, _: handler.send({"name": "notés"})
        assert "name must be ASCII" in checked(project, stranger.url, TOKEN, "--sample", note, exit=1)
    assert "http:// or https://" in checked(project, "search:80", TOKEN, "--sample", note, exit=2)


@pytest.mark.parametrize(("store", "over_http"), [("graph", False), ("foundation", False), ("foundation", True)])
def test_the_bundled_stores_pass(stack, http, store, over_http):
    project = Project(stack, http)
    create = memory("create", "{{unique}}", content=1)
    proposal = project.propose(node("{{unique}}"), create)
    accepted = project.stores().changes[proposal["change_fingerprints"][store]].encode()
    refused = json.dumps({"operations": [create, create]}).encode() if store == "foundation" else None
    foundation_url = stack.foundation_service.handle.url if over_http else stack.store_urls["foundation"]
    settings = Settings(
        database_url=stack.store_urls["ledger"], foundation_url=foundation_url, foundation_token=stack.token
    )

    async def faults():
        service = Service(settings)
        try:
            return [
                fault
                async for _, fault in check(service.links[store].authority, Samples(accepted, refused, project.id), 5)
            ]
        finally:
            await service.close()

    assert asyncio.run(faults()) == [None] * 9


def test_the_committed_description_is_current():
    assert describe() == json.loads((ROOT / "openapi" / "authority.json").read_text()), "run `make openapi`"
