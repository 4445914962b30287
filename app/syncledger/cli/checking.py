"""`authority check`."""

import asyncio
import logging
import secrets
from dataclasses import dataclass
from pathlib import Path

import msgspec

from syncledger.authorities.remote import conformance, wire
from syncledger.authorities.remote.answers import UNDECODABLE
from syncledger.authorities.remote.authority import RemoteAuthority
from syncledger.authorities.remote.line import Line
from syncledger.cli.errors import CommandFailed, Exit
from syncledger.cli.output import say
from syncledger.db.failures import Cause, StoreFailure
from syncledger.domain.values import canonical
from syncledger.settings import header_safe, http_url, is_protected


@dataclass(frozen=True, slots=True)
class Target:
    url: str
    token: str
    name: str | None
    private_network: bool


def check(target: Target, sample: Path, refused: Path | None, project: str, scope: str, timeout: float) -> None:
    _require_usable(target)
    samples = conformance.Samples(_change_in(sample), _change_in(refused) if refused else None, project, scope)
    logging.basicConfig(format="      %(message)s")
    if broken := asyncio.run(_run(target, samples, timeout)):
        raise CommandFailed(f"the authority broke {broken} of the protocol's promises.")
    if not refused:
        say("Its own rules refused nothing in this run. Pass --refused to check that too.")


def _require_usable(target: Target) -> None:
    rules = (
        ("URL", http_url, target.url),
        ("the token", header_safe, target.token),
        ("--name", header_safe, target.name),
    )
    for what, rule, value in rules:
        try:
            if value is not None:
                rule(value)
        except ValueError as error:
            raise CommandFailed(f"{what} {error}.", Exit.USAGE) from None
    if not (target.private_network or is_protected(target.url)):
        advice = "Use https://, or pass --private-network if nobody else can read that network."
        raise CommandFailed(f"this URL would send the token unencrypted. {advice}", Exit.USAGE)


async def _name_of(target: Target, timeout: float) -> str:
    """What a ready authority calls itself."""
    health = await _health(Line(target.name or "", target.url, target.token, timeout))
    if _turned_away(health):
        advice = "Check the token and --name." if target.name else "Check the token, or say whom you mean with --name."
        raise CommandFailed(f"the authority refused our credentials. {advice}", Exit.UNAVAILABLE)
    if isinstance(health, StoreFailure) or health.detail is not None:
        why = health.cause.value if isinstance(health, StoreFailure) else health.detail
        raise CommandFailed(f"the authority is not ready: {why}", Exit.UNAVAILABLE)
    if target.name not in (None, health.name):
        raise CommandFailed(f"the authority at this address is {health.name!r}, not {target.name!r}.")
    try:
        return header_safe(health.name)
    except ValueError as error:
        raise CommandFailed(f"the authority's name {error}.") from None


async def _run(target: Target, samples: conformance.Samples, timeout: float) -> int:
    name = await _name_of(target, timeout)
    say(f"Checking {name!r} in the project {samples.project!r}")
    line = Line(name, target.url, target.token, timeout)
    try:
        results = [each async for each in conformance.check(RemoteAuthority(line), samples, timeout)]
    finally:
        await line.close()
    stranger = await _health(Line(name, target.url, secrets.token_hex(24), timeout))
    results.append(("wrong token", None if _turned_away(stranger) else "A wrong token must get 401 or 403."))
    for promise, fault in results:
        say(f"FAIL  {promise}: {fault}" if fault else f"ok    {promise}", "red" if fault else "green")
    return sum(fault is not None for _, fault in results)


async def _health(line: Line) -> wire.Health | StoreFailure:
    logging.disable()  # the caller says it in one line
    try:
        return await line.call(wire.HEALTH, wire.Nothing())
    except StoreFailure as failure:
        return failure
    finally:
        logging.disable(logging.NOTSET)
        await line.close()


def _turned_away(health: wire.Health | StoreFailure) -> bool:
    return isinstance(health, StoreFailure) and health.cause is Cause.CREDENTIALS


def _change_in(file: Path) -> bytes:
    try:
        return canonical(msgspec.json.decode(file.read_bytes()))
    except (OSError, *UNDECODABLE) as error:
        raise CommandFailed(f"cannot read a JSON change from {file}: {error}", Exit.USAGE) from None
