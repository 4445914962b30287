"""The same job as a tuned DBOS workflow: sync, two plain steps, one idempotent autocommitted statement each.

It does less than syncledger: the change comes in the request, and there is no baseline, fence, attempt count or event.
"""

import gc
import hmac
import json
import os
import time
from contextlib import asynccontextmanager

import psycopg
from dbos import DBOS, SetWorkflowID
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from sqlalchemy import create_engine

LEDGER_URL, FOUNDATION_URL, KEY = (os.environ[f"PEER_{name}"] for name in ("LEDGER_URL", "FOUNDATION_URL", "KEY"))
RESUME_CONCURRENCY = 256  # the fastest of 16, 64, 128, 256, 512 and 2,048

GRAPH_TABLES = """
    CREATE SCHEMA IF NOT EXISTS peer;
    CREATE TABLE IF NOT EXISTS peer.graph_receipts (replay_id text PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS peer.graphs (graph text PRIMARY KEY, revision bigint);
    CREATE TABLE IF NOT EXISTS peer.elements (graph text, op text, id text, value json, PRIMARY KEY (graph, op, id))
"""
FOUNDATION_TABLES = """
    CREATE SCHEMA IF NOT EXISTS peer;
    CREATE TABLE IF NOT EXISTS peer.foundation_receipts (replay_id text PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS peer.memories (id text PRIMARY KEY, content json)
"""
WRITE_GRAPH = """
    WITH receipt AS (INSERT INTO peer.graph_receipts VALUES (%(id)s) ON CONFLICT DO NOTHING RETURNING 1),
    revision AS (
        INSERT INTO peer.graphs SELECT %(graph)s, 1 FROM receipt
        ON CONFLICT (graph) DO UPDATE SET revision = graphs.revision + 1
    )
    INSERT INTO peer.elements
    SELECT %(graph)s, each->>'op', each->>'id', each FROM receipt, json_array_elements(%(operations)s::json) each
    ON CONFLICT (graph, op, id) DO UPDATE SET value = excluded.value
"""
WRITE_MEMORY = """
    WITH receipt AS (INSERT INTO peer.foundation_receipts VALUES (%(id)s) ON CONFLICT DO NOTHING RETURNING 1)
    INSERT INTO peer.memories SELECT %(memory_id)s, %(content)s::json FROM receipt
"""


def pool(url):
    return create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(url, autocommit=True),
        pool_size=40,
        pool_reset_on_return=None,
    )


graph, foundation = pool(LEDGER_URL), pool(FOUNDATION_URL)


def execute(engine, statement, parameters=None):
    """The pool is SQLAlchemy's, but the statement goes straight to the driver."""
    connection = engine.raw_connection()
    try:
        return connection.driver_connection.execute(statement, parameters)
    except psycopg.OperationalError:
        connection.invalidate()
        raise
    finally:
        connection.close()


class Parked(BaseException):
    """DBOS would record an ordinary exception as the workflow's end. This one leaves it to be resumed."""


@DBOS.step()
def write_graph(id, name, operations):
    execute(graph, WRITE_GRAPH, {"id": id, "graph": name, "operations": json.dumps(operations)})


@DBOS.step()
def write_memory(id, memory):
    try:
        execute(
            foundation,
            WRITE_MEMORY,
            {"id": id, "memory_id": memory["memory_id"], "content": json.dumps(memory["content"])},
        )
    except psycopg.OperationalError:
        raise Parked from None


@DBOS.workflow()
def approve(id, name, changes):
    write_graph(id, name, changes["graph"])
    write_memory(id, changes["foundation"][0])


def run_approval(id, body):
    try:
        with SetWorkflowID(id):
            approve(id, body["graph"], body["changes"])
    except Parked:
        return JSONResponse({"status": "pending"}, 202)
    return JSONResponse({"status": "applied"}, 201)


def resume_all(ids):
    DBOS.resume_workflows(ids, queue_name="recovery")
    while DBOS.list_workflows(status=["ENQUEUED", "PENDING"], limit=1, load_input=False, load_output=False):
        time.sleep(0.05)
    return {"applied": len(ids)}


def launch():
    execute(graph, GRAPH_TABLES)
    execute(foundation, FOUNDATION_TABLES)
    options = {"sys_db_pool_size": 40, "db_engine_kwargs": {"pool_pre_ping": False}, "log_level": "ERROR"}
    DBOS(config={"name": "peer", "system_database_url": LEDGER_URL, **options})
    DBOS.launch()
    DBOS.register_queue("recovery", worker_concurrency=RESUME_CONCURRENCY, polling_interval_sec=0.05)


@asynccontextmanager
async def lifespan(app):
    gc.set_threshold(20_000)
    gc.freeze()
    yield


launch()
app = FastAPI(lifespan=lifespan)


async def authenticated_body(request):
    if not hmac.compare_digest(request.headers.get("authorization", ""), f"Bearer {KEY}"):
        raise HTTPException(401)
    return await request.json()


@app.post("/decisions/{id}")
async def decide(id: str, request: Request):
    return await run_in_threadpool(run_approval, id, await authenticated_body(request))


@app.post("/recoveries")
async def recover(request: Request):
    return await run_in_threadpool(resume_all, await authenticated_body(request))


@app.get("/healthz")
async def alive():
    return {}
