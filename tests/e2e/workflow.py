"""Runs the commands of examples/github/lineage-check.yml, as GitHub Actions would, with a stand-in for `gh`."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import yaml

from tests.support.installation import COMMAND

WORKFLOW = Path(__file__).parents[2] / "examples" / "github" / "lineage-check.yml"
_STAND_INS = {
    "streamlineage": f'exec {shlex.join(COMMAND)} "$@"',
    "gh": 'echo "$@" > posted && cat "$5" >> posted',
}


def run_workflow(shop, context):
    """Returns each step's exit status, and what `gh` was given. `context` has the values of the expressions."""
    programs = shop.folder.parent / "bin"
    programs.mkdir(exist_ok=True)
    for name, script in _STAND_INS.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    environment = shop.environment | {name: os.environ[name] for name in os.environ.keys() & {"PYTHONPATH"}}
    environment["PATH"] = f"{programs}:{environment['PATH']}"
    statuses = {}
    for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["check"]["steps"]:
        if "run" not in step or step["name"] == "Install" or (any(statuses.values()) and "if" not in step):
            continue
        own = {name: context[re.fullmatch(r"\${{ (.*) }}", value)[1]] for name, value in step.get("env", {}).items()}
        done = subprocess.run(["bash", "-e", "-c", step["run"]], cwd=shop.folder, env=environment | own, timeout=600)
        statuses[step["name"]] = done.returncode
    posted = shop.folder / "posted"
    return statuses, posted.read_text() if posted.exists() else None
