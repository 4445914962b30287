"""Views that are some of a value's own fields."""


def picked[View](view: type[View], value: object) -> View:
    return view(**{name: getattr(value, name) for name in view.__annotations__})
