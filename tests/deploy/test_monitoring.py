"""The Compose file's worker and `serve`, watched by a real Prometheus with the shipped rules and dashboard."""

import re
import subprocess
import sys
from datetime import UTC, datetime

import yaml

from streamlineage.local.broker import free_port
from tests.deploy.prometheus import Prometheus, promtool
from tests.deploy.shipped import ALERTS, DEPLOY, QUERIES, SERVICES, launch, load, value_of
from tests.support.events import complete, fail, start
from tests.support.waiting import wait_for

STALL, LATE = "LineageWorkersStalled", "LineageDataLate"


def hurried_config(directory, ports):
    """The shipped files, with seconds for minutes, and with this machine's addresses."""
    rules = (DEPLOY / "prometheus" / "alerts.yml").read_text()
    rules = re.sub(r"for: \w+", "for: 1s", rules).replace("backlog_age_seconds) > 300", "backlog_age_seconds) > 3")
    (directory / "alerts.yml").write_text(rules)
    config = load(DEPLOY / "prometheus" / "prometheus.yml")
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    for job in config["scrape_configs"]:
        (static,) = job["static_configs"]
        static["targets"] = [f"127.0.0.1:{ports[target.split(':')[0]]}" for target in static["targets"]]
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    return directory / "prometheus.yml"


def whole_run(run_id):
    now = datetime.now(UTC).isoformat()
    return [start(run_id, now), complete(run_id, now, inputs=["a"], outputs=["b"], run_facets={"parent": None})]


def passes_health_check(service, port):
    _, _, flag, code = service["healthcheck"]["test"]
    code = code.replace(f":{value_of('--http-port', service['command'].split())}/", f":{port}/")
    return subprocess.run([sys.executable, flag, code], capture_output=True).returncode == 0


def test_the_dashboard_has_data_and_the_stall_alert_follows_the_worker(lineage, tmp_path):
    ports = {"processor": free_port(), "serve": free_port()}

    (tmp_path / "runs.csv").write_text("job,run_id,state\nload,r1,success\n")
    timers = {"BACKLOG_EVERY": "1s", "COVERAGE_EVERY": "1s", "RECONCILE_EVERY": "1s", "GRACE": "0s"}
    timers |= {"LATE_EVERY": "1s", "MAX_LAG": "3s"}
    for name, value in (timers | {"EXPECTED_RUNS": "runs.csv"}).items():
        lineage.environment[f"STREAMLINEAGE_{name}"] = value

    def up(name):
        return launch(lineage, SERVICES[name]["command"].split(), ports[name])

    with Prometheus(hurried_config(tmp_path, ports)) as prometheus:
        worker, serve = up("processor"), up("serve")
        for server in worker, serve, prometheus:
            server.ready()
        assert all(passes_health_check(SERVICES[name], port) for name, port in ports.items())
        wait_for(lambda: sum(prometheus.query("up")) == 2, "both to be scraped")

        lineage.process([*whole_run("r1"), b"not json"])
        wait_for(lambda: "LineageDeadLetters" in prometheus.firing(), "the dead letter's alert")
        for query in QUERIES:
            wait_for(lambda query=query: prometheus.query(query.replace("$__rate_interval", "5m")), query)
        # A rule on a misspelt metric would just never fire.
        for name in {name for rule in ALERTS for name in re.findall(r"streamlineage_\w+", rule["expr"])}:
            wait_for(lambda name=name: prometheus.query(name), name)
        for server in worker, serve:
            promtool("check", "metrics", input=server.get("/metrics")[1])

        wait_for(lambda: STALL not in prometheus.firing(), "no stall before the kill")
        lineage.process([fail("broken", datetime.now(UTC).isoformat())])
        wait_for(lambda: LATE in prometheus.firing(), "the failed load's alert")
        worker.kill()
        assert not passes_health_check(SERVICES["processor"], ports["processor"])
        lineage.publish(whole_run("r2"))
        wait_for(lambda: {STALL, "LineageWorkerNotReady"} <= prometheus.firing(), "the stall alert to fire")
        wait_for(lambda: LATE not in prometheus.firing(), "our own stall to blame no pipeline")
        assert "LineageServeDown" not in prometheus.firing()

        up("processor").ready()
        wait_for(lambda: prometheus.query("max(streamlineage_backlog_age_seconds)") == [0], "the backlog to go")
        wait_for(lambda: prometheus.firing() == {"LineageDeadLetters"}, "the stall alert to clear")
        assert prometheus.rule_errors() == {}
