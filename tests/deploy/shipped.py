"""The deployment files, and a way to run their commands on this machine."""

import json
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def load(path):
    return yaml.safe_load(path.read_text())


SERVICES = load(ROOT / "docker-compose.yml")["services"]
KUSTOMIZATION = load(DEPLOY / "kubernetes" / "kustomization.yml")
MANIFESTS = [
    manifest
    for name in KUSTOMIZATION["resources"]
    for manifest in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
]
STATEFUL_SETS = [manifest for manifest in MANIFESTS if manifest["kind"] == "StatefulSet"]
ALERTS = [rule for group in load(DEPLOY / "prometheus" / "alerts.yml")["groups"] for rule in group["rules"]]
PANELS = json.loads((DEPLOY / "grafana" / "dashboards" / "streamlineage.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]


def value_of(flag, arguments):
    return arguments[arguments.index(flag) + 1]


def launch(lineage, arguments, port):
    """Runs a shipped command line, with only its addresses and paths replaced."""
    command, *arguments = arguments
    here = {
        "--brokers": lineage.cluster.brokers,
        "--state-dir": str(lineage.directory / command),
        "--config": str(lineage.directory / "access.toml"),
        "--http-host": "127.0.0.1",
        "--http-port": str(port),
    }
    server = lineage.server(command, command, *map(here.get, [None, *arguments], arguments))
    server.port = port
    return server
