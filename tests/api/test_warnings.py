"""A preview says what would leave an approval degraded."""

import pytest

from tests.commands.terminal import run
from tests.support.project import node


@pytest.mark.parametrize(
    ("registration", "reason"),
    [({"active": False}, "registration_inactive"), ({"scopes": ["other"]}, "scope_not_registered")],
)
def test_a_preview_warns_of_what_an_approval_then_meets(project, registration, reason):
    def warnings(proposal):
        return project.get(f"/proposals/{proposal['id']}/preview")["warnings"]

    proposal = project.proposal()
    assert warnings(proposal) == []
    project.register(**registration)
    assert warnings(project.propose(node("a"))) == []
    (warning,) = warnings(proposal)
    assert (warning["authority"], warning["reason"]) == ("foundation", reason)
    assert f"! would be degraded ({reason})" in run(project, "proposals", "show", proposal["id"]).stdout
    assert project.approve(proposal, expect=202)["reason"] == reason
