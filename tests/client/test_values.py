"""What the client makes of values on their way out and back."""

import importlib
import json
import pkgutil
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import get_args, get_origin, get_type_hints, is_typeddict
from uuid import UUID, uuid4

import pytest

from syncledger import Client, problems
from syncledger.api import views
from syncledger.client.times import FIELDS
from tests.support.project import Project
from tests.support.remote import THREE


def type_with_times(hint):
    """The name of the datetime, or of the view that holds one, which this hint stands for."""
    if hint is datetime or is_typeddict(hint):
        return hint.__name__ if hint is datetime or fields_with_times(hint) else None
    found = set(filter(None, map(type_with_times, get_args(hint))))
    assert not found or (len(found) == 1 and get_origin(hint) is not dict), f"with_times cannot follow {hint}"
    return found.pop() if found else None


def fields_with_times(view):
    return {name: inner for name, hint in get_type_hints(view).items() if (inner := type_with_times(hint))}


def declared_times():
    modules = [
        importlib.import_module(f"{views.__name__}.{each.name}") for each in pkgutil.iter_modules(views.__path__)
    ]
    every = {each.__name__: each for module in modules for each in vars(module).values() if is_typeddict(each)}
    return {name: fields for name, view in sorted(every.items()) if (fields := fields_with_times(view))}


def test_the_table_of_times_is_what_the_views_declare():
    declared = declared_times()
    assert declared == FIELDS, f"paste this into client/times.py:\n{json.dumps(declared)}"


def test_a_further_authority_s_change_comes_back_untouched(http_stack, http):
    project = Project(http_stack, http, authorities=THREE)
    change = {"works_at": "Acme", "at": "2020-01-01T00:00:00Z", "items": [{"created_at": "2020-01-01"}], "since": ""}
    client = Client(project.url, project.keys["proposer"], project.id, http=http)
    proposal = client.propose("Hi", evidence_ids=[project.evidence_id], changes={"search": change})
    assert client.preview(proposal["id"])["further"] == proposal["changes"] == {"search": change}


def test_times_are_datetimes_at_any_depth_and_in_lists(project, connect):
    reviewer = connect("reviewer")
    [reviewed] = reviewer.decide_all([(project.proposal(), "approve", "Checked.")])["items"]
    for decision in (reviewed["decision"], next(reviewer.decisions())):
        assert decision["frozen"]["decided_at"].tzinfo == UTC
        assert decision["sync_records"][0]["receipt"]["applied_at"].tzinfo == UTC


def test_dates_and_uuids_are_sent_as_text(connect):
    client, id = connect("proposer"), uuid4()
    sent = [date(2020, 5, 2), time(9, 30), datetime(2020, 5, 2, tzinfo=UTC), id]
    evidence = client.add_evidence(sent, idempotency_key=id)
    assert evidence["content"] == ["2020-05-02", "09:30:00", "2020-05-02T00:00:00+00:00", str(id)]
    assert client.get_evidence(UUID(evidence["id"])) == client.add_evidence(sent, idempotency_key=str(id)) == evidence


@pytest.mark.parametrize("value", [Decimal("0.1"), b"x", {1}], ids=["Decimal", "bytes", "set"])
def test_a_value_with_no_obvious_json_is_not_guessed_at(connect, value):
    with pytest.raises(TypeError, match=f"A {type(value).__name__} cannot be sent"):
        connect("proposer").add_evidence(value)


def test_an_idempotency_key_is_as_long_as_its_letters(connect):
    file = connect("proposer").add_evidence
    first, again, other = (file("x", idempotency_key="由" * 511 + last)["id"] for last in "aab")
    assert first == again != other
    with pytest.raises(problems.InvalidRequest, match="512"):
        file("x", idempotency_key="由" * 513)
