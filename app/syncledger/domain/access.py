"""Who is calling, and what they may do."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from syncledger.domain.problems import Forbidden, NotFound

# Stands where a project id would, for keys that hold in every project. No project can have this id.
ALL_PROJECTS = "*"
SYSTEM = "syncledger"  # who acts when nobody asked
SIGN_ON_PREFIX = "oidc:"


class Role(StrEnum):
    VIEWER = "viewer"
    PROPOSER = "proposer"
    REVIEWER = "reviewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class ApiKey(Struct, frozen=True):
    project: str
    id: str
    digest: str
    subject: str
    roles: tuple[Role, ...]
    created_by: str
    created_at: datetime
    expires_at: datetime | None = None
    revoked_at: datetime | None = None


class Member(Struct, frozen=True):
    project: str
    subject: str
    roles: tuple[Role, ...]
    granted_by: str
    granted_at: datetime


@dataclass(frozen=True, slots=True)
class Actor:
    """A caller inside one project."""

    project: str
    subject: str
    credential_id: str
    roles: frozenset[Role]

    def may(self, *roles: Role) -> bool:
        return Role.ADMIN in self.roles or Role.VIEWER in roles or not self.roles.isdisjoint(roles)

    def require(self, *roles: Role) -> Actor:
        if not self.may(*roles):
            raise Forbidden(f"This needs the role {' or '.join(roles)}. Ask an admin for it.")
        return self


@dataclass(frozen=True, slots=True)
class Caller:
    subject: str
    credential_id: str
    grants: Mapping[str, frozenset[Role]]

    def roles_in(self, project: str) -> frozenset[Role]:
        return self.grants.get(project, frozenset()) | self.grants.get(ALL_PROJECTS, frozenset())

    def within(self, project: str) -> Actor:
        roles = self.roles_in(project)
        if not roles and project != ALL_PROJECTS:
            raise NotFound.no("project")
        return Actor(project, self.subject, self.credential_id, roles)
