"""Puts the stores and the workflows together."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from syncledger.authorities.foundation import tables as foundation_tables
from syncledger.authorities.foundation.authority import FoundationAuthority
from syncledger.authorities.foundation.memories import Memories, StoredMemories
from syncledger.authorities.foundation.remote import RemoteMemories
from syncledger.authorities.graph import tables as graph_tables
from syncledger.authorities.graph.authority import GraphAuthority
from syncledger.authorities.graph.reader import GraphReader
from syncledger.authorities.interface import Authority
from syncledger.authorities.remote.authority import RemoteAuthority
from syncledger.authorities.remote.line import Line
from syncledger.db.database import Database
from syncledger.db.pairing import LedgerId, PairedDatabase
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.ledger import tables as ledger_tables
from syncledger.settings import Remote, Settings
from syncledger.telemetry.calls import observed
from syncledger.workflow.access import Access
from syncledger.workflow.audit import Auditor
from syncledger.workflow.background import Caretaker, Executor, Loop
from syncledger.workflow.compensation import Compensations
from syncledger.workflow.decisions import Decisions
from syncledger.workflow.delivery import Courier
from syncledger.workflow.dossiers import Dossiers
from syncledger.workflow.events import Trail
from syncledger.workflow.evidence import EvidenceFiles
from syncledger.workflow.feed import Feed
from syncledger.workflow.holds import Holds
from syncledger.workflow.link import Link
from syncledger.workflow.members import Members
from syncledger.workflow.memories import MemoryFiles
from syncledger.workflow.mending import Mender
from syncledger.workflow.preview import Previews
from syncledger.workflow.projects import Projects
from syncledger.workflow.proposals import Proposals
from syncledger.workflow.records import Records
from syncledger.workflow.recovery import Recoveries
from syncledger.workflow.repair import Repairs
from syncledger.workflow.reviews import Reviews
from syncledger.workflow.sessions import Sessions
from syncledger.workflow.testimonies import Testimonies
from syncledger.workflow.watcher import Watcher, watch_ledger_id
lazy from syncledger.workflow.tokens import tokens_for  # its cryptography adds 9 MB to a worker

SCHEMAS = {"ledger": ledger_tables.metadata, "graph": graph_tables.metadata, "foundation": foundation_tables.metadata}


class Service:
    """Connects to nothing until it is used, so it starts with any store down."""

    def __init__(self, settings: Settings) -> None:
        urls, timeout = settings.store_urls, settings.authority_timeout
        ledger = Database(SCHEMAS["ledger"], urls["ledger"], settings.ledger_timeout, settings.pool_size)
        self.ledger_id = LedgerId(ledger)
        graph = PairedDatabase(self.ledger_id, SCHEMAS["graph"], urls["graph"], timeout, settings.pool_size)
        self._connections: list[Database | Line] = [ledger, graph]
        foundation, memories = self._foundation(settings)
        memories = observed(FOUNDATION, memories)
        further = (RemoteAuthority(self._line(name, remote, timeout)) for name, remote in settings.authorities.items())
        graph_authority = GraphAuthority(graph)
        authorities: list[Authority] = [graph_authority, foundation, *further]
        links = {
            authority.name: Link(authority, timeout, (settings.max_requests + 1) // 2) for authority in authorities
        }
        holds = Holds(ledger, links, settings.claim_seconds)
        courier = Courier(Records(ledger), links, holds, timeout, settings.claim_seconds)

        self.settings = settings
        self.ledger = ledger
        self.links = links
        self.loops: list[Loop] = [Caretaker(ledger, links, courier, name) for name in links]
        self.loops += [Executor(ledger, links, courier) for _ in range(Executor.side_by_side * settings.run_executor)]
        self.members = Members(ledger)
        admin_key = settings.admin_key.get_secret_value() if settings.admin_key else None
        tokens = None
        if settings.oidc_issuer:
            tokens = tokens_for(settings)
        self.access = Access(ledger, admin_key, tokens, self.members)
        self.projects = Projects(ledger, links, memories, holds)
        self.graphs = observed(GRAPH, GraphReader(graph))
        self.evidence = EvidenceFiles(ledger)
        self.memories = MemoryFiles(ledger, links[FOUNDATION], memories, holds)
        self.proposals = Proposals(ledger, links, self.graphs, memories, holds)
        self.previews = Previews(ledger, links, self.graphs, memories)
        self.reviews = Reviews(ledger, courier)
        self.decisions = Decisions(ledger, courier)
        self.compensations = Compensations(ledger, self.proposals, self.graphs, memories, holds)
        self.recoveries = Recoveries(ledger, links, courier)
        self.auditor = Auditor(ledger, links, graph_authority, memories)
        self.repairs = Repairs(
            ledger, courier, self.auditor, partial(Mender, ledger, courier, self.auditor, graph_authority, memories)
        )
        self._watchers = [Watcher(ledger, link, holds, self.auditor, self.repairs) for link in links.values()]
        self.testimonies = Testimonies(ledger, links, courier.records)
        self.trail = Trail(ledger)
        self.feed = Feed(ledger, settings.max_streams)
        self.sessions = Sessions(ledger, self.access)
        self.dossiers = Dossiers(ledger, links, self.graphs, self.previews)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Watches the authorities' health and does the background chores."""
        stopping = asyncio.Event()
        watchers = [asyncio.create_task(link.watch()) for link in self.links.values()]
        watchers += [asyncio.create_task(each.watch()) for each in (self.feed, self.ledger)]
        watchers += [asyncio.create_task(each.watch()) for each in self._watchers]
        watchers.append(asyncio.create_task(watch_ledger_id(self.ledger_id)))
        loops = [asyncio.create_task(loop.run(stopping)) for loop in self.loops]
        gc.set_threshold(20_000)  # a batch makes thousands of short-lived objects, none of them in cycles
        gc.freeze()  # or every full collection would walk all that start-up made, and show in the slowest answers
        try:
            yield
        finally:
            stopping.set()
            for watcher in watchers:
                watcher.cancel()
            await asyncio.wait([*watchers, *loops])
            await self.close()

    async def close(self) -> None:
        for connection in self._connections:
            await connection.close()

    def _foundation(self, settings: Settings) -> tuple[Authority, Memories]:
        if remote := settings.remote_foundation:
            line = self._line(FOUNDATION, remote, settings.authority_timeout)
            return RemoteAuthority(line), RemoteMemories(line)
        database = PairedDatabase(
            self.ledger_id,
            SCHEMAS[FOUNDATION],
            settings.store_urls[FOUNDATION],
            settings.authority_timeout,
            settings.pool_size,
        )
        self._connections.append(database)
        return FoundationAuthority(database), StoredMemories(database)

    def _line(self, name: str, remote: Remote, timeout: float) -> Line:
        line = Line(name, remote.url, remote.token.get_secret_value(), timeout, self.ledger_id)
        self._connections.append(line)
        return line
