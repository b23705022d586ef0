"""Publishes a job's or a dataset's record only when its digest changes."""

from msgspec.structs import asdict
from xxhash import xxh3_64_intdigest

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Change, encode_key
from streamlineage.records.outputs import Output
from streamlineage.records.structs import Dataset, Record
from streamlineage.rules.storage.entries import encode


def republished(topic: str, name: Name, before: int, record: Record | None) -> tuple[int, Output | None]:
    """Returns the record's digest (0 for no record), and the output to publish if that differs from `before`."""
    digest = 0 if record is None else _digest(record)
    if digest == before:
        return digest, None
    change: Change = "removed" if record is None else "updated" if before else "added"
    return digest, Output(topic, encode_key(*name), record, change)


def _digest(record: Record) -> int:
    """An unset `expect_every` is left out, so that the digests which the first release stored still hold."""
    fields = asdict(record)
    if isinstance(record, Dataset) and record.expect_every is None:
        del fields["expect_every"]
    return xxh3_64_intdigest(encode(fields))
