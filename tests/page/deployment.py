"""A worker and `serve` on real Kafka, and the commands on a file of the same events, to hold the page to."""

import json
import uuid
from contextlib import contextmanager
from unittest.mock import patch

from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.kafka.cluster import Cluster
from tests.support.installation import Installation, payloads
from tests.support.waiting import wait_for


class Deployment:
    def __init__(self, lineage, events, *flags):
        """Returns once `serve`, which gets the flags, has all that the events give."""
        self._file = lineage.directory / "events.jsonl"
        self._file.write_bytes(b"\n".join(payloads(events)))
        lineage.worker("--partitions", "1").ready()
        lineage.process(events)
        self.server = lineage.server("serve", "server", "--backlog-every", "1s", *flags).ready()
        self.url = f"http://127.0.0.1:{self.server.port}"

    def printed(self, *arguments):
        # The runner closes its streams, so no log handler may outlive it.
        with patch("streamlineage.cli.options.configure_logging"):
            result = CliRunner().invoke(streamlineage, [*arguments, "--from", str(self._file)])
        assert result.exit_code == 0, result.output
        return result.stdout

    def rows(self, *arguments):
        return [json.loads(line) for line in self.printed(*arguments, "--format", "jsonl").splitlines()]


@contextmanager
def lasting_deployment(brokers, folder, tab, events, *flags):
    """For many tests, none of which changes it."""
    with Installation(Cluster(brokers, prefix=f"page-{uuid.uuid4().hex[:12]}"), folder) as lineage:
        deployment = Deployment(lineage, events, *flags)
        wait_for(lambda: deployment.server.metric("coverage_checked"), "coverage to be measured")
        tab.lasting_servers.add(deployment.url)
        yield deployment
        tab.page.goto("about:blank")
