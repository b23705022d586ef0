"""Prints the current edges, then each change, until Ctrl-C.

Run it with: python examples/subscriber.py
"""

import os
import sys
from contextlib import suppress

from streamlineage import EdgeSubscriber, StreamlineageError

BROKERS = os.environ.get("STREAMLINEAGE_BROKERS", "localhost:9092")
PREFIX = os.environ.get("STREAMLINEAGE_PREFIX", "lineage")

try:
    with suppress(KeyboardInterrupt), EdgeSubscriber(BROKERS, prefix=PREFIX) as graph:
        for key in sorted(graph.snapshot()):
            print(f"current {key.source_name!r} -> {key.target_name!r}")
        print("caught up", flush=True)

        for change in graph.changes():
            print(f"{change.kind} {change.key.source_name!r} -> {change.key.target_name!r}", flush=True)
except StreamlineageError as error:
    sys.exit(str(error))
