import time

import pytest


def wait_for(condition, what, seconds=60):
    """Calls `condition` until it returns something truthy, and returns that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up after {seconds} s of waiting for {what}")
        time.sleep(0.1)
    return result
