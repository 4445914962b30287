"""How long a body that is past a limit takes to be refused, from its first byte."""

from statistics import median

from benchmarks.tables import ms, print_table
from tests.support.excess import PAST_A_LIMIT
from tests.support.project import Project, new_http
from tests.support.stack import Stack


def seconds_to_refuse(project, path, body, words):
    answer = project.request("POST", path, content=body, by="admin", headers={"Content-Type": "application/json"})
    assert words in answer.json()["errors"][0]["detail"]
    return answer.elapsed.total_seconds()


if __name__ == "__main__":
    with Stack() as stack, new_http() as http:
        project, rows = Project(stack, http), []
        for path, make, pointer, words in PAST_A_LIMIT:
            body = make().encode()
            seconds = median(seconds_to_refuse(project, path, body, words) for _ in range(3))
            rows.append([f"{path} {pointer[:30]}", words, f"{len(body) / 1e6:.1f} MB", ms(seconds)])
        print_table(["Where", "Refused as", "Body", "Time"], rows)
