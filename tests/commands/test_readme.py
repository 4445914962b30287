from pathlib import Path

from tests.support.pages import check_commands

ROOT = Path(__file__).parents[2]


def test_the_walk_through_does_what_it_says(stack, program):
    program("curl"), program("jq")
    check_commands((ROOT / "README.md").read_text().split("## Walk-through")[1].split("\n## ")[0], stack)
