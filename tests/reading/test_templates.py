"""What a reader remembers of earlier runs never changes what it reads of the next."""

import pytest

from streamlineage.reading import templates
from streamlineage.reading.events import EventReader
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.records.times import now_micros
from streamlineage.rules.storage.entries import encode as packed
from tests.support.events import complete, dataset, encode, start
from tests.support.installation import DATA, engine_events

NAMES = Names(NameSettings())


def read(reader, payload):
    skipped = []
    return packed(reader.read(payload, now_micros() * 2, skipped)), skipped


@pytest.mark.parametrize("most_bytes", [templates._MOST_BYTES, 5000])
def test_recordings_read_as_they_do_with_nothing_remembered(most_bytes, monkeypatch):
    monkeypatch.setattr(templates, "_MOST_BYTES", most_bytes)
    truths = [line for file in sorted((DATA / "truth").glob("*.jsonl")) for line in file.read_bytes().splitlines()]
    payloads, reader = engine_events() + truths, EventReader(NAMES, "default")
    fresh = [read(EventReader(NAMES, "default"), payload) for payload in payloads]
    assert [read(reader, payload) for payload in payloads * 2] == fresh * 2


def test_runs_that_share_a_template_keep_their_own_versions_counts_and_skipped_facets():
    def run(number, rows):
        broken = dataset("a", version=f"in{number}", facets={"schema": 5})
        return encode(complete(f"r{number}", number, inputs=[broken], outputs=[dataset("b", rows=rows)]))

    payloads = [run(1, 10), run(2, None), run(3, 30), encode(start("r4", 4, inputs=["a"], outputs=["b"]))]
    reader = EventReader(NAMES, "default")
    results = [read(reader, payload) for payload in payloads]
    assert results == [read(EventReader(NAMES, "default"), payload) for payload in payloads]
    assert [skipped for _, skipped in results] == [["schema"]] * 3 + [[]]
    assert len(reader._templates._encoded) == 2
