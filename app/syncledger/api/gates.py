"""Who may send a body to a route. This is checked before any of the body is read, and needs no store."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from syncledger.domain.access import ALL_PROJECTS, Caller, Role
from syncledger.domain.problems import Forbidden


@dataclass(frozen=True, slots=True)
class Gate:
    """Goes in the annotation of any parameter of a route. Without a project in the path, any project will do."""

    roles: tuple[Role, ...]
    everywhere: bool = False

    def check(self, caller: Caller, project: str | None) -> None:
        if project := ALL_PROJECTS if self.everywhere else project:
            caller.within(project).require(*self.roles)
        elif not any(caller.within(each).may(*self.roles) for each in caller.grants):
            raise Forbidden(f"This needs the role {' or '.join(self.roles)} in some project.")


def gates_of(endpoint: Callable[..., Any]) -> list[Gate]:
    return [each for hint in endpoint.__annotations__.values() for each in get_args(hint) if isinstance(each, Gate)]
