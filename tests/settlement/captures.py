"""Takes a decision through the four steps, and forges what a careful liar would."""

import json
import secrets

import msgspec
from msgspec.structs import replace

from syncledger import Client
from syncledger.cli.settlement import ask
from syncledger.domain.values import fingerprint
from syncledger.settlement import steps
from syncledger.settlement.documents import File, Request
from syncledger.settlement.reading import bytes_of, sealed


def capture(project, decision, parent, before=lambda authority: None):
    """`before` runs ahead of each question."""
    folder = parent / secrets.token_hex(4)

    def asking(authority):
        before(authority)
        return ask(client, decision["id"], authority)

    with Client(project.url, project.keys["viewer"], project.id) as client:
        steps.capture(asking, folder)
    return folder


def conclude(folder):
    steps.observe(folder / "request.json", folder / "snapshot.json")
    written = steps.reconcile(folder / "snapshot.json", folder / "receipt.json")
    assert steps.verify(folder / "receipt.json") == written
    return written


def proofs(settlement):
    assert (settlement.verdict, settlement.complete, settlement.missing_evidence) == ("SETTLED", True, [])
    return [step.proof for step in settlement.steps]


def gaps(settlement):
    assert (settlement.verdict, settlement.complete) == ("UNSETTLED", False)
    assert settlement.next_actions
    return {(each.store, each.code) for each in settlement.missing_evidence}


def reseal(path, kind, change):
    path.write_bytes(bytes_of(sealed(change(msgspec.json.decode(path.read_bytes(), type=kind)))))


def rebind(folder):
    """Makes the request vouch for the evidence as it now is, and drops what was derived."""

    def vouched(exchange):
        path = exchange.answer.path
        return replace(exchange, answer=File(path, fingerprint((folder / path).read_bytes())))

    reseal(folder / "request.json", Request, lambda old: replace(old, exchanges=list(map(vouched, old.exchanges))))
    for name in ("snapshot.json", "receipt.json"):
        (folder / name).unlink(missing_ok=True)


def forge(folder, pattern, place, value):
    """Sets one value in each answer whose name matches."""
    paths = list(folder.glob(f"evidence/{pattern}.json"))
    assert paths
    for path in paths:
        part = answer = json.loads(path.read_bytes())
        for step in place[:-1]:
            part = part[step]
        part[place[-1]] = value
        path.write_text(json.dumps(answer, separators=(",", ":"), ensure_ascii=False))
    rebind(folder)
