"""The templates, and how values read in them."""

import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from syncledger.console import addresses, wording
from syncledger.console.excerpts import as_json, as_prose
from syncledger.domain import limits
from syncledger.domain.values import fingerprint, now

STATIC = Path(__file__).with_name("static")
# A browser drops these or lets them reorder the text around them, and a reviewer would approve what they never saw.
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")


def render(template: str, prefix: str, **context: object) -> str:
    return _templates_under(prefix).get_template(template).render(context)


@cache
def _templates_under(prefix: str) -> Environment:
    """Addresses are globals, since an imported macro sees nothing else."""
    templates = _templates.overlay()
    templates.globals = _templates.globals | {
        "ROOT": prefix + addresses.ROOT,
        "panel_of": lambda project, proposal_id: prefix + addresses.panel_of(project, proposal_id),
    }
    return templates


def _visible(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNSEEN.sub(lambda found: f"\\u{{{ord(found[0]):x}}}", value)
    return value


def _age(moment: datetime) -> str:
    seconds = (now() - moment).total_seconds()
    for unit, length in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit}"
    return "< 1 min"


def _counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "age": _age,
    "counted": _counted,
    "json": as_json,
    "number": "{:,}".format,
    "prose": as_prose,
    "store": wording.store,
    "utc": lambda moment: f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
}
_templates.globals |= {
    "address": addresses.address,
    "limits": limits,
    "wording": wording,
    # In each static file's address, so that no browser pairs new pages with an old stylesheet.
    "static_version": fingerprint(b"".join(path.read_bytes() for path in sorted(STATIC.iterdir())))[-12:],
}
