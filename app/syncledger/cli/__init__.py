"""The command line."""

import sys

# httpx imports its own command line if it can, and rich and Pygments with it: 7 MB in every worker.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
