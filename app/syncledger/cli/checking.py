"""`authority check`."""

import asyncio
import logging
import secrets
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
from syncledger.settings import header_safe, http_url


def check(url: str, token: str, sample: Path, refused: Path | None, project: str, scope: str, timeout: float) -> None:
    for what, rule, value in (("URL", http_url, url), ("the token", header_safe, token)):
        try:
            rule(value)
        except ValueError as error:
            raise CommandFailed(f"{what} {error}.", Exit.USAGE) from None
    samples = conformance.Samples(_change_in(sample), _change_in(refused) if refused else None, project, scope)
    logging.basicConfig(format="      %(message)s")
    if broken := asyncio.run(_run(url, token, samples, timeout)):
        raise CommandFailed(f"the authority broke {broken} of the protocol's promises.")
    if not refused:
        say("Its own rules refused nothing in this run. Pass --refused to check that too.")


async def _run(url: str, token: str, samples: conformance.Samples, timeout: float) -> int:
    health = await _health(Line("", url, token, timeout))
    if isinstance(health, StoreFailure) or health.detail is not None:
        why = health.cause.value if isinstance(health, StoreFailure) else health.detail
        raise CommandFailed(f"the authority is not ready: {why}", Exit.UNAVAILABLE)
    try:
        header_safe(health.name)
    except ValueError as error:
        raise CommandFailed(f"the authority's name {error}.") from None
    say(f"Checking {health.name!r} in the project {samples.project!r}")
    line = Line(health.name, url, token, timeout)
    try:
        results = [each async for each in conformance.check(RemoteAuthority(line), samples, timeout)]
    finally:
        await line.close()
    stranger = await _health(Line(health.name, url, secrets.token_hex(24), timeout))
    turned_away = isinstance(stranger, StoreFailure) and stranger.cause is Cause.CREDENTIALS
    results.append(("wrong token", None if turned_away else "A wrong token must get 401 or 403."))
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


def _change_in(file: Path) -> bytes:
    try:
        return canonical(msgspec.json.decode(file.read_bytes()))
    except (OSError, *UNDECODABLE) as error:
        raise CommandFailed(f"cannot read a JSON change from {file}: {error}", Exit.USAGE) from None
