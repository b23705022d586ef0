"""python summarise.py EXPORT SUMMARY

Adds up the CSV files in the folder EXPORT. The emitter finds the parent run in the environment.
"""

import csv
import json
import os
import sys
from pathlib import Path

from streamlineage import Emitter

export, summary = map(Path, sys.argv[1:])
tags = json.loads(os.environ.get("OPENLINEAGE__TAGS__RUN", "{}"))

with Emitter().run("summarise_revenue", namespace="scripts", inputs=[export], outputs=[summary], tags=tags):
    rows = [row for part in export.glob("*.csv") for row in csv.DictReader(part.read_text().splitlines())]
    summary.write_text(json.dumps({"countries": len(rows), "total": sum(int(row["total"]) for row in rows)}))
