"""Where the console's pages are. Redirects and templates put the public address's prefix before these."""

from urllib.parse import urlencode

ROOT = "/console"
SIGN_IN = f"{ROOT}/sign-in"
PROJECT = "/projects/{project}"
PANEL = PROJECT + "/proposals/{proposal_id}"


def address(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def panel_of(project: str, proposal_id: str) -> str:
    return ROOT + PANEL.format(project=project, proposal_id=proposal_id)
