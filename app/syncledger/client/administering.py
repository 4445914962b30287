"""Projects, who may use them, and the service's health."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Unpack

from syncledger.client.base import Routes, call, paged
from syncledger.client.requests import Listing, Paging, Request, Unpaged, given
from syncledger.client.wire import segment

if TYPE_CHECKING:
    from syncledger.api.views.operations import AuthorityView, HealthView
    from syncledger.api.views.projects import (
        CallerView,
        KeyView,
        MemberView,
        MintedKeyView,
        PolicyRevisionView,
        ProjectView,
        RegistrationView,
    )


class Administering(Routes):
    @call
    def me(self) -> Request[CallerView]:
        return Request("GET", "/v1/me")

    @paged
    def projects(self, **paging: Unpack[Paging]) -> Listing[ProjectView]:
        return Listing("/v1/projects", **paging)

    @call
    def get_project(self) -> Request[ProjectView]:
        return Request("GET", self._path())

    @call
    def put_project(
        self,
        *,
        scopes: Sequence[str] | None = None,
        authorities: Sequence[str] | None = None,
        policy: Mapping[str, str | bool] | None = None,
    ) -> Request[ProjectView]:
        """Creates this client's project, or changes what is given."""
        return Request("PUT", self._path(), given(scopes=scopes, authorities=authorities, policy=policy))

    @paged
    def policy_revisions(self, **paging: Unpack[Paging]) -> Listing[PolicyRevisionView]:
        return Listing(self._path("policy-revisions"), **paging)

    @call
    def get_registration(self) -> Request[RegistrationView]:
        return Request("GET", self._path("registration"))

    @call
    def put_registration(self, *, active: bool, scopes: Sequence[str]) -> Request[RegistrationView]:
        return Request("PUT", self._path("registration"), {"active": active, "scopes": scopes})

    @call
    def mint_key(
        self,
        subject: str,
        roles: Sequence[str],
        *,
        expires_at: datetime | None = None,
        all_projects: bool = False,
        idempotency_key: str | None = None,
    ) -> Request[MintedKeyView]:
        """The secret is shown once, so this is not sent again if its answer is lost."""
        body = given(subject=subject, roles=roles, expires_at=expires_at)
        return Request("POST", self._keys(all_projects), body, idempotency_key=idempotency_key, repeatable=False)

    @paged
    def keys(self, *, all_projects: bool = False, **paging: Unpack[Paging]) -> Listing[KeyView]:
        return Listing(self._keys(all_projects), **paging)

    @call
    def revoke_key(self, id: str, *, all_projects: bool = False) -> Request[KeyView]:
        return Request("DELETE", f"{self._keys(all_projects)}/{segment(id)}")

    @call
    def put_member(self, subject: str, roles: Sequence[str]) -> Request[MemberView]:
        """Replaces the roles of a single sign-on subject."""
        return Request("PUT", self._path("members", subject), {"roles": roles})

    @paged
    def members(self, **paging: Unpack[Paging]) -> Listing[MemberView]:
        return Listing(self._path("members"), **paging)

    @call
    def remove_member(self, subject: str) -> Request[MemberView]:
        """A second copy would find no member, so this is not sent again if its answer is lost."""
        return Request("DELETE", self._path("members", subject), repeatable=False)

    @paged
    def authorities(self) -> Listing[AuthorityView]:
        return Unpaged("/v1/authorities")

    @call
    def check_liveness(self) -> Request[HealthView]:
        return Request("GET", "/healthz")

    @call
    def check_readiness(self) -> Request[HealthView]:
        return Request("GET", "/readyz")

    def _keys(self, all_projects: bool) -> str:
        return "/v1/keys" if all_projects else self._path("keys")
