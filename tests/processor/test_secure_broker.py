"""A broker that demands SCRAM over TLS, and allows each role only what deploy/kafka-acls.sh grants."""

import subprocess
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest
import trustme
from confluent_kafka import KafkaError, TopicPartition, admin
from cryptography.hazmat.primitives import serialization

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import snapshot
from streamlineage.kafka.offsets import first_offsets
from streamlineage.kafka.publish import Publisher
from streamlineage.local.broker import LocalBroker, free_port
from tests.processor.state import THROUGH_KAFKA
from tests.support.events import complete, encode
from tests.support.installation import Installation, environment
from tests.support.kafka import BROKER_PROPERTIES
from tests.support.waiting import wait_for

pytestmark = pytest.mark.server

SCRIPT = Path(__file__).parents[2] / "deploy" / "kafka-acls.sh"
ROLES = (
    "producer",
    "harvester",
    "kafka-harvester",
    "subscriber",
    "notifier",
    "reader",
    "serve",
    "worker",
    "backup",
    "rebuild",
)
PREFIX = "secured"
THEIRS = "company.openlineage"


def password_of(role):
    return f"horse-battery-{role}"


class SecureKafka(NamedTuple):
    address: str
    authority: str
    unguarded: Cluster
    """The listener of the broker's own traffic, where the test is the superuser."""

    def cluster(self, role):
        return Cluster(self.address, PREFIX, self.settings(role))

    def settings(self, role):
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.pem": self.authority,
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": role,
            "sasl.password": password_of(role),
        }


def shipped_acls(role):
    """What the script would ask of kafka-acls.sh, which is not among the broker's jars."""
    command = [SCRIPT, role, f"User:{role}", "--bootstrap-server", "unused"]
    printed = subprocess.check_output(
        command, env=environment(KAFKA_ACLS="echo", PREFIX=PREFIX, INPUT_TOPICS=THEIRS), text=True
    )
    for line in printed.splitlines():
        _, _, action, permission, principal, _, pattern, resource, name, *operations = line.split()
        assert action == "--add"
        for operation in operations[1::2]:
            yield admin.AclBinding(
                resource.removeprefix("--").replace("-", "_"),
                name,
                pattern,
                principal,
                "*",
                operation.replace("Configs", "_configs"),
                permission.removeprefix("--").removesuffix("-principal"),
            )


def tls_properties(authority):
    certificate = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": pkcs8.decode(),
        "ssl.keystore.certificate.chain": certificate.cert_chain_pems[0].bytes().decode(),
    }


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    directory, authority = tmp_path_factory.mktemp("secure"), trustme.CA()
    port = free_port()
    secure, controller = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    properties = {
        **BROKER_PROPERTIES,
        **tls_properties(authority),
        "listeners": f"PLAINTEXT://127.0.0.1:{port},SASL_SSL://{secure},CONTROLLER://{controller}",
        "controller.quorum.voters": f"1@{controller}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with LocalBroker(directory / "broker", port, properties=properties) as broker:
        unguarded = Cluster(broker.address, PREFIX)
        scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        users = [admin.UserScramCredentialUpsertion(role, scram, password_of(role).encode()) for role in ROLES]
        acls = [acl for role in ROLES for acl in shipped_acls(role)]
        for answers in unguarded.admin.alter_user_scram_credentials(users), unguarded.admin.create_acls(acls):
            for answer in answers.values():
                answer.result(60)
        yield SecureKafka(secure, authority.cert_pem.bytes().decode(), unguarded)


@pytest.fixture
def acting_as(kafka, tmp_path):
    """Gives the installation, set to start its next commands with a role's login."""
    with Installation(kafka.unguarded, tmp_path) as installation:

        def log_in(role, **changed):
            for name, value in (kafka.settings(role) | changed).items():
                installation.environment["STREAMLINEAGE_KAFKA_" + name.upper().replace(".", "_")] = value
            installation.environment["STREAMLINEAGE_BROKERS"] = kafka.address
            return installation

        yield log_in
    print(installation.logs())


def read_refusal(cluster, topic):
    reader = cluster.reader()
    try:
        reader.assign([TopicPartition(cluster.topic(topic), 0, 0)])
        error = wait_for(lambda: [message] if (message := reader.poll(0.1)) is not None else None, topic)[0].error()
        return error and error.code()
    finally:
        reader.close()


def test_each_role_can_do_its_work_and_no_more(kafka, acting_as):
    event = encode(complete("r1", inputs=["a"], outputs=["b"])).decode()
    quick = ("-X", "session.timeout.ms=4000", "--partitions", "1")
    serve = acting_as("serve").server("serve", "serve", "--partitions", "1", "--push-timeout", "60s")
    wait_for(lambda: serve.get("/healthz")[0], "serve to listen")
    pushed = httpx.post(f"http://127.0.0.1:{serve.port}/api/v1/lineage", content=event, timeout=70)
    assert pushed.status_code == 200, pushed.text
    kafka.unguarded.admin.create_topics([admin.NewTopic(THEIRS, 1, 1)])[THEIRS].result(60)
    with Publisher(kafka.unguarded) as publisher:
        publisher.send(THEIRS, b"not json", "a test")
    quick += ("--input-topic", THEIRS)
    worker = acting_as("worker").worker(*quick, "--log-level", "debug", program=THROUGH_KAFKA).ready()
    acting_as("producer").command("publish", "-", input=f'{event}\n{{"job": 1}}')

    wait_for(lambda: serve.ready().metric("edges") == 2, "serve to see the edges")
    assert len(acting_as("subscriber").command("edges", "--format", "jsonl").stdout.splitlines()) == 2
    assert '"workers":1' in acting_as("reader").command("status", "--format", "jsonl").stdout.replace(" ", "")
    letters = acting_as("reader").command("dead-letters").stdout
    assert ("invalid-event" in letters, THEIRS in letters, "expired" in letters) == (True, True, False)
    acting_as("rebuild").command("dead-letters", "--retry")
    by_job = (kafka.unguarded.topic("by-job"), 0)
    wait_for(lambda: first_offsets(kafka.unguarded, [by_job])[by_job], "the worker to delete what it has processed")

    assert "authorization failed" in acting_as("reader").command("publish", "-", input=event, status=1).stderr.lower()
    assert kafka.cluster("producer").partition_counts().keys() == {f"{PREFIX}.events"}
    assert all(topic.startswith(f"{PREFIX}.") for topic in kafka.cluster("reader").partition_counts().keys() - {THEIRS})
    metadata = acting_as("harvester").directory / "metadata.yaml"
    metadata.write_text("datasets:\n  db/c: {owner: sales}\n")
    assert "1 dataset published" in acting_as("harvester").command("harvest", "manual", metadata).stderr
    assert "1 dataset unchanged" in acting_as("harvester").command("harvest", "manual", metadata).stderr
    with closing(kafka.unguarded.reader(group_id="billing")) as consumer:
        consumer.commit(offsets=[TopicPartition(THEIRS, 0, 1)], asynchronous=False)
    assert "1 job and 1 dataset published" in acting_as("kafka-harvester").command("harvest", "kafka").stderr
    for role in "harvester", "kafka-harvester":
        assert read_refusal(kafka.cluster(role), "events") == KafkaError.TOPIC_AUTHORIZATION_FAILED
    for topic in "events", "by-job", "dead-letters", "harvests":
        assert read_refusal(kafka.cluster("subscriber"), topic) == KafkaError.TOPIC_AUTHORIZATION_FAILED

    assert worker.metric("restarts_total") == 0
    assert password_of("worker") not in worker.get("/metrics")[1]
    assert worker.stop() == 0
    restored = acting_as("worker").worker(*quick, "--value-format", "avro", name="restored").ready()
    for role in "subscriber", "notifier":
        assert len(snapshot(kafka.cluster(role), "schemas")) == 7
    assert restored.metric("restarts_total") == 0
    assert restored.stop() == 0
    assert '"r1"' in acting_as("backup").command("backup", "-").stdout
    assert acting_as("backup").command("rebuild", "--plan", "--format", "jsonl").stdout == ""
    lineage = acting_as("rebuild")
    (lineage.directory / "new.toml").write_text('[names]\nignore_datasets = ["a"]\n')
    lineage.command("rebuild", "--yes", "--config", "new.toml")
    assert sorted(edge["kind"] for edge in lineage.records("edges").values()) == ["read", "write"]
    assert f"{PREFIX}.by-job" not in kafka.unguarded.partition_counts()
    assert "horse-battery" not in lineage.logs()


def test_without_the_changes_topic_all_else_works_and_history_then_says_where_it_begins(kafka, acting_as):
    """The prefix lies within that of the roles' grants, and denials take the one topic away."""
    prefix, quick = f"{PREFIX}.old", ("-X", "session.timeout.ms=4000", "--partitions", "1")
    own = Cluster(kafka.unguarded.brokers, prefix)

    def change_acls(request):
        for answer in request.values():
            answer.result(60)

    def deny(role, operation):
        fields = "topic", own.topic("changes"), "literal", f"User:{role}", "*", operation, "deny"
        change_acls(own.admin.create_acls([admin.AclBinding(*fields)]))
        return admin.AclBindingFilter(*fields)

    def process(run_id, time, read):
        lineage = acting_as("worker")
        (lineage.directory / "worker.log").unlink(missing_ok=True)
        worker = lineage.worker(*quick, "--prefix", prefix).ready()
        Installation(own, worker.state_dir).process([complete(run_id, time, inputs=[read])])
        assert (worker.metric("restarts_total"), worker.stop()) == (0, 0)
        return worker.log

    def diff(status=0):
        return acting_as("reader").command("diff", "--since", "9999d", "--prefix", prefix, status=status)

    grants = [("group", prefix), ("transactional_id", prefix), ("topic", f"changelog__{prefix}")]
    bindings = [admin.AclBinding(*each, "prefixed", "User:*", "*", "all", "allow") for each in grants]
    change_acls(own.admin.create_acls(bindings))
    creating, writing = deny("worker", "create"), deny("worker", "write")
    assert "without recording history" in process("r1", 1, "a")
    assert len(snapshot(own, "edges")) == 1
    assert "there is no history" in diff(status=1).stderr

    change_acls(own.admin.delete_acls([creating]))
    assert "may not write" in process("r2", 2, "b")
    assert "No change has been recorded since" in diff().stdout

    change_acls(own.admin.delete_acls([writing]))
    assert "without recording history" not in process("r3", 3, "c")
    printed = diff().stdout
    assert "read added" in printed
    assert "the graph is older than its history" in printed
    assert "No change has been recorded" not in printed

    deny("serve", "read")
    serve = acting_as("serve").server("serve", "serve", "--prefix", prefix).ready()
    assert serve.get("/api/v1/lineage?name=c")[0] == 200
    assert "there is no history" in serve.get("/api/v1/diff?since=1d")[1]


def test_a_failed_login_is_explained_without_the_password(acting_as):
    mistyped = acting_as("worker", **{"sasl.password": "horse-battery-typo"}).worker(
        "--log-level", "debug", name="typo"
    )
    lineage = acting_as("worker", **{"ssl.ca.pem": trustme.CA().cert_pem.bytes().decode()})
    distrustful = lineage.worker(name="distrustful")

    # librdkafka reports a repeated error only every 30 s, so the second try has to remember the first.
    for worker, cause in (mistyped, "invalid credentials"), (distrustful, "certificate verify failed"):
        wait_for(lambda worker=worker: worker.log.count("(trying again)") >= 2, "two tries")
        tries = [line for line in worker.log.splitlines() if line.endswith("(trying again)")]
        for told in *tries, worker.get("/readyz")[1]:
            assert "cannot log in" in told
            assert cause in told
        assert "horse-battery" not in worker.log + worker.get("/readyz")[1]
