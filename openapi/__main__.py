"""Writes the descriptions beside this file: python -m openapi"""

import json
from pathlib import Path

from syncledger.api.app import create_app
from syncledger.authorities.remote.description import describe

for name, description in {"syncledger.json": create_app().openapi(), "authority.json": describe()}.items():
    Path(__file__).with_name(name).write_text(json.dumps(description, indent=2) + "\n")
