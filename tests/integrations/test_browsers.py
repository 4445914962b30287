"""CORS, the settings that a product UI needs, and its page in the manual."""

from pathlib import Path

import pytest
from pydantic import ValidationError

from syncledger.settings import Settings
from tests.support.pages import check_commands

ALLOWED = "access-control-allow-origin"


@pytest.mark.parametrize(("origin", "status"), [("http://localhost:5173", 200), ("http://localhost:5174", 400)])
def test_only_named_origins_pass_the_preflight(stack, http, origin, status):
    headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "PUT",
        "Access-Control-Request-Headers": "authorization, content-type, idempotency-key, last-event-id",
    }
    answer = http.options(f"{stack.url}/v1/me", headers=headers)
    assert (answer.status_code, answer.headers.get(ALLOWED)) == (status, origin if status == 200 else None)


def test_a_browser_can_read_errors_too(stack, project):
    origin = {"Origin": "https://app.example.com"}
    answers = [
        project.request("GET", "", headers=origin),
        project.request("GET", "", by=None, headers=origin),
        project.request("GET", "/nowhere", headers=origin),
        project.request("PATCH", "", headers=origin),
        project.request("GET", "?typo=1", headers=origin),
    ]
    stack.proxies["ledger"].cut()
    answers.append(project.request("GET", "", headers=origin))
    assert [answer.status_code for answer in answers] == [200, 401, 404, 405, 422, 503]
    assert {answer.headers[ALLOWED] for answer in answers} == {origin["Origin"]}
    assert answers[-1].headers["access-control-expose-headers"] == "Retry-After, WWW-Authenticate, X-Request-Id"


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"oidc_issuer": "https://id.example.com"}, "set both"),
        ({"oidc_audience": "syncledger"}, "set both"),
        ({"oidc_issuer": "http://id.example.com", "oidc_audience": "syncledger"}, "https://"),
        *(({"cors_origins": each}, "origins such as") for each in ("*", "null", "a.example", "https://a.example/")),
    ],
)
def test_unsafe_settings_are_refused(settings, told):
    with pytest.raises(ValidationError, match=told):
        Settings(**settings)


def test_origins_are_spelled_as_browsers_send_them():
    origins = Settings(cors_origins="https://App.example.com:443,http://[::1]:8080").cors_origins
    assert origins == ["https://app.example.com", "http://[::1]:8080"]


def test_the_how_to_does_what_it_says(stack, issuer, program):
    program("curl"), program("jq")
    page = (Path(__file__).parents[2] / "docs" / "product-ui.md").read_text()
    check_commands(page, stack, TOKEN=issuer.token("248289761001"))
