"""A server, and the commands on the same events, so that the page can be held to their answers."""

import json
from unittest.mock import patch

from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from tests.support.installation import payloads
from tests.support.serving import Served


class Answering(Served):
    def __init__(self, folder, events, **settings):
        super().__init__(folder, events, **settings)
        self._file = folder / "events.jsonl"
        self._file.write_bytes(b"\n".join(payloads(events)))

    def printed(self, *arguments):
        # The runner closes its streams, so no log handler may outlive it.
        with patch("streamlineage.cli.options.configure_logging"):
            result = CliRunner().invoke(streamlineage, [*arguments, "--from", str(self._file)])
        assert result.exit_code == 0, result.output
        return result.stdout

    def rows(self, *arguments):
        return [json.loads(line) for line in self.printed(*arguments, "--format", "jsonl").splitlines()]
