"""The commands of docs/operate/correcting.md, against real workers."""

import gzip

import httpx
import orjson

from streamlineage.access.keys import hash_of
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.topics import ensure_topics, internal_topics
from tests.processor.state import LEAVES_SOON, ONE_PARTITION
from tests.support.events import complete, dataset, encode
from tests.support.installation import Installation
from tests.support.retractions import denial, forgetting, void
from tests.support.waiting import wait_for

PREFIXING = '[names]\ndataset_rewrites = [{ pattern = "^", replacement = "prod." }]\n'
YEAR_2099_MS = 4_070_908_800_000


def reads(lineage):
    return {edge["source"]["name"] for edge in lineage.records("edges").values() if edge["kind"] == "read"}


def test_a_run_of_2099_is_named_and_voided_and_a_rebuild_keeps_that(lineage):
    lineage.worker(*ONE_PARTITION, *LEAVES_SOON).ready()
    lineage.configure(lineage.cluster.topic("events"), {"message.timestamp.after.max.ms": 2**63 - 1})
    future = complete("far", inputs=["wrong"]) | {"eventTime": "2099-01-01T00:00:00Z"}
    lineage.publish([future], timestamp=YEAR_2099_MS)
    lineage.process([complete("real", inputs=["a", "oops"])])
    assert reads(lineage) == {"wrong"}
    assert "run far is dated 2099" in lineage.command("coverage", "--check", "plausible_times").stdout

    lineage.command("void", "load", "--run", "far", "--by", "on call")
    lineage.command("forget", "oops")
    lineage.settle()
    assert reads(lineage) == {"a"}
    assert "on call voided run far" in lineage.command("show", "load").stdout

    # Here an administrator has made the new internal topics.
    ensure_topics(
        ready := lineage.settings.model_copy(update={"partitions": 1}).at_epoch(1), internal_topics(ready.cluster)
    )
    before = lineage.graph()
    assert not lineage.rebuild().changes
    assert lineage.graph() == before


def test_a_backup_restores_its_graph_and_its_rules_under_running_workers(lineage, tmp_path):
    (lineage.directory / "rules.toml").write_text(PREFIXING)
    lineage.worker("--config", "rules.toml", *ONE_PARTITION)
    lineage.process([complete("r1", 5, inputs=["a"], outputs=["b"])])
    lineage.command("backup", "--runs", "copy.jsonl.gz")
    whole = gzip.decompress((lineage.directory / "copy.jsonl.gz").read_bytes()).decode()

    with Installation(Cluster(lineage.cluster.brokers, lineage.cluster.prefix + "-new"), tmp_path) as restored:
        restored.worker(*ONE_PARTITION, *LEAVES_SOON, name="restored").ready()
        assert "cut short" in restored.command("publish", "-", input=whole[:-200], status=1).stderr
        restored.command("publish", "-", input=whole)
        later = [complete("older", 0, inputs=["lost"]), complete("r1", 0, job="next", inputs=["b"])]
        for each in lineage, restored:
            each.process(later)
        assert restored.graph() == lineage.graph()
        assert reads(restored) == {"prod.a", "prod.b"}
        assert "next" in restored.command("downstream", "a").stdout
        assert "restored from a backup" in restored.command("history", "a").stdout

        restored.rebuild(names={"ignore_jobs": ["next"]})
        assert "other rules than the backup" in restored.command("publish", "-", input=whole, status=1).stderr


def test_the_plan_changes_nothing_and_serve_follows_the_rules_with_no_copy_of_them(lineage):
    roles = """
[roles]
analyst = { details = "*", hide = "db://replica/pay" }
engine = { push = true }
steward = { push = true, correct = true }
"""
    for name in "analyst", "engine", "steward":
        roles += f'[keys.{name}]\nrole = "{name}"\nhash = "{hash_of(name)}"\n'
    (lineage.directory / "serve.toml").write_text(roles)
    (lineage.directory / "new.toml").write_text(
        roles + '[names]\nnamespace_aliases = { "db://replica" = "db://wh" }\n'
        '[notify]\nwebhooks.chat = {}\nrules = [{ on = "edge.added", names = "db://replica/*", to = "chat" }]\n'
    )
    lineage.worker(*ONE_PARTITION, *LEAVES_SOON)
    lineage.process([complete("r1", inputs=[dataset(name, "db://replica") for name in ("pay", "orders")])])
    serve = lineage.server("serve", "serve", "--config", "serve.toml").ready()

    def ask(key, path, **request):
        method, url = "POST" if "content" in request else "GET", f"http://127.0.0.1:{serve.port}/api/v1/{path}"
        return httpx.request(method, url, headers={"Authorization": f"Bearer {key}"}, timeout=30, **request)

    def seen():
        reply = ask("analyst", "search", params={"type": "dataset"})
        return reply.is_success and [f"{item['namespace']}/{item['name']}" for item in reply.json()["items"]]

    assert seen() == ["db://replica/orders"]
    topics, before = lineage.cluster.partition_counts(), lineage.history("edges", "meta")
    plan = lineage.command("rebuild", "--plan", "--config", "new.toml", "--format", "jsonl").stdout
    changes = [row["change"] for row in map(orjson.loads, plan.splitlines())]
    assert changes == [*["renamed"] * 2, *["edge_added"] * 2, *["edge_removed"] * 2, "pattern_unmatched"]
    assert "Edges that would be added: 2" in lineage.command("rebuild", "--plan", "--config", "new.toml").stdout
    assert lineage.history("edges", "meta") == before
    assert {name for name in lineage.cluster.partition_counts() if lineage.cluster.prefix in name} <= topics.keys()

    lineage.command("rebuild", "--yes", "--config", "new.toml")
    wait_for(lambda: seen() == ["db://wh/orders"], "serve to follow the new rules")
    assert ask("analyst", "lineage", params={"name": "db://replica/orders"}).is_success

    for event in void(0, runId="r1"), forgetting("orders", 0)[1], denial(0, read="orders"):
        assert "correct = true" in ask("engine", "lineage", content=encode(event)).text
        assert ask("steward", "lineage", content=encode(event)).is_success
    line = lineage.command("backup", "-").stdout.splitlines()[1]
    assert ask("engine", "lineage", content=line.replace("_settled", "\\u005fsettled")).status_code == 403
