"""Runs the shell commands on a page of the manual."""

import json
import os
import re
import subprocess


def check_commands(text, stack, **variables):
    """They must print just the JSON that their `# =>` comments promise."""
    script = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("http://127.0.0.1:8000", stack.url)
    environment = os.environ | {"SYNCLEDGER_KEY": stack.admin_key} | variables
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    promised = re.findall(r"^# => (.*)$", script, re.MULTILINE)
    assert promised
    assert [json.loads(line) for line in done.stdout.splitlines()] == [json.loads(line) for line in promised]
