import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamlineage
from tests.support.installation import environment

ADDED = {
    "Edge": ("later_weight", "int | None", None, 7),
    "Node": ("later_labels", "list[str]", [], ["new"]),
    "Observed": ("later_attempt", "int | None", None, 2),
    "Declared": ("later_note", "str", "", "noted"),
    "Run": ("later_verdict", "str | None", None, "fine"),
    "RunDataset": ("later_shards", "int | None", None, 3),
}
"""By model: a field, its type, its default, and what the later release's rules give it."""


class LaterRelease:
    """This package, after some fields were added to its models and `make schemas` was run."""

    def __init__(self, directory):
        self.program = ["env", f"PYTHONPATH={directory}", sys.executable, "-m", "streamlineage"]
        self._directory = directory
        source, package = Path(streamlineage.__file__).parent, directory / "streamlineage"
        records = shutil.copytree(source / "records", package / "records", ignore=shutil.ignore_patterns("*.pyc"))
        for path in source.iterdir():
            if path.name not in ("records", "__pycache__"):
                (package / path.name).symlink_to(path)
        models, structs = records / "models.py", records / "structs.py"
        for model, (name, kind, default, _) in ADDED.items():
            _replace(models, rf"class {model}\(.*\n.*\n", rf"\g<0>    {name}: {kind} = {default!r}\n")
        self.python("-m", "streamlineage.records.generate")
        # In place of a change to the rules.
        for name, _, _, value in ADDED.values():
            given = f"__import__('msgspec').field(default_factory=lambda: {value!r})"
            _replace(structs, rf"    {name}: .*", rf"\g<0> = {given}")

    def python(self, *arguments, input=None):
        variables = environment(PYTHONPATH=str(self._directory))
        return subprocess.check_output([sys.executable, *arguments], env=variables, input=input, text=True)


def _replace(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count == 1, pattern
    path.write_text(text)


@pytest.fixture(scope="session")
def later(tmp_path_factory):
    return LaterRelease(tmp_path_factory.mktemp("later"))
