"""Bodies that are as far past a limit as 16 MiB allows, and the costliest that are within them all."""

import json

ID = "00000000-0000-7000-8000-000000000000"


def repeated(text, count):
    return ",".join([text] * count)


def proposal_of(operations='{"op":"delete_node","id":"a"}', fields=""):
    return f'{{{fields} "evidence_ids": ["{ID}"], "changes": {{"notes": [1], "graph": [{operations}]}}}}'


def labelled(label):
    return proposal_of('{"op":"merge_node","id":"a","labels":[' + repeated(label, 1_900_000) + "]}")


def long(field):
    return f'"{field}": "{"a" * 16_000_000}"'


def ordered(*counts):
    keys = {name: ["k"] * count for name, count in zip(("notes", "more"), counts, strict=False)}
    changes = {name: [1] for name in keys}
    return json.dumps({"evidence_ids": [ID], "changes": changes, "ordering_keys": keys})


def nested_arrays():
    """Evidence of 3.9 MB, which takes forty times that once it is parsed."""
    return '{"content": [' + repeated("[" * 55 + "]" * 55, 35_000) + "]}"


def many_keys():
    return '{"content": {' + ",".join(f'"{n}":"{n % 1000}"' for n in range(990_000)) + "}}"


def wide_nodes():
    """The operations of a 16 MB proposal."""
    properties = {f"p{n}": "a" * 145 for n in range(10)}
    return [{"op": "upsert_node", "id": f"n{n}", "properties": properties} for n in range(10_000)]


# The route, the body, and where and in what words it is refused.
PAST_A_LIMIT = [
    ("/evidence", lambda: '{"content": ' + "[" * 1_000_000, "", "64 levels"),
    ("/evidence", lambda: '{"content": ' + "[" * 64 + "]" * 64 + "}", "/content" + "/0" * 63, "64 levels"),
    ("/evidence", lambda: '{"content": [' + repeated("{}", 5_000_000) + "]}", "", "2,000,000 values"),
    ("/evidence", lambda: '{"' + "a" * 16_000_000 + '": NaN}', "/" + "a" * 512, "not finite"),
    ("/evidence", lambda: '{"content": ' + "1" * 16_000_000 + "}", "", "too many digits"),
    ("/evidence", lambda: "{" + ",".join(f'"{n}":0' for n in range(900_000)) + "}", "", "far more fields"),
    (
        "/proposals",
        lambda: proposal_of(repeated('{"op":"delete_node","id":"a"}', 300_000)),
        "/changes/graph",
        "at most 10000 items",
    ),
    ("/proposals", lambda: labelled('"A"'), "/changes", "50,000 labels"),
    ("/proposals", lambda: labelled("1"), "/changes/graph/0/labels/0", "valid string"),
    (
        "/proposals",
        lambda: proposal_of('{"op":"delete_node",' + long("id") + "}"),
        "/changes/graph/0/id",
        "at most 512 ",
    ),
    ("/proposals", lambda: proposal_of(fields=long("title") + ","), "/title", "at most 1000 "),
    ("/proposals", lambda: proposal_of(fields=long("graph") + ","), "/graph", "at most 100 "),
    ("/proposals", lambda: proposal_of(fields=long("scope") + ","), "/scope", "at most 100 "),
    ("/proposals", lambda: ordered(1_900_000), "/ordering_keys/notes", "at most 10000 items"),
    ("/proposals", lambda: ordered(10_000, 1), "/ordering_keys", "10,000 ordering keys"),
    ("/memory-archivals", lambda: '{"id": "m",' + long("reason") + "}", "/reason", "at most 10000 "),
    (
        "/memories",
        lambda: '{"id": "m", "content": 1, "evidence_ids": [' + repeated("1", 1_900_000) + "]}",
        "/evidence_ids",
        "at most 1000 items",
    ),
    ("/decisions", lambda: '{"items": [' + repeated("{}", 900_000) + "]}", "/items", "at most 500 items"),
    ("/recoveries", lambda: '{"limit": 10001}', "/limit", "equal to 10000"),
]
