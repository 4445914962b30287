"""A store's token is not sent where others could read it. Only settings are read here; nothing connects."""

import pytest
from pydantic import ValidationError

from syncledger.settings import Settings

TOKEN = "t" * 32
STORES = {
    "FOUNDATION_URL": lambda url: {"database_url": "postgresql:///l", "foundation_url": url, "foundation_token": TOKEN},
    "AUTHORITIES__SEARCH__URL": lambda url: {"authorities": {"search": {"url": url, "token": TOKEN}}},
}


@pytest.mark.parametrize("variable", STORES)
@pytest.mark.parametrize("host", ["store:8001", "192.0.2.1", "[2001:db8::1]", "127.0.0.1.invalid", "localhost.invalid"])
def test_plain_http_beyond_loopback_needs_the_operator_s_word(variable, host):
    with pytest.raises(ValidationError, match=rf"SYNCLEDGER_{variable} .*unencrypted.*PRIVATE_NETWORK") as raised:
        Settings(**STORES[variable](f"http://{host}"))
    assert TOKEN not in str(raised.value)
    Settings(**STORES[variable](f"http://{host}"), private_network=True)
    Settings(**STORES[variable](f"https://{host}"))


@pytest.mark.parametrize("variable", STORES)
@pytest.mark.parametrize("host", ["localhost:8001", "LOCALHOST", "127.0.0.1", "127.0.0.2", "[::1]:8001"])
def test_loopback_needs_no_tls(variable, host):
    assert not Settings(**STORES[variable](f"http://{host}")).private_network
