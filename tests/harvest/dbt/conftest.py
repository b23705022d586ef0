import copy
import json
import os
import shutil

import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from tests.e2e.dbt import EXAMPLE
from tests.support.installation import DATA


class Project:
    """The recorded shop. Tests change its `manifest` and `catalog`, which are written before each harvest."""

    def __init__(self, folder):
        self.folder, self.target = folder, folder / "target"
        self.target.mkdir(parents=True)
        for name in "dbt_project.yml", "profiles.yml":
            shutil.copy(EXAMPLE / name, folder)
        self.manifest = json.loads((DATA / "dbt" / "manifest.json").read_text())
        self.catalog = json.loads((DATA / "dbt" / "catalog.json").read_text())
        self.notes = ""

    def model(self, name):
        return self.manifest["nodes"][f"model.shop.{name}"]

    def add_model(self, name, sql, *parents, **fields):
        model = copy.deepcopy(self.model("stg_customers"))
        model |= {"name": name, "alias": name, "compiled_code": sql, "depends_on": {"nodes": list(parents)}} | fields
        self.manifest["nodes"][f"model.shop.{name}"] = model

    def connect(self, **outputs):
        self.manifest["metadata"]["adapter_type"] = next(iter(outputs.values()))["type"]
        (self.folder / "profiles.yml").write_text(json.dumps({"shop": {"target": "dev", "outputs": outputs}}))

    def invoke(self, *flags, path=None):
        for name, artifact in ("manifest.json", self.manifest), ("catalog.json", self.catalog):
            if artifact is not None:
                (self.target / name).write_bytes(artifact if type(artifact) is bytes else json.dumps(artifact).encode())
        arguments = ["harvest", "dbt", path or self.folder, "--dry-run", *flags]
        result = CliRunner().invoke(streamlineage, list(map(str, arguments)), catch_exceptions=False)
        self.notes = result.stderr
        return result

    def harvest(self, *flags, **more):
        result = self.invoke(*flags, **more)
        assert result.exit_code == 0, result.output
        return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("DBT_", "OPENLINEAGE_", "STREAMLINEAGE_", "SHOP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path / "shop")
