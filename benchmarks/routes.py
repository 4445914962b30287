"""Every route on small inputs, with one client and with 32."""

import random
import secrets

from benchmarks.load import send
from benchmarks.sides import Syncledger, workload
from benchmarks.tables import ms, print_table
from tests.support.project import edge, memory, new_http, node, review_of
from tests.support.stack import Stack

HUBS = 1000


def populate(us, count):
    """Files proposals of one node, one edge and one memory, ten to a piece of evidence."""
    us.project.apply(*(node(f"hub{n}", "Hub") for n in range(HUBS)))
    for start in range(0, count, 10_000):
        size = min(10_000, count - start)
        filing = [us.request("POST", "/evidence", {"content": n}, "proposer") for n in range(size // 10)]
        cited = [each["id"] for each in send(us.url, filing, 32).answers(201)]
        yield [_small_proposal(start + n, cited[n // 10]) for n in range(size)]


def _small_proposal(n, evidence_id):
    id = secrets.token_hex(8)
    graph = [node(id, f"Kind{n % 20}", n=n), edge(id, id, f"hub{n % HUBS}", f"TYPE{n % 20}")]
    return {"evidence_ids": [evidence_id], "changes": {"graph": graph, "foundation": [memory("create", id, content=n)]}}


def leave_work_open(us):
    """A hundred of each kind, so that every filter has a full page."""
    us.file(workload(100, 1))
    us.approve_in_batches([each | {"scope": "unregistered"} for each in workload(100, 1)], expected=202)
    for _ in range(100):
        us.project.candidate(scope="team")


def catalogue(us):
    """For each route, what it answers and a way to make that many requests, each for something else."""
    project, chance = us.project, random.Random(1)
    pages = (project.get("/graphs/default/nodes", limit=250, label=f"Kind{n}")["items"] for n in range(20))
    nodes = [each for page in pages for each in page if len(each["id"]) == 16]  # not clones
    names = [
        {"id": each["id"], "decision": each["decision_id"], "hub": f"hub{chance.randrange(HUBS)}"} for each in nodes
    ]
    for each in chance.sample(names, min(len(names), 200)):
        frozen = project.get(f"/decisions/{each['decision']}")["frozen"]
        each |= {"proposal": frozen["proposal_id"], "evidence": frozen["evidence_ids"][0]}
    names = [each for each in names if "proposal" in each]

    def each(method, path, body=lambda: None, by="admin"):
        return lambda count: [us.request(method, path.format(**chance.choice(names)), body(), by) for _ in range(count)]

    def acting(path, make, body=None):
        return lambda count: [us.request("POST", path.format(each), body, "admin") for each in make(count)]

    def filed(count):
        return [each["id"] for each in us.file(workload(count, 64))]

    def candidates(count):
        requests = each("POST", "/memories", lambda: {"id": secrets.token_hex(8), "content": "A fact."})(count)
        return [answer["id"] for answer in send(us.url, requests, 8).answers(201)]

    def degraded(count):
        answers = send(us.url, us.batches([each | {"scope": "unregistered"} for each in workload(count, 64)])).answers(
            200
        )
        return [item["decision"]["id"] for answer in answers for item in answer["items"]]

    def rejections(count):
        reviews = ((each["id"], review_of(each, "reject")) for each in us.file(workload(count, 64)))
        return [us.request("POST", f"/proposals/{id}/decision", review, "reviewer") for id, review in reviews]

    def evidence(count):
        return [
            answer["id"]
            for answer in send(us.url, each("POST", "/evidence", lambda: {"content": 1})(count), 8).answers(201)
        ]

    reason = {"reason": "A reason."}
    writes = {
        "file evidence": (201, each("POST", "/evidence", lambda: {"content": secrets.token_hex(200)})),
        "file a memory": (201, each("POST", "/memories", lambda: {"id": secrets.token_hex(8), "content": "A fact."})),
        "file a proposal": (201, lambda count: [us.filing(work) for work in workload(count, 64)]),
        "approve": (201, lambda count: us.approvals(workload(count, 64))),
        "withdraw a proposal": (200, acting("/proposals/{}/withdraw", filed, reason)),
        "refresh a proposal": (201, acting("/proposals/{}/refresh", filed)),
        "archive a memory": (
            200,
            lambda n: [us.request("POST", "/memory-archivals", reason | {"id": id}, "admin") for id in candidates(n)],
        ),
        "retry a finished decision": (200, each("POST", "/decisions/{decision}/retry")),
        "reconcile": (200, each("POST", "/decisions/{decision}/reconcile")),
        "reject": (201, rejections),
        "withdraw evidence": (200, acting("/evidence/{}/withdraw", evidence, reason)),
        "mint a key": (201, each("POST", "/keys", lambda: {"subject": "agent", "roles": ["viewer"]})),
        "add a member": (
            201,
            lambda count: [
                us.request("PUT", f"/members/oidc:{secrets.token_hex(8)}", {"roles": ["viewer"]}, "admin")
                for _ in range(count)
            ],
        ),
        "set the registration": (200, each("PUT", "/registration", lambda: {"active": True, "scopes": ["default"]})),
        "set the policy": (200, each("PUT", "", lambda: {"policy": {"allow_self_review": chance.random() < 0.5}})),
        "list projects": (200, each("GET", "/v1/projects")),
        "compensate": (201, each("POST", "/decisions/{decision}/compensate", lambda: reason)),
        "recovery, dry run": (200, each("POST", "/recoveries", lambda: {"dry_run": True})),
        "cancel a degraded decision": (200, acting("/decisions/{}/cancel", degraded, reason)),
        "retry a degraded decision": (202, acting("/decisions/{}/retry", degraded)),
    }
    paths = [
        *("", "/evidence", "/evidence/{evidence}", "/memories", "/memories?state=candidate", "/memories?scope=team"),
        *(
            "/memories/{id}",
            "/proposals",
            "/proposals?status=open",
            "/proposals/{proposal}",
            "/proposals/{proposal}/preview",
        ),
        *("/decisions", "/decisions?order=desc", "/decisions?state=degraded", "/decisions?status=applied"),
        *("/decisions?exhausted=true", "/decisions?needs_attention=true", "/decisions?evidence_id={evidence}"),
        *("/decisions?memory_id={id}", "/decisions/{decision}", "/decisions/{decision}/attempts", "/events"),
        *(
            f"/graphs/default{path}"
            for path in ("", "/nodes", "/nodes?label=Kind3", "/nodes/{id}", "/edges", "/edges?type=TYPE3")
        ),
        # Combined filters, and some that match nothing.
        *("/decisions?state=conflict", "/decisions?needs_attention=false", "/proposals?status=superseded"),
        *("/memories?state=rejected&scope=team", "/graphs/default/nodes?label=None"),
        "/graphs/default/edges?node={hub}&type=None",
        "/graphs/default/edges?node={hub}&type=TYPE3",
        *(
            f"/graphs/default{path}"
            for path in ("/edges?node={hub}", "/edges/{id}", "/timeline", "/timeline?node={id}", "/timeline?edge={id}")
        ),
    ]
    return {f"`GET P{path}`": (200, each("GET", path)) for path in paths} | writes


def timed(us, route, count, clients=1):
    expected, make = route
    run = send(us.url, make(count), clients)
    assert set(run.statuses) == {expected}, run.bodies[0]
    return run


if __name__ == "__main__":
    with Stack() as stack, new_http() as http:
        us = Syncledger(stack, http)
        for work in populate(us, 5000):
            send(us.url, us.batches(work))
        leave_work_open(us)
        rows = []
        for name, route in catalogue(us).items():
            alone, together = timed(us, route, 40), timed(us, route, 200, 32)
            rows.append([name, ms(alone.percentile(0.5)), f"{200 / together.seconds:,.0f}"])
        audit = send(us.url, [us.request("POST", "/audits", {}, "operator")])
        (answer,) = audit.answers(200)
        assert not answer["findings"]
        rows.append([f"audit of {answer['checked']:,} decisions", ms(audit.seconds), ""])
    print_table(["Route", "One client, p50", "32 clients, /s"], rows)
