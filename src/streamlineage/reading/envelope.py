"""An event's frame: its identity, and the bytes of each facet that we read.

The fields named here are the allow-list. Every other facet, however large, is stepped over without building
a Python object. Facets stay as bytes so that a malformed one can be skipped alone.
"""

import json
import math
from typing import Annotated, Any, TypeVar

from msgspec import DecodeError, Meta, Raw, Struct, ValidationError, field
from msgspec.json import Decoder

from streamlineage.reading.problems import UnreadableError, invalid

Text = Annotated[str, Meta(min_length=1)]
NotAnObject = list[Any] | str | int | float | bool | None
_ABSENT = Raw()
T = TypeVar("T")


class RunFacets(Struct, gc=False, rename="camel"):
    parent: Raw = _ABSENT
    parent_run: Raw = _ABSENT
    airflow: Raw = _ABSENT
    airflow_dag_run: Raw = _ABSENT
    nominal_time: Raw = _ABSENT
    error_message: Raw = _ABSENT
    external_query: Raw = _ABSENT
    tags: Raw = _ABSENT


class JobFacets(Struct, gc=False, rename="camel"):
    job_type: Raw = _ABSENT
    source_code_location: Raw = _ABSENT
    parent: Raw = _ABSENT
    documentation: Raw = _ABSENT
    ownership: Raw = _ABSENT
    tags: Raw = _ABSENT
    capture: Raw = field(default=_ABSENT, name="streamlineage_capture")
    governance: Raw = field(default=_ABSENT, name="streamlineage_governance")
    retired: Raw = field(default=_ABSENT, name="streamlineage_retired")


class DatasetFacets(Struct, gc=False, rename="camel"):
    version: Raw = _ABSENT
    lifecycle_state_change: Raw = _ABSENT
    column_lineage: Raw = _ABSENT
    schema: Raw = _ABSENT
    symlinks: Raw = _ABSENT
    dataset_type: Raw = _ABSENT
    documentation: Raw = _ABSENT
    ownership: Raw = _ABSENT
    tags: Raw = _ABSENT
    data_quality_assertions: Raw = _ABSENT
    capture: Raw = field(default=_ABSENT, name="streamlineage_capture")
    governance: Raw = field(default=_ABSENT, name="streamlineage_governance")


class UsageFacets(Struct, gc=False, rename="camel"):
    input_statistics: Raw = _ABSENT
    output_statistics: Raw = _ABSENT
    data_quality_assertions: Raw = _ABSENT


class Run(Struct, gc=False, rename="camel"):
    run_id: Text | int
    facets: RunFacets | NotAnObject = None


class Job(Struct, gc=False):
    namespace: Text
    name: Text
    facets: JobFacets | NotAnObject = None


class Dataset(Struct, gc=False, rename="camel"):
    namespace: Text
    name: Text
    facets: DatasetFacets | NotAnObject = None
    input_facets: UsageFacets | NotAnObject = None
    output_facets: UsageFacets | NotAnObject = None


class Envelope(Struct, gc=False, rename="camel"):
    event_type: str | None = None
    event_time: str | None = None
    run: Run | None = None
    job: Job | None = None
    dataset: Dataset | None = None
    inputs: list[Dataset] | None = None
    outputs: list[Dataset] | None = None
    producer: Any = None
    schema_url: Any = field(default=None, name="schemaURL")


_envelope_decoder = Decoder(Envelope)
_fields_decoder = Decoder(dict[str, Raw])


def open_envelope(payload: bytes) -> Envelope | None:
    """None for a short event."""
    try:
        return _decode(payload, _envelope_decoder)
    except ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
    try:
        if bytes(top_fields(payload).get("job", _ABSENT)).startswith(b'"'):
            return None
    except ValidationError:
        raise invalid(f"an event is one JSON object: {problem.lower()}") from None
    raise invalid(f"{path.strip('`').removeprefix('$.')}: {problem[0].lower()}{problem[1:]}")


def top_fields(payload: bytes) -> dict[str, Raw]:
    return _decode(payload, _fields_decoder)


def _decode(payload: bytes, decoder: Decoder[T]) -> T:
    try:
        try:
            return decoder.decode(payload)
        except ValidationError:
            raise
        except DecodeError:
            return decoder.decode(_as_strict_json(payload))
    except RecursionError:
        raise UnreadableError("too-large", "the JSON is nested deeper than the limit of 500 levels") from None
    except ValidationError:
        raise
    except (DecodeError, ValueError) as error:
        raise UnreadableError("not-json", f"the record is not JSON in UTF-8: {error}") from None


def _as_strict_json(payload: bytes) -> bytes:
    """Python's clients write NaN in quality metrics, and Java's cut text inside a surrogate pair.

    Neither is JSON, but neither should cost an event when it sits in a facet. NaN becomes null, and a lone surrogate
    becomes bytes that only fail where they are read.
    """
    event = json.loads(payload.decode("utf-8-sig"), parse_constant=lambda _: None, parse_float=_finite)
    return json.dumps(event, ensure_ascii=False).encode(errors="surrogatepass")


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None
