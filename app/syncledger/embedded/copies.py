"""A copy of a stopped cluster's folder, kept beside it. The demo and the tests send a store back in time with it."""

import shutil
from pathlib import Path

from syncledger.embedded.account import hand_over


def back_up(folder: Path) -> None:
    _replace(folder.with_suffix(".backup"), folder)


def restore(folder: Path) -> None:
    _replace(folder, folder.with_suffix(".backup"))
    for path in (folder, *folder.rglob("*")):
        hand_over(path)


def _replace(target: Path, source: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target)
