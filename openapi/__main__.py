"""Writes the description beside this file: python -m openapi"""

import json
from pathlib import Path

from syncledger.api.app import create_app

Path(__file__).with_name("syncledger.json").write_text(json.dumps(create_app().openapi(), indent=2) + "\n")
