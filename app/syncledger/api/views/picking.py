"""Views that are some of a value's own fields."""

from typing import TypeVar

View = TypeVar("View")


def picked(view: type[View], value: object) -> View:
    return view(**{name: getattr(value, name) for name in view.__annotations__})
