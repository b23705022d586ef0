"""python summarise.py EXPORT SUMMARY

Adds up the CSV files in the folder EXPORT. The emitter finds the parent run and the tags in the environment.
"""

import csv
import json
import sys
from pathlib import Path

from streamlineage import Emitter

export, summary = map(Path, sys.argv[1:])

with Emitter().run("summarise_revenue", namespace="scripts", inputs=[export], outputs=[summary]):
    rows = [row for part in export.glob("*.csv") for row in csv.DictReader(part.read_text().splitlines())]
    summary.write_text(json.dumps({"countries": len(rows), "total": sum(int(row["total"]) for row in rows)}))
