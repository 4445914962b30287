import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_walk_through_does_what_it_says(stack, program):
    program("curl"), program("jq")
    section = (ROOT / "README.md").read_text().split("## Walk-through")[1].split("\n## ")[0]
    script = "\n".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    script = script.replace("http://127.0.0.1:8000", stack.url)
    environment = os.environ | {"SYNCLEDGER_KEY": stack.admin_key}
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    promised = re.findall(r"^# => (.*)$", script, re.MULTILINE)
    assert promised
    assert [json.loads(line) for line in done.stdout.splitlines()] == [json.loads(line) for line in promised]
