"""The kinds of value that requests hold."""

from datetime import UTC, datetime
from typing import Annotated, Any
from uuid import UUID

from msgspec import Raw
from pydantic import AfterValidator, AwareDatetime, Field, GetPydanticSchema, StringConstraints

from syncledger.domain import limits
from syncledger.domain.access import SIGN_ON_PREFIX, Role
from syncledger.domain.values import frozen_json

_PRINTABLE = r"^[^\x00-\x1f\x7f-\x9f]+$"
_SEGMENT = r"^[^\x00-\x1f\x7f-\x9f/]+$"
_SLUG = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
_NOT_BLANK = r"\S"
PATTERN_MEANINGS = {
    _PRINTABLE: "This may not hold control characters.",
    _SEGMENT: "This may not hold control characters or slashes.",
    _SLUG: "Use ASCII letters, digits, '.', '_' and '-', and start with a letter or digit.",
    _NOT_BLANK: "This may not be blank.",
}


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("This time is out of range.") from None


def _signs_on(subject: str) -> str:
    if not subject.startswith(SIGN_ON_PREFIX) or subject == SIGN_ON_PREFIX:
        raise ValueError(f"A member's subject is '{SIGN_ON_PREFIX}' followed by the 'sub' of their token.")
    return subject


def distinct(items: list[Any]) -> list[Any]:
    if len(set(items)) < len(items):
        raise ValueError("This list names something twice.")
    return items


Identifier = Annotated[str, StringConstraints(min_length=1, max_length=limits.ID_LENGTH, pattern=_PRINTABLE)]
SignOnSubject = Annotated[Identifier, AfterValidator(_signs_on)]
Roles = Annotated[list[Role], Field(min_length=1, max_length=len(Role))]
Label = Annotated[str, StringConstraints(min_length=1, max_length=limits.ID_LENGTH)]
GraphName = Annotated[str, StringConstraints(min_length=1, max_length=limits.NAME_LENGTH, pattern=_SEGMENT)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=limits.NAME_LENGTH, pattern=_PRINTABLE)]
Slug = Annotated[str, StringConstraints(min_length=1, max_length=63, pattern=_SLUG)]
Title = Annotated[str, StringConstraints(max_length=limits.TITLE_LENGTH)]
Reason = Annotated[str, StringConstraints(max_length=limits.REASON_LENGTH, pattern=_NOT_BLANK)]
# Any JSON value, handed on as the bytes that it will keep.
Kept = Annotated[Raw, GetPydanticSchema(lambda _, handler: handler(Annotated[Any, AfterValidator(frozen_json)]))]
Moment = Annotated[AwareDatetime, AfterValidator(_in_utc)]
# Checked as a UUID, and handed on as its lower-case text.
Uuid = Annotated[str, GetPydanticSchema(lambda _, handler: handler(Annotated[UUID, AfterValidator(str)]))]
EvidenceIds = Annotated[list[Uuid], Field(max_length=limits.EVIDENCE_IDS), AfterValidator(distinct)]
OrderingKeys = Annotated[list[Identifier], Field(max_length=limits.OPERATIONS, fail_fast=True)]
Scopes = Annotated[list[Name], Field(max_length=limits.PAGE_ITEMS), AfterValidator(distinct)]
