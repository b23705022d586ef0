"""What a script says, as OpenLineage's objects. Secrets are taken out here, before anything reaches the disk."""

import operator
import os
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, SupportsIndex, get_args
from uuid import UUID

from streamlineage.errors import MissingExtraError
from streamlineage.reading.naming.names import DefaultRule, Names, NameSettings
from streamlineage.reading.run_facts import tag_value
from streamlineage.reading.secrets import MASK, masked_error
from streamlineage.records.decoded import Name

try:
    from openlineage.client.event_v2 import Dataset, InputDataset, Job, OutputDataset, Run, RunEvent, RunState
    from openlineage.client.generated import error_message_run, parent_run, tags_run
    from openlineage.client.generated.input_statistics_input_dataset import InputStatisticsInputDatasetFacet
    from openlineage.client.generated.output_statistics_output_dataset import OutputStatisticsOutputDatasetFacet
    from openlineage.client.serde import Serde
    from openlineage.client.uuid import generate_new_uuid
except ImportError as error:
    raise MissingExtraError("the emitter", "emitter") from error

PRODUCER = "urn:streamlineage:emitter"
DatasetLike = str | tuple[str, str] | os.PathLike[str] | Dataset
_NAMESPACE_ALONE = re.compile(r"[^/]+://[^/]+")
# The other rules are the processor's to apply, under its own settings.
_CREDENTIALS_ONLY = Names(NameSettings.model_validate({"disable": set(get_args(DefaultRule)) - {"credentials"}}))


class RunName(NamedTuple):
    """Identifies a run, by its job and its id."""

    namespace: str
    job: str
    run_id: str

    @classmethod
    def parse(cls, text: str) -> "RunName":
        """Parses the form that Airflow's `lineage_parent_id` writes.

        Of the three parts, a namespace is likeliest to hold a slash.
        """
        try:
            namespace, job, run_id = text.strip().rsplit("/", 2)
            return cls(namespace, job, str(UUID(run_id)))
        except ValueError:
            raise ValueError(f"{text!r} is not NAMESPACE/JOB/UUID") from None

    def __str__(self) -> str:
        return "/".join(self)


class DatasetUse(NamedTuple):
    """All that a run has said of one dataset on one side."""

    rows: int | None = None
    facets: Mapping[str, Any] = {}
    side_facets: Mapping[str, Any] = {}

    def with_facets_of(self, dataset: DatasetLike) -> "DatasetUse":
        if not isinstance(dataset, Dataset):
            return self
        own = getattr(dataset, "inputFacets", None) or getattr(dataset, "outputFacets", None) or {}
        return DatasetUse(self.rows, {**self.facets, **(dataset.facets or {})}, {**self.side_facets, **own})

    def with_rows(self, rows: int) -> "DatasetUse":
        """Returns this with more rows counted.

        A negative count is ignored, as a cursor's `rowcount` is -1 where it does not know.
        """
        if not isinstance(rows, SupportsIndex):
            raise TypeError(f"rows is a whole number, not a {type(rows).__name__}")
        count = operator.index(rows)
        return self if count < 0 else self._replace(rows=(self.rows or 0) + count)


def new_run_id() -> str:
    return str(generate_new_uuid())


def is_namespace_and_name(pair: object) -> bool:
    """Whether two strings are the halves of one dataset: a URL with no path, then what is no URL."""
    match pair:
        case (str(first), str(second)):
            return bool(_NAMESPACE_ALONE.fullmatch(first)) and "://" not in second
    return False


def dataset_name(dataset: DatasetLike, bare_namespace: str) -> Name:
    """Returns the namespace and name of a dataset as a script gives it, without credentials."""
    match dataset:
        case Dataset():
            namespace, name = dataset.namespace, dataset.name
        case os.PathLike():
            namespace, name = "file", os.path.abspath(dataset)
        case (str(namespace), str(name)):
            pass
        case str() if "://" in dataset:
            scheme, _, rest = _without_credentials((bare_namespace, dataset))[1].partition("://")
            host, _, path = rest.partition("?")[0].partition("/")
            namespace, name = (f"{scheme}://{host}", path or "/") if host else (scheme, f"/{path}")
        case str():
            namespace, name = bare_namespace, dataset
        case _:
            raise TypeError(f"a dataset is a name, a URL, a path or (namespace, name), not a {type(dataset).__name__}")
    if not (namespace and name):
        raise ValueError("a dataset's namespace or name is empty")
    return _without_credentials((namespace, name))


def _without_credentials(name: Name) -> Name:
    return _CREDENTIALS_ONLY.dataset(name) or name


def error_text(error: BaseException | str, secrets: Iterable[str]) -> str:
    """Returns an error as masked text. It has no traceback, since source lines may hold anything."""
    try:
        text = error if isinstance(error, str) else f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        text = type(error).__name__
    for secret in secrets:
        text = text.replace(secret, MASK)
    return masked_error(text)


def encode_event(
    event_type: str,
    time: datetime,
    run: RunName,
    *,
    parent: RunName | None,
    root: RunName | None,
    inputs: Mapping[Name, DatasetUse],
    outputs: Mapping[Name, DatasetUse],
    tags: Mapping[str, str],
    error: str | None,
) -> bytes:
    facets: dict[str, Any] = {}
    if parent:
        root = root or parent
        facets["parent"] = parent_run.ParentRunFacet(
            parent_run.Run(parent.run_id),
            parent_run.Job(parent.namespace, parent.job),
            parent_run.Root(parent_run.RootRun(root.run_id), parent_run.RootJob(root.namespace, root.job)),
        )
    if tags:
        fields = [tags_run.TagsRunFacetFields(k, tag_value({"key": k, "value": v}), "USER") for k, v in tags.items()]
        facets["tags"] = tags_run.TagsRunFacet(fields)
    if error:
        facets["errorMessage"] = error_message_run.ErrorMessageRunFacet(error, "python")
    event = RunEvent(
        eventType=RunState(event_type),
        eventTime=time.isoformat(),
        producer=PRODUCER,
        run=Run(run.run_id, facets),
        job=Job(run.namespace, run.job),
        inputs=[
            InputDataset(
                *name, _counted(use, "inputStatistics", InputStatisticsInputDatasetFacet), facets={**use.facets}
            )
            for name, use in inputs.items()
        ],
        outputs=[
            OutputDataset(
                *name, _counted(use, "outputStatistics", OutputStatisticsOutputDatasetFacet), facets={**use.facets}
            )
            for name, use in outputs.items()
        ],
    )
    return Serde.to_json(event, ensure_ascii=False).encode(errors="replace")


def _counted(use: DatasetUse, facet: str, statistics: type[Any]) -> dict[str, Any]:
    return {**use.side_facets, **({} if use.rows is None else {facet: statistics(rowCount=use.rows)})}
