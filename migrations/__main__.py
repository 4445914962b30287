"""Compares the tables in the code with what the migrations make, on a scratch cluster.

python -m migrations check
python -m migrations revision STORE MESSAGE
"""

import sys
import tempfile
from pathlib import Path

from alembic import command
from alembic.script import ScriptDirectory

from syncledger.db.migrations import alembic_config
from syncledger.embedded.folder import running_clusters
from syncledger.workflow.service import SCHEMAS


def main(action: str, store: str | None = None, message: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder, running_clusters(Path(folder)) as clusters:
        for name in [store] if store else SCHEMAS:
            with alembic_config(SCHEMAS[name], clusters.ledger.url) as config:
                command.upgrade(config, "head")
                head = ScriptDirectory.from_config(config).get_current_head()
                if action == "revision":
                    command.revision(config, message, autogenerate=True, rev_id=f"{int(head or 0) + 1:04}")
                    continue
                command.check(config)
                if head != SCHEMAS[name].info["revision"]:
                    sys.exit(f"The tables of {name} must name revision {head}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
