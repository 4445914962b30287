"""A reviewer sees a further authority's change wherever they approve it."""

from syncledger import Client
from tests.commands.terminal import run
from tests.console.visitors import Visitor, panel
from tests.support.remote import add


def test_a_change_from_the_client_is_shown_in_the_terminal_and_the_console(project):
    change = {"search": [add("d", "<b>Zanzibar</b>")]}
    with Client(project.url, project.keys["proposer"], project.id) as client:
        filed = client.propose("", evidence_ids=[project.evidence_id], changes=change, ordering_keys={"search": ["d"]})
    assert filed["ordering_keys"] == {"search": ["d"]}
    assert project.get(f"/proposals/{filed['id']}/preview")["unchecked"] == ["search"]
    shown = run(project, "proposals", "show", filed["id"]).stdout
    assert ("<b>Zanzibar</b>" in shown, "! search cannot be asked beforehand" in shown) == (True, True)

    with Visitor(project.url) as visitor:
        visitor.sign_in(project.keys["reviewer"])
        assert "&lt;b&gt;Zanzibar" in visitor.get(panel(project, filed)).text
        assert project.approve(filed)["status"] == "applied"
        assert "&lt;b&gt;Zanzibar" in visitor.get(panel(project, filed)).text
