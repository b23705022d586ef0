"""A Faust app that prints each committed edge change. It needs the `faust` extra.

Run it with: python examples/faust_subscriber.py worker --without-web
Without that flag Faust also serves HTTP on port 6066, and on every interface unless `web_bind` is set.
"""

import os
import sys

import faust

from streamlineage import edge_topic

BROKERS = os.environ.get("STREAMLINEAGE_BROKERS", "localhost:9092")
PREFIX = os.environ.get("STREAMLINEAGE_PREFIX", "lineage")

app = faust.App(
    f"{PREFIX}.edge-printer",
    broker=[f"kafka://{address.strip()}" for address in BROKERS.split(",")],
    web_bind="127.0.0.1",
)


@app.agent(edge_topic(app, prefix=PREFIX))
async def print_changes(changes):
    async for change in changes:
        line = f"{change.kind} {change.key.source_name!r} -> {change.key.target_name!r}"
        # A Faust worker turns sys.stdout into its log.
        print(line, file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    app.main()
