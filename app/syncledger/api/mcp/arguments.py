"""Reads arguments as hosts and models really send them. A user's own values, such as `content`, are never changed."""

from typing import Any

from syncledger.api.mcp.schemas import ops_of
from syncledger.api.naming import Schema
from syncledger.api.parsing import Path, parse, pointer_to
from syncledger.domain.problems import InvalidRequest

# More than a model writes in one call. The limits on a body cannot see the values inside a string.
JSON_TEXT_LENGTH = 1_000_000


class ArgumentReader:
    """For one call. The schemas are inlined ones, and whatever is left wrong is for the route to refuse."""

    def __init__(self) -> None:
        self._text_left = JSON_TEXT_LENGTH

    def fields(self, given: dict[str, Any], schema: Schema, path: Path = ()) -> dict[str, Any]:
        fields = {}
        for name, value in given.items():
            field = schema["properties"].get(name)
            if field is None and schema.get("additionalProperties") and _is_json(value):
                value = self.json_in(value, (*path, name))  # a further authority's change, which is never text
            if field is None:
                # A host in strict mode fills in the fields of every other operation too.
                if value not in (None, "", [], {}, "[]", "{}", "null"):
                    fields[name] = value
            elif "type" not in field or ("default" in field and value == field["default"]):
                fields[name] = value  # as sent, so that an idempotency key sees the same body as over REST
            elif (meant := self._value(value, field, (*path, name))) is not None:
                fields[name] = meant
        return fields

    def json_in(self, text: str, path: Path) -> Any:
        """As strictly as a body is read."""
        self._text_left -= len(text)
        if self._text_left < 0:
            raise _refusal(path, f"A call may hold {JSON_TEXT_LENGTH:,} characters of JSON as text. Send it unquoted.")
        try:
            [(_, value), *more] = (parse(f'{{"":{text}}}'.encode()) or {}).items()
        except InvalidRequest as invalid:
            errors: Any = invalid.extra["errors"]
            raise _refusal(path, f"This text was read as JSON. {errors[0]['detail']}") from None
        if more:
            raise _refusal(path, "This text was read as JSON. It holds more than one value.")
        return value

    def _value(self, value: Any, schema: Schema, path: Path) -> Any:
        """None if it is unset."""
        if value is None or value == "":
            return None
        if schema["type"] in ("string", "integer"):  # integers go into a URL
            return _text(value, path)
        if schema["type"] not in ("array", "object"):
            return value
        if _is_json(value):
            value = self.json_in(value, path)
        if schema["type"] == "array":
            return self._list(value, schema, path)
        if isinstance(value, dict) and (shape := _shape_of(value, schema)):
            return self.fields(value, shape, path)
        return None if value == [] else value

    def _list(self, value: Any, schema: Schema, path: Path) -> list[Any] | None:
        if value is None or value == {}:
            return None
        items = value if isinstance(value, list) else [value]
        if schema["items"].get("type") != "object" or len(items) > schema.get("maxItems", len(items)):
            return items
        return [self._value(item, schema["items"], (*path, index)) for index, item in enumerate(items)]


def _is_json(value: Any) -> bool:
    return isinstance(value, str) and (value == "null" or value.lstrip().startswith(("[", "{")))


def _shape_of(given: dict[str, Any], schema: Schema) -> Schema | None:
    if "oneOf" in schema:
        return next((each for each in schema["oneOf"] if given.get("op") in ops_of(each)), None)
    return schema if "properties" in schema else None


def _text(value: Any, path: Path) -> str | None:
    """Some hosts know no integers, and send 10 as 10.0."""
    match value:
        case None | "" | []:
            return None
        case [only]:
            return _text(only, path)
        case str():
            return value
        case int() if not isinstance(value, bool):
            return str(value)
        case float() if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        case list():
            raise _refusal(path, "This takes one value, not a list. Call once for each.")
    raise _refusal(path, "This takes text or a whole number.")


def _refusal(path: Path, detail: str) -> InvalidRequest:
    return InvalidRequest.at(pointer_to(path), detail)
