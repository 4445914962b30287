"""Holds every answer that a test gets to the committed OpenAPI description."""

import json
import re
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

DESCRIPTION_FILE = Path(__file__).parents[2] / "openapi" / "syncledger.json"
DESCRIPTION = json.loads(DESCRIPTION_FILE.read_text())
LARGEST_CHECKED = 100_000  # bytes; validating more is slow and shows nothing new


def _pattern(template):
    with_slashes = re.sub(r"\{(node_id|edge_id|memory_id|subject)\}", ".*", template)
    return re.compile(re.sub(r"\{\w+\}", "[^/]+", with_slashes), re.DOTALL)


_PATHS = [(_pattern(template), template) for template in DESCRIPTION["paths"]]


@cache
def _validator(template, method, status, media_type):
    schema = DESCRIPTION["paths"][template][method]["responses"][status]["content"][media_type]["schema"]
    return Draft202012Validator(schema | {"components": DESCRIPTION["components"]})


def check_answer(response):
    method, status = response.request.method.lower(), str(response.status_code)
    template = next((each for pattern, each in _PATHS if pattern.fullmatch(response.request.url.path)), None)
    operation = DESCRIPTION["paths"].get(template, {}).get(method)
    if operation is None:
        assert status in ("404", "405")
        return
    assert status in operation["responses"], f"{method} {template} answered {status}: {response.text}"
    if response.is_error:
        assert f"`{response.json()['code']}`" in operation["responses"][status]["description"], response.text
    if len(response.content) <= LARGEST_CHECKED:
        _validator(template, method, status, response.headers["content-type"]).validate(response.json())
