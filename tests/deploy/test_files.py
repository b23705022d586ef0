"""What can be checked in the deployment files without containers or a cluster."""

import json
import re
import shutil
from pathlib import Path

import httpx
import kubernetes_validate
import pytest

from streamlineage.access.exposure import check_exposure
from streamlineage.access.keys import hash_of
from streamlineage.kafka.topics import INPUT, ensure_topics
from streamlineage.local.broker import free_port
from tests.deploy.prometheus import promtool
from tests.deploy.shipped import (
    ALERTS,
    DEPLOY,
    KUSTOMIZATION,
    MANIFESTS,
    ROOT,
    SERVICES,
    STATEFUL_SETS,
    launch,
    load,
    value_of,
)
from tests.support.events import complete
from tests.support.waiting import wait_for

RULE_TESTS = Path(__file__).with_name("alerts.test.yml")


def container_of(stateful_set):
    (container,) = stateful_set["spec"]["template"]["spec"]["containers"]
    return container


@pytest.mark.parametrize("name", ["prometheus.yml", "kubernetes.yml"])
@pytest.mark.server
def test_promtool_accepts_the_configuration(name, tmp_path):
    shutil.copytree(DEPLOY / "prometheus", tmp_path, dirs_exist_ok=True)
    (tmp_path / "streamlineage.key").write_text("slk_scraper")
    promtool("check", "config", tmp_path / name)


@pytest.mark.server
def test_each_alert_fires_when_it_should_and_not_before():
    promtool("test", "rules", RULE_TESTS)
    checks = [check for test in load(RULE_TESTS)["tests"] for check in test["alert_rule_test"]]
    tested = {(check["alertname"], "exp_alerts" in check) for check in checks}
    assert tested == {(rule["alert"], fires) for rule in ALERTS for fires in (True, False)}


def test_the_runbook_has_an_entry_for_each_alert_and_no_other():
    entries = re.findall(r"^## (Lineage\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert entries == [rule["alert"] for rule in ALERTS]
    assert [rule["annotations"]["runbook"] for rule in ALERTS] == [f"docs/runbook.md#{e.lower()}" for e in entries]


def test_compose_publishes_on_loopback_and_mounts_what_exists():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        assert all((ROOT / volume.split(":")[0]).is_dir() for volume in service["volumes"] if volume.startswith("."))


def test_serve_is_open_in_compose_and_has_keys_in_kubernetes():
    command = SERVICES["serve"]["command"].split()
    check_exposure(value_of("--http-host", command), has_keys=False, is_open="--open" in command)

    container, pod = container_of(STATEFUL_SETS[1]), STATEFUL_SETS[1]["spec"]["template"]["spec"]
    assert "--open" not in container["args"]
    folder = str(Path(value_of("--config", container["args"])).parent)
    (mount,) = [mount["name"] for mount in container["volumeMounts"] if mount["mountPath"] == folder]
    (secret,) = [volume["secret"]["secretName"] for volume in pod["volumes"] if volume["name"] == mount]
    assert f"secret generic {secret} --from-file=access.toml" in (ROOT / "docs/operate/deployment.md").read_text()
    assert "authorization" in load(DEPLOY / "prometheus" / "kubernetes.yml")["scrape_configs"][1]


def test_compose_services_find_each_other():
    ports = {name: value_of("--http-port", SERVICES[name]["command"].split()) for name in ("processor", "serve")}
    jobs = load(DEPLOY / "prometheus" / "prometheus.yml")["scrape_configs"]
    assert [job["static_configs"][0]["targets"] for job in jobs] == [[f"{name}:{port}"] for name, port in ports.items()]
    for name, port in ports.items():
        assert SERVICES[name]["ports"][0].endswith(f":{port}")
        assert f":{port}/healthz" in SERVICES[name]["healthcheck"]["test"][-1]
        brokers = value_of("--brokers", SERVICES[name]["command"].split())
        assert f"//{brokers}" in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]

    provisioning = DEPLOY / "grafana" / "provisioning"
    (source,) = load(provisioning / "datasources" / "prometheus.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{SERVICES['prometheus']['ports'][0].split(':')[-1]}"
    (provider,) = load(provisioning / "dashboards" / "streamlineage.yml")["providers"]
    assert f"./deploy/grafana/dashboards:{provider['options']['path']}:ro" in SERVICES["grafana"]["volumes"]


def test_the_manifests_fit_the_kubernetes_schemas():
    for manifest in MANIFESTS:
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)


def test_the_manifests_fit_each_other():
    jobs = load(DEPLOY / "prometheus" / "kubernetes.yml")["scrape_configs"]
    services = {
        manifest["metadata"]["name"]: manifest["spec"] for manifest in MANIFESTS if manifest["kind"] == "Service"
    }
    for stateful_set, job in zip(STATEFUL_SETS, jobs, strict=True):
        spec, container = stateful_set["spec"], container_of(stateful_set)
        name, pod = spec["serviceName"], spec["template"]
        assert services[name]["selector"] == spec["selector"]["matchLabels"] == pod["metadata"]["labels"]
        assert job["dns_sd_configs"][0]["names"] == [
            f"_http._tcp.{name}.{KUSTOMIZATION['namespace']}.svc.cluster.local"
        ]
        assert container["ports"][0]["containerPort"] == int(value_of("--http-port", container["args"]))
        claim = spec["volumeClaimTemplates"][0]["metadata"]["name"]
        assert {"name": claim, "mountPath": value_of("--state-dir", container["args"])} in container["volumeMounts"]
        assert pod["spec"]["enableServiceLinks"] is False
        assert f"USER {pod['spec']['securityContext']['runAsUser']}:" in (DEPLOY / "Dockerfile").read_text()


def test_the_manifests_commands_run_and_answer_their_probes(lineage):
    variables = dict(literal.split("=", 1) for literal in KUSTOMIZATION["configMapGenerator"][0]["literals"])
    lineage.environment = variables | lineage.environment
    access = f'roles.r.metrics = true\nkeys.k = {{role = "r", hash = "{hash_of("slk_scraper")}"}}'
    (lineage.directory / "access.toml").write_text(access)
    containers = [container_of(stateful_set) for stateful_set in STATEFUL_SETS]
    worker, serve = servers = [launch(lineage, container["args"], free_port()) for container in containers]
    worker.ready()
    lineage.publish([complete("r1", outputs=["b"])])
    url, key = f"http://127.0.0.1:{serve.ready().port}/metrics", {"Authorization": "Bearer slk_scraper"}
    with httpx.Client(headers=key, trust_env=False) as scraper:
        wait_for(lambda: "streamlineage_edges 1" in scraper.get(url).text, "serve to see the edge")
    assert serve.get("/metrics")[0] == 401

    for server, container in zip(servers, containers, strict=True):
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            assert server.get(container[probe]["httpGet"]["path"])[0] == 200
        assert server.stop() == 0
        assert {json.loads(line).get("level") for line in server.log.splitlines()} >= {"INFO"}
    assert '"route": "/metrics", "asked": {}, "status": 401' in serve.log


def test_the_service_has_serve_while_it_catches_up_and_that_takes_pushes_but_no_reads(lineage):
    ensure_topics(lineage.settings.model_copy(update={"partitions": 1}))
    # Batches of one record, fetched one at a time and each after a wait, take minutes on any machine.
    producer = lineage.cluster.producer(batch_num_messages=1)
    for number in range(1000):
        producer.produce(lineage.cluster.topic("runs"), None, f'["a","b","{number}"]')
    assert producer.flush(60) == 0
    slowly = ("max.partition.fetch.bytes=1", "fetch.min.bytes=1000000", "fetch.wait.max.ms=400")
    serve = lineage.server("serve", "serve", "--push-timeout", "20s", *(f"-X{setting}" for setting in slowly))
    wait_for(lambda: "catching up" in serve.get("/readyz")[1], "serve to begin reading")

    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        assert serve.get(container_of(STATEFUL_SETS[1])[probe]["httpGet"]["path"])[0] == 200
    with httpx.Client(base_url=f"http://127.0.0.1:{serve.port}", trust_env=False, timeout=30) as client:
        assert client.post("/api/v1/lineage", json=complete("r1", outputs=["b"])).status_code == 200
        answered = set()
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            if "get" in methods:
                needed = [each for each in methods["get"].get("parameters", ()) if each["required"]]
                values = {each["name"]: each["schema"].get("enum", ["b"])[0] for each in needed}
                reply = client.get(path.format(**values), params=values)
                if (reply.status_code, "retry-after" in reply.headers) != (503, True):
                    answered.add((path, reply.status_code))
        assert answered == {("/api/v1/me", 200), ("/api/v1/status", 200), ("/api/v1/refused-pushes", 200)}
        assert client.get("/api/v1/status").json()["ready"] is False
    assert (serve.metric("serve_ready"), serve.metric("edges"), len(lineage.history(INPUT))) == (0, None, 1)
