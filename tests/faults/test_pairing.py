"""A second installation is pointed at stores that already have a ledger."""

import os
import subprocess
import sys

import pytest

from tests.support.project import Project, memory
from tests.support.remote import HttpStack
from tests.support.stack import Stack


@pytest.mark.parametrize("kind", [Stack, HttpStack])
def test_a_store_serves_one_ledger_until_it_is_taken_over(http, kind):
    with kind() as first, Stack(serve=False) as second:
        ours = Project(first, http)
        ours.apply(memory("create", "m", content="ours"))
        shared = {name: value for name, value in first.settings.items() if name.startswith("FOUNDATION")}
        theirs = Project(second, http, second.add_replica(**shared).handle.url, authorities=["graph"])
        theirs.id, theirs.keys = ours.id, dict.fromkeys(theirs.keys, second.admin_key)

        assert "another ledger" in theirs.put("", {"scopes": ["theirs"]}, expect="authority_unavailable")["detail"]
        theirs.put("", {"authorities": ["graph"]}, expect=201)
        theirs.memory("m", expect="authority_unavailable")
        theirs.archive("m", expect="authority_unavailable")
        theirs.until_health(foundation=False)
        assert (ours.get("/registration")["scopes"], ours.memory("m")["state"]) == (["default"], "active")

        proposal = ours.proposal()
        settings = {f"SYNCLEDGER_{name}": value for name, value in (second.settings | shared).items()}
        subprocess.run(
            [sys.executable, "-m", "syncledger", "stores", "pair", "foundation"], env=os.environ | settings, check=True
        )
        theirs.until_health(foundation=True)
        assert theirs.memory("m")["content"] == "ours"
        ours.until_health(foundation=False)
        decision = ours.approve(proposal, expect=202)
        assert (decision["status"], decision["reason"]) == ("applied_with_foundation_degraded", "store_not_ours")
