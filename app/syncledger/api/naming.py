"""Names for the schemas that a generated client would show as unknown, or spell out each time.

This works on the description alone. As a type, a recursive JSON value would have every body validated leaf by leaf.
"""

from typing import Any, get_args

from pydantic import create_model

from syncledger.api.views.decisions import Readback, ReceiptOutcome
from syncledger.api.views.events import EVENT_DATA
from syncledger.authorities.foundation import rules as foundation
from syncledger.authorities.graph import elements
from syncledger.db.paging import Order
from syncledger.domain import decisions, projects, records
from syncledger.domain.events import EventType
from syncledger.domain.frozen import Verdict
from syncledger.domain.problems import BY_CODE
from syncledger.domain.proposals import ProposalStatus
from syncledger.workflow import audit
from syncledger.workflow.preview import ChangeKind

Schema = dict[str, Any]
SCHEMAS = "#/components/schemas/"

_LITERALS = {
    "Action": decisions.Action,
    "AttemptOutcome": records.AttemptOutcome,
    "BaselinePolicy": projects.BaselinePolicy,
    "CancellationOutcome": decisions.CancellationOutcome,
    "DecisionEffect": decisions.DecisionEffect,
    "DecisionState": decisions.DecisionState,
    "ElementChange": ChangeKind,
    "ElementKind": elements.Kind,
    "EventType": EventType,
    "FindingKind": audit.Kind,
    "GraphOp": elements.Op,
    "InvocationState": records.InvocationState,
    "MemoryOp": foundation.Op,
    "MemoryState": foundation.MemoryState,
    "Mode": projects.Mode,
    "Order": Order,
    "ProposalStatus": ProposalStatus,
    "Readback": Readback,
    "ReceiptOutcome": ReceiptOutcome,
    "RecordEffect": records.Effect,
    "RecordState": records.State,
    "RecoveryPolicy": projects.RecoveryPolicy,
    "Step": records.Step,
    "Verdict": Verdict,
}
_ENUMS = {name: list(get_args(literal)) for name, literal in _LITERALS.items()}
_ENUMS["ProblemCode"] = sorted(BY_CODE)
_ENUM_NAMES = {frozenset(values): name for name, values in _ENUMS.items()}
_REMARKS = {"title", "description", "default", "examples"}


def ref(name: str) -> Schema:
    return {"$ref": SCHEMAS + name}


def name_schemas(document: Schema) -> None:
    schemas = document["components"]["schemas"]
    schemas["ProblemDetails"]["properties"]["code"]["enum"] = _ENUMS["ProblemCode"]
    schemas |= _events(schemas["EventView"])
    for name, schema in schemas.items():
        schemas[name] = _parts_named(schema)
    for operations in document["paths"].values():
        for operation in operations.values():
            bodies = operation.get("requestBody", {}).get("content", {}).values()
            for given in (*operation.get("parameters", ()), *bodies):
                given["schema"] = _named(given["schema"])
    schemas |= {name: {"type": "string", "enum": values} for name, values in _ENUMS.items()}
    plain = [*({"type": kind} for kind in ("string", "number", "boolean", "null")), ref("JsonObject")]
    # Generated TypeScript compiles only if a type recurs through an object, so an array in an array stays open.
    schemas["JsonArray"] = {"type": "array", "items": {"anyOf": [*plain, {"type": "array", "items": {}}]}}
    schemas["JsonValue"] = {"anyOf": [*plain, ref("JsonArray")]}
    schemas["JsonObject"] = {"type": "object", "additionalProperties": ref("JsonValue")}


def _events(envelope: Schema) -> dict[str, Schema]:
    """One schema for each type of event, and their union, which a client can narrow by `type`."""
    kinds = {}
    for type, fields in EVENT_DATA.items():
        name = type.title().replace(".", "").replace("_", "") + "Event"
        model: Any = create_model("Data", **fields)
        data = model.model_json_schema(ref_template=SCHEMAS + "{model}")
        data.pop("$defs", None)
        own = {"type": {"type": "string", "const": type}, "data": data}
        kinds[name] = envelope | {"title": name, "properties": envelope["properties"] | own}
    return kinds | {"EventView": {"oneOf": [ref(name) for name in kinds]}}


def _named(schema: Schema) -> Schema:
    remarks = {word: value for word, value in schema.items() if word in _REMARKS - {"title"}}
    if schema.keys() <= _REMARKS:
        return ref("JsonValue") | remarks
    if schema.get("additionalProperties") is True and "properties" not in schema:
        return ref("JsonObject") | remarks
    if name := _ENUM_NAMES.get(frozenset(schema.get("enum") or [schema.get("const")])):
        return ref(name) | remarks
    return _parts_named(schema)


def _parts_named(schema: Schema) -> Schema:
    changed = dict(schema)
    for word, part in schema.items():
        if word == "properties":
            changed[word] = {name: _named(each) for name, each in part.items()}
        elif word in ("anyOf", "oneOf"):
            changed[word] = [_named(each) for each in part]
        elif word in ("items", "additionalProperties") and part is not False:
            changed[word] = _named({} if part is True else part)
    return changed
