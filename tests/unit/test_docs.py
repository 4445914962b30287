import re
from pathlib import Path

import pytest

from syncledger.domain.records import MOVES
from syncledger.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_state_diagram_is_the_codes_table():
    arrows = [f"    {before} --> {after}\n" for before, afters in MOVES.items() for after in afters]
    diagram = "stateDiagram-v2\n    [*] --> pending\n" + "".join(arrows) + "```"
    assert diagram in (ROOT / "docs/architecture.md").read_text(), f"paste this:\n{diagram}"


def test_every_setting_is_documented():
    page = (ROOT / "docs/running.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}" not in page] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], heading
