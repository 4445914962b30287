"""How the issuer's keys are fetched, and which of them count."""

import asyncio

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from syncledger.domain.problems import IssuerUnavailable, Unauthenticated
from syncledger.workflow import issuer as ours
from syncledger.workflow.tokens import Rules, Tokens
from tests.support.certificates import Signer
from tests.support.issuer import AUDIENCE, Issuer


def verifier(issuer):
    """It fetches the keys anew for each token."""
    tokens = Tokens(ours.Issuer(issuer.url, refresh_seconds=0), Rules(AUDIENCE))
    return lambda token: asyncio.run(tokens.verify(token)).subject


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


def test_withdrawing_the_last_key_is_no_outage(issuer):
    verify, token = verifier(issuer), issuer.token()
    assert verify(token) == "oidc:ada"
    issuer.published.clear()
    with pytest.raises(Unauthenticated, match="does not publish"):
        verify(token)


@pytest.mark.parametrize("unusable", [{"kty": "oct", "alg": "none"}, {"kty": "oct"}, {"kty": "new"}])
def test_a_key_that_cannot_be_used_spoils_no_other(issuer, unusable):
    issuer.published.insert(0, unusable)
    assert verifier(issuer)(issuer.token()) == "oidc:ada"


@pytest.mark.filterwarnings("ignore:The RSA key is")
def test_a_short_rsa_key_is_refused(issuer):
    issuer.rotate(key=rsa.generate_private_key(65537, 1024))
    with pytest.raises(Unauthenticated, match="too short"):
        verifier(issuer)(issuer.token())


def test_plain_http_never_goes_through_a_proxy(issuer, monkeypatch):
    with Issuer() as proxy:
        for name, value in {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        assert (verifier(issuer)(issuer.token()), proxy.fetches) == ("oidc:ada", 0)


def test_an_https_issuer_needs_a_trusted_certificate(tmp_path, monkeypatch):
    signer = Signer(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    with Issuer(signer.serving()) as issuer:
        with pytest.raises(IssuerUnavailable):
            verifier(issuer)(issuer.token())
        monkeypatch.setenv("SSL_CERT_FILE", str(signer.file))
        assert verifier(issuer)(issuer.token()) == "oidc:ada"
