"""The notifier's input as models. A record that cannot be read is an error, and is never skipped."""

import orjson
from pydantic import ValidationError

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.follow import Received, describe_offset
from streamlineage.reading.problems import first_problem
from streamlineage.records.models import MODELS, Dataset, Record, Run
from streamlineage.records.outcomes import outcome_of
from streamlineage.subscriber.changes import read_edge


def read_record(record: Received, prefix: str) -> Record | None:
    topic = f"{prefix}.{record.topic}"
    place = describe_offset(topic, record.partition, record.offset)
    if record.topic == "edges":
        return read_edge(record.key, record.value, place)[1]
    if record.value is None:
        return None
    try:
        decoded = record._replace(topic=topic).decoded()
        value = MODELS[record.topic].model_validate(decoded)
    except ValidationError as failure:
        problem = first_problem(failure)
    else:
        if decoded and isinstance(value, Run):
            return value.model_copy(update={"outcome": outcome_of(decoded)})
        if not isinstance(value, Dataset) or record.key == orjson.dumps([value.namespace, value.name]):
            return value
        problem = "its key names another dataset"
    raise StreamlineageError(f"{place}: the record is wrong ({problem}): check what else writes to this topic")
