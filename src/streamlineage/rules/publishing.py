"""A job's or a dataset's record is published only when it changes, which is told by its digest."""

from xxhash import xxh3_64_intdigest

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Change, Output, encode_key
from streamlineage.records.structs import Record
from streamlineage.rules.entries import encode


def republished(topic: str, name: Name, before: int, record: Record | None) -> tuple[int, Output | None]:
    """The new digest, which is 0 for no record, and what brings the topic up to date."""
    digest = 0 if record is None else xxh3_64_intdigest(encode(record))
    if digest == before:
        return digest, None
    change: Change = "removed" if record is None else "updated" if before else "added"
    return digest, Output(topic, encode_key(*name), record, change)
