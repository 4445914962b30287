"""Failures that the user can mend, and the exit codes that tell them apart."""

import signal
import sys
from enum import IntEnum

from syncledger.domain.problems import InternalError, OutcomeUnknown, Problem


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    NEEDS_ATTENTION = 3
    UNAVAILABLE = 4
    OUTCOME_UNKNOWN = 5
    TERMINATED = 143


def on_sigterm(exit: Exit) -> None:
    """Exits by an exception, so that the embedded clusters are stopped on the way out."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(exit))


class CommandFailed(Exception):
    """Shown as one line, with no traceback."""

    def __init__(self, message: object, exit: Exit = Exit.FAILED) -> None:
        super().__init__(message)
        self.exit = exit

    @classmethod
    def of(cls, problem: Problem) -> CommandFailed:
        fields = getattr(problem, "__notes__", [])
        message = " ".join(fields[:3]) + (f" ({len(fields) - 3} more)" if fields[3:] else "") or problem.detail
        if isinstance(problem, OutcomeUnknown | InternalError):
            return cls(f"{problem.code}: {message}", Exit.OUTCOME_UNKNOWN)
        return cls(f"{problem.code}: {message}", Exit.UNAVAILABLE if problem.status == 503 else Exit.FAILED)
