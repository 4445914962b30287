"""An element's properties, checked before anything is filed."""

import math
from typing import Any

from syncledger.api.parsing import parse
from syncledger.client.wire import encode
from syncledger.domain.problems import InvalidRequest
from syncledger.graphfiles.model import NESTED, Attributes, GraphFileError, brief


def properties_of(attributes: Attributes, where: str) -> tuple[Attributes, list[str]]:
    """And the names of those that were NaN, which is how pandas and igraph say that a number is missing."""
    properties = _unnested(attributes, where)
    missing, doubtful = [], {}
    for name, value in properties.items():
        kind = type(value)
        if kind is float and math.isnan(value):
            missing.append(name)
        elif kind is list or kind is dict or (kind is float and math.isinf(value)):
            doubtful[name] = value
    for name in missing:
        del properties[name]
    if doubtful:
        _check(doubtful, where)
    return properties, missing


def _unnested(attributes: Attributes, where: str) -> Attributes:
    if not isinstance(attributes.get(NESTED), dict):
        return attributes
    nested: Attributes = attributes.pop(NESTED)
    for name in nested.keys() & attributes.keys():
        if nested[name] != attributes[name]:
            raise GraphFileError(f"{where} has two values for {brief(name)}, one of them under {NESTED!r}. Keep one.")
    return attributes | nested


def _check(properties: Attributes, where: str) -> None:
    """By the service's own rules, at the depth that they will have in a proposal."""
    try:
        parse(encode({"changes": {"graph": [{"properties": properties}]}}))
    except InvalidRequest as refusal:
        errors: Any = refusal.extra["errors"]
        path = errors[0]["pointer"].removeprefix("/changes/graph/0/properties/")
        raise GraphFileError(
            f"{where} has a value that cannot be kept, at {brief(path)}. {errors[0]['detail']}"
        ) from None
