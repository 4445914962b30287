"""Settings and guards at both ends of a line."""

import pytest

from tests.commands.terminal import run
from tests.support.project import facts
from tests.support.remote import add, for_search

SECRET = "s3cret" * 6
DATABASES = {"DATABASE_URL": "postgresql://127.0.0.1:1/x", "FOUNDATION_URL": "postgresql://127.0.0.1:1/x"}


@pytest.mark.parametrize(
    ("command", "settings", "said"),
    [
        ("foundation serve", DATABASES, "SYNCLEDGER_FOUNDATION_TOKEN must be set"),
        ("foundation migrate", {"FOUNDATION_URL": "http://127.0.0.1:1"}, "must start with postgresql://"),
        ("migrate", DATABASES | {"FOUNDATION_URL": "http://127.0.0.1:1"}, "set SYNCLEDGER_FOUNDATION_TOKEN"),
        ("migrate", {"AUTHORITIES__A__URL": "http://127.0.0.1:1"}, "SYNCLEDGER_AUTHORITIES__A__TOKEN must be set"),
        ("migrate", {"AUTHORITIES__A__URL": f"http://me:{SECRET}@127.0.0.1:1"}, "__A__URL must be an http://"),
        ("migrate", {"AUTHORITIES__LEDGER__TOKEN": SECRET}, "__LEDGER may not be any of"),
        ("migrate", {"AUTHORITIES": "search"}, "SYNCLEDGER_AUTHORITIES"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_shown(project, command, settings, said):
    error = run(project, *command.split(), exit=2, **settings).stderr
    assert said in error
    assert SECRET not in error


def test_each_side_migrates_what_is_its_own(project, stack):
    assert run(project, "migrate", **stack.settings).stdout == "Up to date: ledger, graph\n"
    own = run(project, "foundation", "migrate", FOUNDATION_URL=stack.store_urls["foundation"])
    assert own.stdout == "Up to date: foundation\n"


def test_foundation_answers_only_liveness_without_its_token(stack, http):
    url, ours = stack.foundation_service.handle.url, {"Authorization": f"Bearer {stack.token}"}
    assert http.get(f"{url}/healthz").json() == {"status": "ok"}
    for call in ("apply", "health", "foundation/register"):
        for headers in ({}, {"Authorization": "Bearer é".encode()}):
            assert http.post(f"{url}/v1/{call}", json={}, headers=headers).status_code == 401
        assert http.post(f"{url}/v1/{call}", content=b"\xff", headers=ours).status_code == 400


@pytest.mark.parametrize("wrong", ["TOKEN", "URL"])
def test_a_wrong_token_or_another_authoritys_address_is_degraded_and_can_be_mended(project, stack, wrong):
    mistakes = {"TOKEN": SECRET, "URL": stack.foundation_service.handle.url}
    replica = stack.add_replica(**{f"AUTHORITIES__SEARCH__{wrong}": mistakes[wrong]})
    decision = project.approve(for_search(project, add("d")), expect=202, url=replica.handle.url)
    stack.remove_replica(replica)
    assert (facts(decision, "search"), decision["reason"]) == (("degraded", "not_committed", 1), "credentials_refused")
    assert project.retry(decision)["status"] == "applied"
    assert SECRET not in stack.logs()
    assert stack.token not in stack.logs()
