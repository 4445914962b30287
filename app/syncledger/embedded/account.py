"""Who runs PostgreSQL's servers."""

import os
import pwd
from pathlib import Path
from typing import Any


def is_root() -> bool:
    return os.geteuid() == 0


def server_account() -> dict[str, Any]:
    """Arguments for `subprocess`. PostgreSQL refuses to run as root."""
    if not is_root():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(path: Path) -> None:
    if account := server_account():
        os.chown(path, account["user"], account["group"])


def closed_folder(path: Path) -> Path | None:
    """The first folder on the way to `path` that the server's account cannot enter."""
    if not is_root():
        return None
    path = path.resolve()
    return next((folder for folder in (*reversed(path.parents), path) if not folder.stat().st_mode & 0o001), None)
