"""Capture, observe, reconcile, verify. Each step derives again all that the ones before it wrote."""

import os
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from syncledger.domain.testimony import Testimony
from syncledger.domain.values import fingerprint
from syncledger.settlement.answers import binding_of, read_entry, read_testimony
from syncledger.settlement.documents import Document, Entry, Exchange, File, Request, Settlement, Snapshot
from syncledger.settlement.folder import Folder
from syncledger.settlement.reading import bytes_of, check_bound, read_document, sealed
from syncledger.settlement.verdict import LEDGER, judge

REQUEST = "request.json"


class Answer(NamedTuple):
    request: str
    status: int
    received_at: datetime
    body: bytes


def capture(ask: Callable[[str | None], Answer], root: Path) -> Request:
    """`ask` takes an authority, or None for the ledger. Nothing is written until all have been asked."""
    folder = Folder(root)
    if os.path.lexists(root / REQUEST):
        raise folder.fault(REQUEST, "It holds an earlier capture, which is left as it is. Choose another folder.")
    opening = ask(None)
    binding = binding_of(read_entry(folder, _file_name(1, None), opening.body, None))
    stores = _in_turn(binding.change_fingerprints)
    answers = [opening, *map(ask, stores[1:])]
    exchanges = []
    for number, (store, answer) in enumerate(zip(stores, answers, strict=True), start=1):
        file = File(_file_name(number, store), fingerprint(answer.body))
        folder.write(file.path, answer.body)
        exchanges.append(Exchange(store, answer.request, answer.status, answer.received_at, file))
    return _save(folder, root / REQUEST, sealed(Request(binding, exchanges)))


def observe(request: Path, output: Path) -> Snapshot:
    folder = Folder(request.parent)
    return _save(folder, output, _observed(folder, *read_document(folder, request.name, Request)))


def reconcile(snapshot: Path, output: Path) -> Settlement:
    folder = Folder(snapshot.parent)
    return _save(folder, output, _reconciled(folder, *read_document(folder, snapshot.name, Snapshot)))


def verify(receipt: Path) -> Settlement:
    folder = Folder(receipt.parent)
    stored, _ = read_document(folder, receipt.name, Settlement)
    derived = _reconciled(folder, *_follow(folder, stored.snapshot, receipt.name, Snapshot))
    if derived.digest != stored.digest:
        raise folder.fault(receipt.name, "It is not the receipt that its evidence gives.")
    return derived


def _reconciled(folder: Folder, stored: Snapshot, file: File) -> Settlement:
    derived = _observed(folder, *_follow(folder, stored.request, file.path, Request))
    if derived.digest != stored.digest:
        raise folder.fault(file.path, "It is not the snapshot that its evidence gives.")
    return sealed(judge(derived, file))


def _observed(folder: Folder, request: Request, file: File) -> Snapshot:
    binding, exchanges = request.binding, request.exchanges
    if [each.authority for each in exchanges] != _in_turn(binding.change_fingerprints):
        raise folder.fault(file.path, "It does not list two answers from the ledger and from each authority.")
    if len({each.answer.path for each in exchanges}) < len(exchanges):
        raise folder.fault(file.path, "It lists one file as two answers.")
    ledger: list[Entry] = []
    authorities: dict[str, list[Testimony | None]] = {name: [] for name in sorted(binding.change_fingerprints)}
    for exchange in exchanges:
        name, authority = exchange.answer.path, exchange.authority
        data = folder.read(name)
        check_bound(folder, exchange.answer, fingerprint(data), file.path)
        if authority is None:
            ledger.append(read_entry(folder, name, data, binding))
            if exchange.status != 200 or (len(ledger) == 1 and binding_of(ledger[0]) != binding):
                raise folder.fault(file.path, f"Its binding is not the one that the ledger gave in {name}.")
        else:
            answered = exchange.status == 200
            authorities[authority].append(read_testimony(folder, name, data, binding, authority) if answered else None)
    return sealed(Snapshot(file, binding, ledger, authorities))


def _in_turn(authorities: Iterable[str]) -> list[str | None]:
    """Each store twice and the ledger outermost, so that a store that is replaced or a decision that moves shows."""
    return [None, *sorted(authorities) * 2, None]


def _file_name(number: int, authority: str | None) -> str:
    return f"evidence/{number}-{authority or LEDGER}.json"


def _follow[D: Document](folder: Folder, bound: File, by: str, kind: type[D]) -> tuple[D, File]:
    document, file = read_document(folder, bound.path, kind)
    check_bound(folder, bound, file.fingerprint, by)
    return document, file


def _save[D: Document](folder: Folder, output: Path, document: D) -> D:
    folder.write(folder.name_of(output), bytes_of(document))
    return document
