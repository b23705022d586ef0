"""Bounds the work on SQL by counting it, so that every host gives up on the same statements."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from streamlineage.errors import StreamlineageError

STATEMENT_STEPS = 60_000_000
"""The steps that one statement may take. A look at a token takes two."""
STEPS_PER_ORIGIN = 16
STEPS_PER_NODE = 50
"""What is kept in memory costs more steps, so that they bound memory too."""
MAX_DEPTH = 500
"""How deep expressions, tables and queries may lie within one another."""
TOO_DEEP = "the statement is nested too deeply"
_STACK_FRAMES = 30 * MAX_DEPTH


class UnknownSqlError(Exception):
    """A statement cannot be understood. The message quotes no literal."""


class TooComplexError(UnknownSqlError):
    def __init__(self, reason: str = "the statement has too many columns or parts to trace") -> None:
        super().__init__(reason)


class _Meter(threading.local):
    left = sys.maxsize
    depth = 0
    is_running = False


meter = _Meter()
# The limit of recursion is the whole process's.
_lock = threading.RLock()


def spend(steps: int) -> None:
    """Counts some work, and raises TooComplexError once the allowance is used up."""
    meter.left -= steps
    if meter.left < 0:
        raise TooComplexError


def descend() -> None:
    """Counts one more level of nesting.

    The caller takes one from `meter.depth` when it comes back up, whether or not this raises.
    """
    meter.depth += 1
    if meter.depth > MAX_DEPTH:
        raise TooComplexError(TOO_DEEP)


@contextmanager
def at_most(steps: int, reason: str) -> Iterator[None]:
    """Gives a part of the work a smaller allowance. What it uses still counts for the whole."""
    held_back = max(0, meter.left - steps)
    meter.left -= held_back
    try:
        yield
    except TooComplexError:
        if held_back and meter.left < 0:
            raise TooComplexError(reason) from None
        raise
    finally:
        meter.left += held_back


@contextmanager
def guarded(steps: int = STATEMENT_STEPS) -> Iterator[None]:
    """Gives a block an allowance of steps, and turns any failure in it into UnknownSqlError.

    Within another such block, it shares that one's steps and stack.
    """
    try:
        if meter.is_running:
            yield
        else:
            with _allowance(steps):
                yield
    except UnknownSqlError:
        raise
    except RecursionError:
        raise UnknownSqlError(TOO_DEEP) from None
    except (MemoryError, StreamlineageError):
        # These are of the host or the graph, and say nothing of the statement.
        raise
    except Exception as error:
        # sqlglot accepts much that is not SQL, and builds trees of any shape from it.
        raise UnknownSqlError(f"the statement has a form that is not understood ({type(error).__name__})") from None


@contextmanager
def _allowance(steps: int) -> Iterator[None]:
    """Starts the meter, and raises the recursion limit by what MAX_DEPTH needs beyond what the caller may have used."""
    with _lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _STACK_FRAMES)
        meter.left, meter.depth, meter.is_running = steps, 0, True
        try:
            yield
        finally:
            meter.left, meter.is_running = sys.maxsize, False
            sys.setrecursionlimit(limit)
