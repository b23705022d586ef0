"""The files in dbt's target folder, and the fields that we take from them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from streamlineage.errors import StreamlineageError

T = TypeVar("T")
OLDEST_MANIFEST = 7
_SCHEMA = re.compile(r"/dbt/([\w-]+)/v(\d+)")


class DbtMetadata(Struct):
    dbt_schema_version: str
    generated_at: str | None = None
    invocation_id: str | None = None
    adapter_type: str | None = None
    project_name: str | None = None
    project_id: str | None = None


class DbtConfig(Struct):
    materialized: str | None = None
    group: str | None = None
    severity: str | None = None
    meta: dict[str, Any] | None = None
    tags: list[str] | str | None = None
    unique_key: list[str] | str | None = None
    updated_at: str | None = None
    check_cols: list[str] | str | None = None
    hard_deletes: str | None = None
    snapshot_meta_column_names: dict[str, str | None] | None = None


class Described(Struct):
    name: str
    description: str | None = None
    meta: dict[str, Any] | None = None
    tags: list[str] | None = None
    config: DbtConfig = field(default_factory=DbtConfig)


class DbtColumn(Described):
    data_type: str | None = None


class DependsOn(Struct):
    nodes: list[str] = []


class Contract(Struct):
    enforced: bool = False


class Cte(Struct):
    sql: str | None = None


class GenericTest(Struct):
    name: str
    kwargs: dict[str, Any] = {}


class DbtNode(Described):
    """A model, source, exposure, group or any other resource. Each kind has some of these fields."""

    resource_type: str = ""
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    original_file_path: str | None = None
    depends_on: DependsOn = field(default_factory=DependsOn)
    columns: dict[str, DbtColumn] = {}
    contract: Contract | None = None
    source_meta: dict[str, Any] | None = None
    language: str | None = None
    compiled_code: str | None = None
    extra_ctes: list[Cte] | None = None
    owner: dict[str, Any] | None = None
    type: str | None = None
    url: str | None = None
    maturity: str | None = None
    column_name: str | None = None
    test_metadata: GenericTest | None = None


class Manifest(Struct):
    """The parts of manifest.json that we use. Disabled resources are in a section of their own, which is not read."""

    metadata: DbtMetadata
    nodes: dict[str, DbtNode]
    sources: dict[str, DbtNode]
    exposures: dict[str, DbtNode] = {}
    groups: dict[str, DbtNode] = {}
    metrics: dict[str, DbtNode] = {}
    semantic_models: dict[str, DbtNode] = {}
    saved_queries: dict[str, DbtNode] = {}
    functions: dict[str, DbtNode] = {}


class CatalogColumn(Struct):
    name: str
    index: int
    type: str | None = None
    comment: str | None = None


class CatalogTable(Struct):
    columns: dict[str, CatalogColumn]


class DbtCatalog(Struct):
    nodes: dict[str, CatalogTable]
    sources: dict[str, CatalogTable]


class Arguments(Struct):
    target: str | None = None
    profile: str | None = None
    profiles_dir: str | None = None


class _Artifact(Struct):
    metadata: DbtMetadata


class _RunResults(_Artifact):
    args: Arguments = field(default_factory=Arguments)


@dataclass
class Artifacts:
    manifest: Manifest
    catalog: dict[str, list[CatalogColumn]]
    """Each relation's columns in order, by unique id."""
    arguments: Arguments
    """The arguments of the dbt command that wrote the manifest, where it left them."""


def read_artifacts(path: Path) -> Artifacts:
    """Reads the manifest at `path`, with the catalog and the run's results if they are beside it."""
    manifest = _read(path, "manifest", Manifest, "dbt compile")
    artifacts = Artifacts(manifest, {}, Arguments())
    if (beside := path.with_name("catalog.json")).exists():
        catalog = _read(beside, "catalog", DbtCatalog, "dbt docs generate")
        for unique_id, table in (catalog.nodes | catalog.sources).items():
            artifacts.catalog[unique_id] = sorted(table.columns.values(), key=lambda column: column.index)
    if (beside := path.with_name("run_results.json")).exists():
        results = _read(beside, "run-results", _RunResults, "dbt compile")
        # `dbt parse` writes a manifest and leaves an earlier command's results.
        if results.metadata.invocation_id == manifest.metadata.invocation_id:
            artifacts.arguments = results.args
    return artifacts


def _read(path: Path, kind: str, shape: type[T], command: str) -> T:
    try:
        # dbt writes YAML's `.inf` and `.nan` as Python does, which stricter parsers refuse.
        document = json.loads(path.read_text(encoding="utf-8-sig"), parse_constant=str)
        schema = _SCHEMA.search(msgspec.convert(document, _Artifact).metadata.dbt_schema_version)
        if not schema or schema[1] != kind:
            raise ValueError(f"it is dbt's {schema[1]}" if schema else "its dbt_schema_version is not dbt's")
        if kind == "manifest" and int(schema[2]) < OLDEST_MANIFEST:
            raise StreamlineageError(f"{path} is a manifest of version {schema[2]}: write it with dbt 1.3 or newer")
        return msgspec.convert(document, shape)
    except OSError as error:
        raise StreamlineageError(f"cannot read {path}: {error.strerror}; `{command}` writes it") from None
    except (ValueError, RecursionError) as error:
        raise StreamlineageError(f"{path} is not a dbt {kind} in UTF-8: {error}; `{command}` writes one") from None
