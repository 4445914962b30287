import hashlib
import json
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_released_migration_has_changed():
    """A database that has run one would never see the change. Add a new migration instead."""
    lists = ROOT.glob("tests/migration/releases/*/migrations.json")
    released = [pair for each in lists for pair in json.loads(each.read_text()).items()]
    assert released
    assert [name for name, then in released if hashlib.sha256((ROOT / name).read_bytes()).hexdigest() != then] == []
