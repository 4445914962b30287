"""OpenAPI's schemas, reduced to the part of JSON Schema that every model's SDK converts."""

from syncledger.api.naming import SCHEMAS, Schema

# These refer to each other, so they cannot be written out. What they hold is the user's own.
_OPEN: dict[str, Schema] = {"JsonValue": {}, "JsonObject": {"type": "object"}}
_PORTABLE = "type", "description", "enum", "minimum", "maximum", "minItems"
_SIMPLE = [{"type": kind} for kind in ("string", "number", "boolean", "object")]
_ANY_VALUE = {"anyOf": [*_SIMPLE, {"type": "array", "items": {"anyOf": _SIMPLE}}]}
# A host in strict mode closes every object, which leaves text as the only way to fill this one.
_ANY_OBJECT = {"anyOf": [{"type": "object"}, {"type": "string", "description": "The same object, as JSON text."}]}


def inlined(schema: Schema, named: dict[str, Schema]) -> Schema:
    """With no references, and no alternative of null. Any JSON value has no `type`."""
    schema = dict(schema)
    if name := schema.pop("$ref", "").removeprefix(SCHEMAS):
        return inlined(_OPEN.get(name, named[name]) | schema, named)
    if alternatives := schema.pop("anyOf", None):
        (only,) = (each for each in alternatives if each != {"type": "null"})
        return inlined(only | schema, named)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "items" in schema:
        schema["items"] = inlined(schema["items"], named)
    if "oneOf" in schema:
        schema |= {"type": "object", "oneOf": [inlined(each, named) for each in schema["oneOf"]]}
    if "properties" in schema:
        schema["properties"] = {name: inlined(each, named) for name, each in schema["properties"].items()}
    return schema


def portable(schema: Schema) -> Schema:
    """Of an inlined schema. It allows more than the route does, and the route says what is wrong."""
    if "oneOf" in schema:
        schema = _merged(schema["oneOf"])
    kept = {keyword: schema[keyword] for keyword in _PORTABLE if keyword in schema}
    if schema.get("default"):
        kept["default"] = schema["default"]
    if "items" in schema:
        kept["items"] = portable(schema["items"])
    if "properties" in schema:
        kept["properties"] = {name: portable(each) for name, each in schema["properties"].items()}
        kept["required"] = schema.get("required", [])
    elif kept.get("type") in (None, "object"):
        kept |= _ANY_OBJECT if kept.pop("type", None) else _ANY_VALUE
    return kept


def ops_of(operation: Schema) -> list[str]:
    ops: list[str] = operation["properties"]["op"]["enum"]
    return ops


def _merged(operations: list[Schema]) -> Schema:
    """One object with the fields of all, which says in words what each `op` takes."""
    op = {"type": "string", "enum": [op for each in operations for op in ops_of(each)]}
    fields = {name: field for each in operations for name, field in each["properties"].items() if name != "op"}
    return {
        "type": "object",
        "description": " ".join(map(_usage, operations)),
        "properties": {"op": op} | fields,
        "required": [name for name in ("op", *fields) if all(name in each["required"] for each in operations)],
    }


def _usage(operation: Schema) -> str:
    needed = [name for name in operation["required"] if name != "op"]
    optional = [name for name in operation["properties"] if name not in operation["required"]]
    usage = f"{' or '.join(ops_of(operation))} needs {', '.join(needed)}"
    return f"{usage}, and may have {', '.join(optional)}." if optional else f"{usage}."
