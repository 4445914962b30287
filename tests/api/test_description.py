import json
import subprocess
import sys
from typing import get_args

from syncledger.api.views.events import EVENT_DATA
from syncledger.domain.events import EventType
from syncledger.domain.frozen import Frozen
from syncledger.domain.problems import BY_CODE
from tests.support.contract import DESCRIPTION

OPERATIONS = [operation for path in DESCRIPTION["paths"].values() for operation in path.values()]


def test_the_committed_description_is_current():
    """Also with the client imported first, whose own problems the service never answers."""
    script = "import json, syncledger.client, syncledger.api.app as api; print(json.dumps(api.create_app().openapi()))"
    assert json.loads(subprocess.check_output([sys.executable, "-c", script])) == DESCRIPTION, "run `make openapi`"


def test_the_service_serves_it(stack, http):
    assert http.get(f"{stack.url}/openapi.json").json() == DESCRIPTION


def test_it_has_just_the_fields_of_the_frozen_decision():
    assert tuple(DESCRIPTION["components"]["schemas"]["FrozenDecision"]["required"]) == Frozen.__struct_fields__


def test_operation_ids_are_distinct():
    assert len({operation["operationId"] for operation in OPERATIONS}) == len(OPERATIONS)


def test_every_problem_that_a_route_can_answer_has_an_example():
    answers = [answer["content"] for operation in OPERATIONS for answer in operation["responses"].values()]
    shown = {code for each in answers for code in each.get("application/problem+json", {}).get("examples", ())}
    assert BY_CODE.keys() - shown == {"method_not_allowed", "internal_error"}


def parts(value, path=()):
    if isinstance(value, dict):
        yield path, value
    for name, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if name not in ("examples", "default", "security"):
            yield from parts(part, (*path, name))


def test_a_generated_client_has_no_unknown_type():
    untyped = [
        path
        for path, part in parts(DESCRIPTION)
        if part.keys() <= {"title", "description", "default"}
        or (part.get("type") == "object" and not {"properties", "additionalProperties"} & part.keys())
        or part.get("additionalProperties") is True
        if "responses" not in path[-2:-1]
    ]
    assert [path[2] for path in untyped] == ["JsonArray"]


def test_every_enum_has_a_name():
    inline = [path for path, part in parts(DESCRIPTION) if "enum" in part and len(path) > 3 and path[-1] != "op"]
    assert inline == [], "add it to api/naming.py"


def test_every_type_of_event_describes_its_data():
    assert set(EVENT_DATA) == set(get_args(EventType))
