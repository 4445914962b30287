"""The reader of captured folders: damage is refused by name, and no lie is taken on trust."""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from syncledger.domain.values import fingerprint
from syncledger.settlement import steps
from syncledger.settlement.documents import File, Request, Settlement, Snapshot
from syncledger.settlement.folder import BadFile
from tests.settlement.captures import conclude, forge, gaps, rebind, reseal

ANSWERS = [f"evidence/{n}-{name}.json" for n, name in enumerate(["ledger", *["foundation", "graph"] * 2, "ledger"], 1)]
FILES = ["request.json", "snapshot.json", "receipt.json", *ANSWERS]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
WORDS = st.sampled_from(["applied", "skipped", "pending", "cancelled", "graph", "foundation", "lease", "not_sent"])
VALUES = WORDS | st.recursive(SCALARS, lambda part: st.lists(part) | st.dictionaries(WORDS, part), max_leaves=3)


@contextmanager
def refused(path, saying=""):
    with pytest.raises(BadFile) as raised:
        yield
    assert raised.value.path == path
    assert saying in str(raised.value)


@contextmanager
def copy_of(folder):
    with tempfile.TemporaryDirectory() as scratch:
        yield shutil.copytree(folder, Path(scratch) / "copy")


def verify(folder):
    return steps.verify(folder / "receipt.json")


def places(value, path=()):
    for step, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, step)
        yield from places(part, (*path, step))


def test_a_moved_folder_verifies_and_writing_again_changes_nothing(originals, folder):
    before = {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*.*")}
    assert conclude(folder).digest == verify(originals[0]).digest != verify(originals[1]).digest
    assert {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*.*")} == before
    assert len(before) == len(FILES)


def test_other_content_is_never_replaced_and_nothing_is_written_elsewhere(folder):
    for output in (folder / "receipt.json", folder / "request.json", folder.parent / "snapshot.json"):
        with refused(output):
            steps.observe(folder / "request.json", output)
    assert verify(folder).complete
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_missing_or_not_a_plain_one_is_named(originals, folder, name):
    path = folder / name
    path.unlink()
    with refused(path, "No such file"):
        verify(folder)
    path.symlink_to(originals[0] / name)
    with refused(path, "symbolic link"):
        verify(folder)
    path.unlink()
    os.mkfifo(path)
    with refused(path, "regular file"):
        verify(folder)


def test_a_linked_folder_of_evidence_is_refused(originals, folder):
    shutil.rmtree(folder / "evidence")
    (folder / "evidence").symlink_to(originals[0] / "evidence")
    with refused(folder / "evidence", "symbolic link"):
        verify(folder)


@pytest.mark.parametrize("path", ["../moved/snapshot.json", "{}/snapshot.json", "", "snapshot.json\0"])
def test_a_path_that_leaves_the_folder_is_refused(folder, path):
    path = path.format(folder)
    reseal(folder / "receipt.json", Settlement, lambda old: replace(old, snapshot=replace(old.snapshot, path=path)))
    with refused(folder / path, "not a plain path inside"):
        verify(folder)


@settings(max_examples=200)
@given(st.sampled_from(FILES), st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3))
def test_any_changed_byte_is_named(originals, name, where, dropped, added):
    with copy_of(originals[0]) as folder:
        data = (folder / name).read_bytes()
        at = int(where * len(data))
        changed = data[:at] + added + data[at + dropped :]
        (folder / name).write_bytes(changed if changed != data else data + b" ")
        with refused(folder / name):
            verify(folder)


@pytest.mark.parametrize(("name", "key"), [("request.json", "mode"), (ANSWERS[0], "state"), (ANSWERS[1], "fence")])
def test_a_repeated_key_is_refused_even_under_a_true_fingerprint(folder, name, key):
    path = folder / name
    path.write_text(path.read_text().replace(f'"{key}":', f'"{key}":0,"{key}":', 1))
    if name in ANSWERS:
        rebind(folder)
    with refused(path, f"{key!r} is repeated"):
        conclude(folder)


@pytest.mark.parametrize("name", FILES[:2] + ANSWERS)
def test_a_file_of_another_decision_is_named(originals, folder, name):
    shutil.copy(originals[1] / name, folder / name)
    with refused(folder / name, "fingerprint that"):
        verify(folder)
    if name in ANSWERS:
        rebind(folder)
        with refused(folder / name, "another decision"):
            conclude(folder)


def test_one_authority_cannot_speak_for_another(folder):
    shutil.copy(folder / ANSWERS[2], folder / ANSWERS[1])
    rebind(folder)
    with refused(folder / ANSWERS[1], "another decision or store"):
        conclude(folder)


@pytest.mark.parametrize(
    "lie",
    [
        lambda old: replace(old, exchanges=old.exchanges[:-1]),
        lambda old: replace(old, exchanges=old.exchanges[:-1] + old.exchanges[:1]),
        lambda old: replace(old, binding=replace(old.binding, mode="direct")),
        lambda old: replace(old, binding=replace(old.binding, executors=())),
    ],
)
def test_a_request_cannot_leave_out_or_rebind_anything(folder, lie):
    reseal(folder / "request.json", Request, lie)
    with refused(folder / "request.json"):
        conclude(folder)


def test_a_stored_verdict_or_snapshot_is_derived_again(folder):
    forge(folder, "*-ledger", ("decision", "outbox", "acked_at"), None)
    honest = conclude(folder)
    settled = {"verdict": "SETTLED", "complete": True, "missing_evidence": []}
    reseal(folder / "receipt.json", Settlement, lambda old: replace(old, **settled))
    with refused(folder / "receipt.json", "not the receipt"):
        verify(folder)

    reseal(folder / "snapshot.json", Snapshot, lambda old: replace(old, authorities={}))
    bound = File("snapshot.json", fingerprint((folder / "snapshot.json").read_bytes()))
    reseal(folder / "receipt.json", Settlement, lambda _: replace(honest, snapshot=bound))
    with refused(folder / "snapshot.json", "not the snapshot"):
        verify(folder)


@pytest.mark.parametrize(
    ("pattern", "place", "value", "store", "gap"),
    [
        ("6-ledger", ("instance",), "another", "ledger", "instance_changed"),
        ("3-graph", ("instance",), "another", "graph", "instance_changed"),
        ("6-ledger", ("decision", "outbox", "holders"), [], "ledger", "executors_differ"),
        ("6-ledger", ("decision", "outbox", "id"), "another", "ledger", "not_acked"),
        ("*-ledger", ("decision", "outbox", "acked_at"), None, "ledger", "not_acked"),
        ("*-ledger", ("decision", "status"), "cancelled", "ledger", "records_disagree"),
        ("*-ledger", ("decision", "sync_records", 0, "authority"), "other", "ledger", "records_disagree"),
        ("*-ledger", ("decision", "sync_records", 1, "state"), "cancelled", "foundation", "effect_denied"),
        ("*-foundation", ("post_state", "lease", "holders", 0, "executor"), "x", "foundation", "executors_differ"),
        ("*-foundation", ("held", 2, "receipt"), None, "foundation", "lease_not_released"),
        ("*-foundation", ("held", 0, "receipt"), None, "foundation", "receipt_lost"),
        ("3-graph", ("held", 1, "receipt", "id"), "another", "graph", "receipt_mismatch"),
        ("*-graph", ("held", 1, "receipt", "decision_fingerprint"), "sha256:0", "graph", "receipt_mismatch"),
        ("*-graph", ("post_state",), None, "graph", "no_post_state"),
    ],
)
def test_answers_that_do_not_agree_settle_nothing(folder, pattern, place, value, store, gap):
    forge(folder, pattern, place, value)
    assert (store, gap) in gaps(conclude(folder))


@pytest.mark.parametrize(
    ("store", "place", "state", "status", "gap"),
    [
        ("graph", 0, "cancelled", "cancelled", ("foundation", "out_of_order")),
        ("foundation", 1, "skipped", "applied", ("ledger", "records_disagree")),
    ],
)
def test_a_step_cannot_be_passed_over_however_well_it_is_fenced(folder, store, place, state, status, gap):
    forge(folder, f"*-{store}", ("held", 1, "receipt"), None)
    forge(folder, f"*-{store}", ("held", 1, "fence"), 1)
    forge(folder, f"*-{store}", ("post_state", "traces"), [])
    for name, value in {"state": state, "effect": "not_committed"}.items():
        forge(folder, "*-ledger", ("decision", "sync_records", place, name), value)
    for name, value in {"state": status, "status": status, "effect": "partial"}.items():
        forge(folder, "*-ledger", ("decision", name), value)
    assert gaps(conclude(folder)) == {gap}


def test_a_frozen_decision_is_hashed_again(folder):
    forge(folder, "1-ledger", ("decision", "frozen", "reviewer"), "another")
    with refused(folder / ANSWERS[0], "does not match its fingerprint"):
        conclude(folder)


@settings(max_examples=150)
@given(st.sampled_from(["ledger", "graph", "foundation"]), st.integers(0, 1000), VALUES)
def test_any_value_in_an_answer_gives_a_verdict_or_names_a_file(originals, store, choice, value):
    with copy_of(originals[0]) as folder:
        found = list(places(json.loads(min(folder.glob(f"evidence/*-{store}.json")).read_bytes())))
        forge(folder, f"*-{store}", found[choice % len(found)], value)
        with suppress(BadFile):
            steps.observe(folder / "request.json", folder / "snapshot.json")
        if (folder / "snapshot.json").exists():  # what was observed can always be judged and verified
            conclude(folder)


@pytest.mark.parametrize(
    "data", [b"", b"[" * 100_000, b"\xff\xfe{\0}\0", b"9" * 5_000, b'{"\\ud800":NaN}', b"null"], ids=range(6)
)
def test_what_is_not_a_document_is_named(folder, data):
    (folder / "receipt.json").write_bytes(data)
    with refused(folder / "receipt.json", "damaged"):
        verify(folder)
