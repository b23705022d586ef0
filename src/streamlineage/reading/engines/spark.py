"""Spark, through OpenLineage's listener.

An application is a run, and each query or RDD action is a child run. The child's job is named
`application.node.target`: the top node of its plan, and the end of the path or table that it writes, if that is known.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from streamlineage.reading.engines.engine import Engine
from streamlineage.reading.engines.job_names import assign_job, await_job, preferred
from streamlineage.reading.engines.queries import pair_parent
from streamlineage.reading.metadata import pipeline
from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import Envelope, SentDataset, SentJob
from streamlineage.reading.parsing.memo import Memo
from streamlineage.reading.secrets import masked_error
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.events.observation import COMPLETE, FAIL, RUNNING, FactValue, Observation
from streamlineage.rules.events.signals import OutcomeOverride, VersionSeen

REPORTED_FAILURE: OutcomeOverride = "failed", "Spark reported a failure, and it sends COMPLETE after one too"
NO_STATISTICS: OutcomeOverride = (
    "failed",
    "Spark gave no statistics, so it failed, or had no rows for a partitioned folder",
)
UNREPORTED_SINK = "Spark names no output for one of its streams, so only what foreachBatch writes can be linked to that"

_ADAPTIVE = "adaptive_spark_plan"
_LONGEST_TARGET = 200

_YEAR, _MONTH, _DAY = r"20\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_TIME = r"(?:[-_ ]?t?(?:[01]\d|2[0-3])(?:[-_:]?[0-5]\d){0,2}(?:[._]\d{3,9})?(?:_?z|[+_]\d\d[:_]?\d\d)?)"
_UUID = r"[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12}"
_OF_ONE_RUN = re.compile(
    rf"""(?: [-_ .] (?:ds|dt|date|day|ts|time|run_id|id)= | [-_ .=]{{1,3}} | ^
      | (?<=[a-z])(?={_YEAR}(?:[-_]|{_MONTH}{_DAY})) )
    (?: {_UUID} | [0-9a-f]{{40}} | [0-9a-f]{{64}}
      | {_YEAR} (?: [-_./]{_MONTH}[-_./]{_DAY} | {_MONTH}{_DAY} ) {_TIME}?
      | (?: {_DAY}[-_./]{_MONTH} | {_MONTH}[-_./]{_DAY} ) [-_./]{_YEAR} {_TIME}?
      | 1[5-9]\d{{8}} (?: \d{{3}} (?:_\d{{4}})? | \.\d+ )?  # Seconds or milliseconds, and YARN's counter
    ) (?![a-z0-9])""",
    re.IGNORECASE | re.VERBOSE,
)
_NUMBERS = re.compile(rf"{_UUID}|(?<![a-z0-9])[a-z]*\d[a-z0-9]*|\d+", re.IGNORECASE)
_is_generic = re.compile(
    r"""databricks[-_ ]shell | (?:py_?)?spark[-_ ]?shell | sparklyr | spark_?r | zeppelin | unknown | livy[-_]session.*
    | spark_?sql(?:::.*)? | thrift_jdbc.odbc_server | spark_connect_server | glue_?repl_?app
    | (?:adb|dbc)-.+ | .+\.(?:azuredatabricks\.net|databricks\.com)  # Databricks puts in its workspace""",
    re.IGNORECASE | re.VERBOSE,
).fullmatch
_WORKSPACE = re.compile(r"[\w.-]+?\.(?:azuredatabricks\.net|databricks\.com)(?=\.)")
_writes = re.compile(
    r"(?:^|_)(?:insert|append|overwrite|save|write|merge_into|replace|update|delete|truncate|drop|alter|rename|load_data)"
    r"(?:_|$)|create_(?!view)"
).search
_is_action = re.compile(r"collect_limit|deserialize_to_object|adaptive_spark_plan|map_partitions_.*").fullmatch
_only_defines = re.compile(r"(?:^|_)(?:(?:create|replace)_(?!data$)(?!.*as_select)|alter_|rename_|drop_|truncate_)")
_wraps = re.compile(r"as_select|data_source_command|_v1(?:_|$)|(?:merge_into|update|delete)_command").search
_may_be_staging = re.compile(rf"tmp|temp|staging|scratch|spark.bigquery|{_UUID}", re.IGNORECASE).search
_may_be_date = re.compile(r"(?<![a-zA-Z0-9])\d\d").search
_has_year = re.compile(rf"(?:^|[/=]){_YEAR}").search
_is_snapshot_id = re.compile(r"-?\d{12,}").fullmatch
_NOT_THE_CAUSE = re.compile(r"\n== .*|\n[ \t]+at .*|Batch entry \d+ .*?(?:was aborted: |$)", re.DOTALL)
"""Matches the parts of an error that hold data: Spark quotes the query and its plan, and a JDBC driver its values."""
_was_replanned = re.compile(r"adaptive query execution has replanned", re.IGNORECASE).search


class _Storage(facets.Facet):
    storageLayer: facets.Text


_exception = facets.FacetReader("spark.exception", facets.ErrorMessage, is_counted=False)
_storage = facets.FacetReader("storage", _Storage, is_counted=False)


class _JobNameParts(NamedTuple):
    """The parts of a Spark job's name. An application's own job has no node."""

    application: str
    node: str
    target: str
    lasting: str
    """The application's name without what differs from run to run."""
    parent: str
    """The job of its parent run, if that is the application's."""
    is_shared: bool
    """Whether only its output tells its job, as unrelated work may have the same name, or the same work another."""

    @property
    def has_shared_application(self) -> bool:
        return self.lasting != self.application or bool(_is_generic(self.lasting))

    @property
    def may_be_action(self) -> bool:
        """Whether it may only collect or count rows.

        Any plan can be, but under an old listener's parent only the usual ones are taken to.
        """
        return (
            bool(self.node) and not (self.target or _writes(self.node)) and bool(self.parent or _is_action(self.node))
        )


class Spark(Engine):
    name = "spark"
    revocable = True

    def __init__(self, names: Names) -> None:
        super().__init__(names)
        self._parent = Memo(facets.parent, most_bytes=500_000)

    def recognises(self, producer: str, integration: str) -> bool:
        return integration == "SPARK" or "/integration/spark" in producer

    def prepare(self, sent: Envelope, job: SentJob, budget: Budget) -> Name:
        name = job.namespace, job.name
        if self.names.generation == 1 or not sent.run:
            return name
        query = self._query(sent, job, budget)
        better = query.lasting + job.name.removeprefix(query.application)
        output = self._first_output(sent) if query.is_shared or query.may_be_action else None
        if not output and query.may_be_action and not query.parent and (sent.event_type or "").upper() == "COMPLETE":
            better = query.lasting
        elif output and query.is_shared:
            is_staging = self.names.is_temporary(output) and not _is_generic(query.lasting)
            if is_staging or query.has_shared_application or self._writes_one_day(sent):
                better = f"{query.lasting}.{query.node}.{_target(output, is_staging)}"
        return preferred(self.names, name, (job.namespace, better))

    def correct(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        if not event.run_id:
            return
        query, hints = self._query(sent, job, budget), event.hinted()
        hints.is_revocable = True
        if event.rank == FAIL:
            _note_failure(sent, event, budget)
        if not (query.node or event.inputs or event.outputs):
            return
        moves_rows = not _only_defines.search(query.node)
        if query.node == _ADAPTIVE and event.outputs:
            hints.shows_work = any(map(_shows_work, sent.outputs or ()))
            hints.presumed_override = NO_STATISTICS if event.rank == COMPLETE else None
        if event.rank != RUNNING:
            # Within REPLACE TABLE AS SELECT this node writes the rows, and the outer run commits them afterwards.
            is_inner = query.node == "overwrite_by_expression" and any(map(_has_statistics, sent.outputs or ()))
            self._note_versions(sent, event, event.run_id, moves_rows and not is_inner, budget)
        if event.parents:
            hints.is_step = moves_rows or "rename" in query.node
            hints.is_wrapper, hints.is_lender, hints.is_borrower = bool(_wraps(query.node)), event.streaming, moves_rows
        if event.rank == COMPLETE and moves_rows and not query.parent:
            # Older listeners put a write straight under the scheduler's task, which may repeat its datasets.
            pair_parent(event)
        if self.names.generation > 1:
            hints.temporary = self._temporary(event)
            self._assign_job(sent, job, event, event.run_id, query)

    def _query(self, sent: Envelope, job: SentJob, budget: Budget) -> _JobNameParts:
        raw = sent.run and sent.run.facets and sent.run.facets.parent
        # The event's reader counts this facet if it is malformed.
        skipped = len(budget.skipped)
        parent = self._parent(raw, budget) if raw else None
        del budget.skipped[skipped:]
        named = parent.get("job") if parent else None
        kind = job.facets and job.facets.job_type
        is_application = bool(kind) and b'"APPLICATION"' in bytes(kind or b"")
        own_parent = named["name"] if named and named["namespace"] == job.namespace else ""
        return _read_name(job.name[: limits.NAME_CHARACTERS], own_parent, is_application)

    def _first_output(self, sent: Envelope) -> Name | None:
        names = (self.names.dataset((each.namespace, each.name)) for each in sent.outputs or ())
        return min(filter(None, names), default=None)

    def _writes_one_day(self, sent: Envelope) -> bool:
        """Whether an output is one day's folder of a dataset.

        Spark trims only some date folders. The others reach the job's name, though the dataset is the same.
        """
        return any(_has_year(e.name) and self.names.is_part((e.namespace, e.name)) for e in sent.outputs or ())

    def _temporary(self, event: Observation) -> list[Name]:
        """Returns the datasets that look like places for staging.

        A table in the catalog is not one, whatever its name: it may be renamed, and last.
        """
        return sorted(
            {
                name
                for names, metadata in ((event.inputs, event.input_metadata), (event.outputs, event.output_metadata))
                for name in names
                if self.names.is_temporary(name)
                and not any(key.startswith("symlinks ") for key in metadata.get(name, ()))
            }
        )

    def _note_versions(self, sent: Envelope, event: Observation, run_id: str, commits: bool, budget: Budget) -> None:
        """Adds a signal for each version of an Iceberg table that the event shows.

        A Delta table that is made again repeats its numbers, so its versions tell nothing.
        """
        hints = event.hinted()
        for datasets, read in (sent.inputs, event.inputs), (sent.outputs, event.outputs):
            versioned = {
                name: str(read[name]["version"])
                for each in datasets or ()
                if (name := self.names.dataset((each.namespace, each.name))) in read and name
                if "version" in read[name]
                and (_is_snapshot_id(str(read[name]["version"])) or _is_iceberg(each, budget))
            }
            for name, version in sorted(versioned.items()):
                ends_here = read is event.outputs and event.rank == COMPLETE and commits
                if ends_here:
                    hints.ends_on[name] = version
                hints.signals.append(VersionSeen(name, version, event.time, (event.job, run_id) if ends_here else None))

    def _assign_job(self, sent: Envelope, job: SentJob, event: Observation, run_id: str, query: _JobNameParts) -> None:
        """Decides whether the event shows its run's job, or must wait for one that does."""
        application = None
        if query.parent:
            better = query.lasting if query.parent == query.application else query.parent
            application = self.names.job(preferred(self.names, (job.namespace, query.parent), (job.namespace, better)))
        if application and query.lasting != query.application:
            _rename_parent(event, application)
        if not (query.is_shared or query.may_be_action):
            return
        if self._first_output(sent):
            assign_job(event, run_id)
        elif event.rank == COMPLETE and not query.parent:
            # The application has no run to be credited with the reads, so this run stands for it.
            assign_job(event, run_id)
            event.hinted().is_partial = True
        else:
            await_job(event, run_id)
            if application and event.rank == COMPLETE:
                _credit_reads(event, application, query)


@lru_cache(maxsize=1024)
def _read_name(name: str, parent: str, is_application: bool) -> _JobNameParts:
    workspace = _WORKSPACE.match(name)
    is_child = bool(parent) and name.startswith(parent + ".") and not is_application
    if is_application or name == parent:
        application = name
    else:
        application = parent if is_child else workspace[0] if workspace else name.partition(".")[0]
    node, _, target = name[len(application) + 1 :].partition(".")
    lasting = _OF_ONE_RUN.sub("", application).strip("-_ .") if _OF_ONE_RUN.search(application) else application
    if application.startswith(("adb-", "dbc-")):
        lasting = application
    # Spark names an application that has no name by a random id.
    lasting = lasting or "unknown"
    may_vary = _may_be_date(target) or (_may_be_staging(target) and _NUMBERS.search(target))
    is_shared = lasting != application or _is_generic(lasting) or may_vary
    is_under_application = is_child or (node and _is_generic(application) and _is_generic(parent))
    return _JobNameParts(
        application, node, target, lasting, parent if is_under_application else "", bool(node and is_shared)
    )


def _target(output: Name, is_staging: bool) -> str:
    """Returns the end of a job's name, made from the whole of its output's.

    Spark's own two folders would join unrelated work.
    """
    words = _words(_NUMBERS.sub("", output[1]) if is_staging else output[1])
    text = _words(f"{output[0].partition('://')[2]} {words}") or "root"
    if len(text) <= _LONGEST_TARGET:
        return text
    return f"{text[-_LONGEST_TARGET:]}_{xxh3_64_hexdigest(text.encode())}"


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text).strip("_")


def _note_failure(sent: Envelope, event: Observation, budget: Budget) -> None:
    raw = sent.run and sent.run.facets and sent.run.facets.spark_exception
    if raw and (exception := _exception(raw, budget)):
        message = exception["message"]
        # The query goes on, with a plan that no longer needs the stage that was cancelled.
        if _was_replanned(message):
            return
        event.facts["error"] = masked_error(_NOT_THE_CAUSE.sub("", message))
    event.hinted().override = REPORTED_FAILURE


def _shows_work(output: SentDataset) -> bool:
    return _has_statistics(output) or bool(output.facets and output.facets.version)


def _has_statistics(output: SentDataset) -> bool:
    return bool(output.output_facets and output.output_facets.output_statistics)


def _is_iceberg(dataset: SentDataset, budget: Budget) -> bool:
    storage = _storage(dataset.facets.storage, budget) if dataset.facets and dataset.facets.storage else None
    return storage is not None and storage["storageLayer"].lower() == "iceberg"


def _rename_parent(event: Observation, application: Name) -> None:
    for fact in "root", "parent":
        ancestor = event.facts.get(fact)
        if isinstance(ancestor, tuple) and ancestor[0] in event.parents:
            event.facts[fact] = ancestor[0], *application
    event.job_metadata = event.job_metadata | pipeline(*application)


def _credit_reads(event: Observation, application: Name, query: _JobNameParts) -> None:
    """Derives an event that gives an action's reads to the application's own run.

    That run writes nothing, so the reads make no path.
    """
    parent, own = event.facts.get("parent"), event.hinted()
    inputs: dict[Name, dict[str, FactValue]] = {name: {} for name in event.inputs if name not in own.temporary}
    if not (inputs and isinstance(parent, tuple)):
        return
    facts = {name: event.facts[name] for name in ("producer", "spec_version") if name in event.facts}
    read = Observation(application, event.time, inputs, {}, facts | {"reported_job": query.parent}, parent[0])
    read.rank, read.input_metadata = (
        RUNNING,
        {name: metadata for name, metadata in event.input_metadata.items() if name in inputs},
    )
    read.hints = Hints(
        is_revocable=True,
        is_derived=True,
        counts_early=True,
        is_partial=bool(_is_generic(query.lasting)),
        gaps=[UNREPORTED_SINK] if event.streaming else [],
    )
    event.derived = [read]
