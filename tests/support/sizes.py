"""How many examples a costly test tries: a few in `make test`, and all in `make test-long`."""

import os


def sized(usual, *, full):
    """A test that calls this needs the marker `sized`, by which `make test-long` finds it."""
    return full if os.environ.get("FULL_SIZE") else usual
