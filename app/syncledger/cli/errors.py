"""Failures that the user can mend."""


class CommandFailed(Exception):
    """Shown as one line, with no traceback."""
