"""Remembers what was read of the part of a run event that repeats from run to run: its job and its datasets."""

from collections import OrderedDict

from msgspec import Raw, json
from msgspec.msgpack import Decoder
from msgspec.structs import replace
from xxhash import xxh3_128_intdigest

from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import Envelope, SentDataset
from streamlineage.records.decoded import Name
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.storage.entries import encode

_MOST_BYTES = 12_000_000
_ENTRY_BYTES = 200
_ADMITTED_WHEN_FULL = 8
"""Once it is full, one new template in this many replaces the oldest. Jobs come round in turn, so if every one did,
each would be gone before its next run."""

_to_json = json.Encoder().encode
_decoder = Decoder(tuple[Observation, int, list[str]])


def template_key(job: Name, sent: Envelope) -> int:
    """Returns a hash of all of a run event but its time, its run, and its datasets' versions and statistics."""
    inputs, outputs = map(_lasting, sent.inputs or ()), map(_lasting, sent.outputs or ())
    kind = type(sent) is Envelope, sent.event_type, sent.producer, sent.schema_url
    return xxh3_128_intdigest(_to_json((job, kind, sent.job, [*inputs], [*outputs])))


def _lasting(dataset: SentDataset) -> object:
    own, read, written = dataset.facets, dataset.input_facets, dataset.output_facets
    if own and own.version:
        own = replace(own, version=Raw(b"0"))
    checks = read and (read.data_quality_assertions or None), written and (written.data_quality_assertions or None)
    return dataset.namespace, dataset.name, own, checks


class Templates:
    """Observations without their time and run, by `template_key`. They are kept encoded, so each use gets a copy."""

    def __init__(self) -> None:
        self._encoded: OrderedDict[int, bytes] = OrderedDict()
        self._bytes = self._offered = 0

    def get(self, key: int, budget: Budget) -> Observation | None:
        """Returns a template if it is known, and charges the budget what reading it did."""
        if (encoded := self._encoded.get(key)) is None:
            return None
        event, name_characters, skipped = _decoder.decode(encoded)
        budget.count_names(name_characters)
        budget.skipped += skipped
        return event

    def offer(self, key: int, event: Observation, name_characters: int, skipped: list[str]) -> None:
        self._offered += 1
        if self._bytes > _MOST_BYTES and self._offered % _ADMITTED_WHEN_FULL:
            return
        while self._bytes > _MOST_BYTES:
            self._bytes -= len(self._encoded.popitem(last=False)[1]) + _ENTRY_BYTES
        encoded = self._encoded[key] = encode((event, name_characters, skipped))
        self._bytes += len(encoded) + _ENTRY_BYTES
