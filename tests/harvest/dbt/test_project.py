import json

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.dbt.naming import namespace_of
from streamlineage.harvest.dbt.project import YamlSection
from tests.harvest.dbt.shop import NAMESPACE, PROFILES

POSTGRES = {"type": "postgres", "host": "db", "port": 5432, "password": "{{ env_var('DBT_ENV_SECRET_UNSET') }}"}


def namespaces(events, kind="dataset"):
    return {event[kind]["namespace"] for event in events if kind in event}


def refusal(project, *flags, **more):
    with pytest.raises(StreamlineageError) as caught:
        project.invoke(*flags, **more)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(("profile", "namespace"), PROFILES)
def test_each_adapters_namespace(profile, namespace):
    assert namespace_of(YamlSection(profile, "a profile")) == namespace


@pytest.mark.parametrize("path", ["shop", "shop/target", "shop/target/manifest.json"])
def test_a_project_its_target_folder_and_its_manifest_are_alike(project, path):
    assert namespaces(project.harvest("--strict", path=path)) == {NAMESPACE}


def test_the_project_may_name_another_target_folder(project):
    project.target = project.target.rename(project.folder / "built")
    (project.folder / "dbt_project.yml").write_text("profile: shop\ntarget-path: built\n")
    assert namespaces(project.harvest()) == {NAMESPACE}


def test_the_target_is_the_flags_then_the_one_that_wrote_the_manifest(project, monkeypatch):
    project.connect(**{name: POSTGRES | {"host": name} for name in ("dev", "ci", "prod", "qa")})
    assert namespaces(project.harvest()) == {"postgres://dev:5432"}
    monkeypatch.setenv("DBT_TARGET", "ci")
    metadata = project.manifest["metadata"] | {"dbt_schema_version": "/dbt/run-results/v6.json"}
    (project.target / "run_results.json").write_text(json.dumps({"metadata": metadata, "args": {"target": "prod"}}))
    assert namespaces(project.harvest()) == {"postgres://prod:5432"}
    assert namespaces(project.harvest("--target", "qa")) == {"postgres://qa:5432"}
    project.manifest["metadata"]["invocation_id"] = "a later command"
    assert namespaces(project.harvest()) == {"postgres://ci:5432"}


def test_variables_are_read_as_dbt_ol_reads_them(project, monkeypatch):
    project.connect(dev=POSTGRES | {"host": "{{ env_var('HOST') }}", "port": "{{ env_var('NO_PORT', 1) | as_number }}"})
    assert namespaces(project.harvest("--namespace", "db://x"), "job") == {"dbt"}
    monkeypatch.setenv("HOST", "dw")
    monkeypatch.setenv("OPENLINEAGE_NAMESPACE", "prod")
    events = project.harvest()
    assert (namespaces(events), namespaces(events, "job")) == ({"postgres://dw:1"}, {"prod"})
    assert namespaces(project.harvest("--job-namespace", "mine"), "job") == {"mine"}


def test_a_token_in_the_connection_is_not_emitted(project):
    project.connect(dev={"type": "duckdb", "path": "md:shop?motherduck_token=hunter2"})
    assert namespaces(project.harvest()) == {"duckdb://md:shop"}
    assert namespaces(project.harvest("--namespace", "postgres://app:hunter2@db:5432")) == {"postgres://db:5432"}


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        (POSTGRES | {"host": "{{ env_var('SHOP_HOST') }}"}, "needs the variable SHOP_HOST"),
        (POSTGRES | {"host": "{{ env_var('DBT_ENV_SECRET_HOST', 'hunter2') }}"}, "a secret is not published"),
        (POSTGRES | {"host": "{{ hunter2"}, "cannot render host"),
        (POSTGRES | {"port": None}, "has no port"),
        ({"type": "oracle"}, "no namespace for the target dev"),
    ],
)
def test_a_connection_without_a_namespace_asks_for_one(project, profile, words):
    project.connect(dev=profile)
    message = refusal(project)
    assert words in message
    assert "--namespace" in message
    assert "hunter2" not in message


def test_a_wrong_profile_is_named_and_never_quoted(project):
    assert "has no target prod (it has ci, dev): give --target" in refusal(project, "--target", "prod")
    project.manifest["metadata"]["adapter_type"] = "exotic"
    assert "the manifest is for exotic, but the target dev" in refusal(project)
    assert "--dialect" in refusal(project, "--namespace", "db://x")
    (project.folder / "profiles.yml").write_text("shop:\n  password: hunter2: x\n")
    assert refusal(project).endswith("profiles.yml:2 is not valid YAML in UTF-8")
    (project.folder / "profiles.yml").unlink()
    assert "a manifest names no host" in refusal(project)


def test_infinity_in_a_manifest_is_read(project):
    project.model("fct_orders")["meta"] = {"most": float("inf")}
    assert '{"key": "most", "value": "Infinity"}' in json.dumps(project.harvest())


def test_a_file_that_is_no_manifest_is_refused(project):
    whole = json.dumps(project.manifest).encode()
    assert "No such file or directory; `dbt compile` writes it" in refusal(project, path="missing.json")
    assert "it is dbt's catalog" in refusal(project, path=project.target / "catalog.json")
    for broken in b"", b"[]", whole[:-100], whole.decode().encode("utf-16"):
        project.manifest = broken
        assert "manifest.json is not a dbt manifest in UTF-8" in refusal(project)
    project.manifest = whole.replace(b"manifest/v12", b"manifest/v6")
    assert "dbt 1.3 or newer" in refusal(project)
    project.manifest = b"\xef\xbb\xbf" + whole
    assert namespaces(project.harvest()) == {NAMESPACE}
    project.catalog = b"{"
    assert "catalog.json is not a dbt catalog" in refusal(project)
