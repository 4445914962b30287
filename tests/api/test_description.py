from syncledger.api.app import create_app
from syncledger.domain.problems import Problem
from tests.support.contract import DESCRIPTION

OPERATIONS = [operation for path in DESCRIPTION["paths"].values() for operation in path.values()]


def test_the_committed_description_is_current():
    assert create_app().openapi() == DESCRIPTION, "run `make openapi`"


def test_the_service_serves_it(stack, http):
    assert http.get(f"{stack.url}/openapi.json").json() == DESCRIPTION


def test_operation_ids_are_distinct():
    assert len({operation["operationId"] for operation in OPERATIONS}) == len(OPERATIONS)


def test_every_problem_that_a_route_can_answer_has_an_example():
    answers = [answer["content"] for operation in OPERATIONS for answer in operation["responses"].values()]
    shown = {code for each in answers for code in each.get("application/problem+json", {}).get("examples", ())}
    assert {problem.code for problem in Problem.__subclasses__()} - shown == {"method_not_allowed", "internal_error"}
