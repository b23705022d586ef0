"""The emitter's public face. Whatever goes wrong behind it, a wrong argument too, is logged and never raised."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from threading import RLock
from typing import Self

from streamlineage.emitter.events import (
    DatasetLike,
    DatasetUse,
    RunName,
    dataset_name,
    encode_event,
    error_text,
    is_namespace_and_name,
    new_run_id,
)
from streamlineage.emitter.sender import Route, sender_for
from streamlineage.emitter.spool import MOST_BYTES, default_root, digest
from streamlineage.kafka.cluster import Cluster, kafka_variables
from streamlineage.reading.secrets import masked, secret_settings
from streamlineage.records.decoded import Name

_PARENT, _ROOT = "OPENLINEAGE_PARENT_ID", "OPENLINEAGE_ROOT_PARENT_ID"
_TAGS = "OPENLINEAGE__TAGS__RUN"
_WAIT_SECONDS = 2.0

log = logging.getLogger(__name__)
_enclosing: ContextVar[tuple["EmittedRun", ...]] = ContextVar("streamlineage.enclosing", default=())
_counting: dict[int, RLock] = {}
"""A lock for each process, as a fork may copy one that is held. Kept out of a run, it lets a run be pickled."""


@contextmanager
def _harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("lineage: cannot %s: %s", what, masked(str(error), 500))


def _variable(name: str) -> str:
    return os.environ.get(f"STREAMLINEAGE_{name}", "")


class Emitter:
    """Reports the runs of a script. What is not given is read from the STREAMLINEAGE_* variable of the same name.

    It needs no closing, and threads and forked processes may share it.
    """

    def __init__(
        self,
        *,
        brokers: str | None = None,
        prefix: str | None = None,
        kafka: Mapping[str, object] | None = None,
        spool_dir: str | os.PathLike[str] | None = None,
        spool_bytes: int | None = None,
        wait_seconds: float | None = None,
    ) -> None:
        settings = dict(pair.partition("=")[::2] for pair in _variable("KAFKA").split()) | kafka_variables()
        with _harmless("use the Kafka settings"):
            settings |= {str(name): str(value) for name, value in (kafka or {}).items()}
        folder, size, wait = default_root(), MOST_BYTES, _WAIT_SECONDS
        with _harmless("use spool_dir"):
            folder = Path(spool_dir or _variable("SPOOL_DIR") or folder).expanduser().absolute()
        with _harmless("use spool_bytes"):
            size = max(0, int((_variable("SPOOL_BYTES") or size) if spool_bytes is None else spool_bytes))
        with _harmless("use wait_seconds"):
            wait = max(0.0, float((_variable("WAIT_SECONDS") or wait) if wait_seconds is None else wait_seconds))
        brokers, prefix = brokers or _variable("BROKERS") or Cluster.brokers, prefix or _variable("PREFIX")
        self._route = Route(str(brokers), str(prefix or Cluster.prefix), tuple(settings.items()), folder, size, wait)
        self._secrets = secret_settings(settings)
        self._disabled = os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true"

    def run(
        self,
        job: str,
        *,
        namespace: str | None = None,
        inputs: Iterable[DatasetLike] = (),
        outputs: Iterable[DatasetLike] = (),
        dataset_namespace: str | None = None,
        parent: "EmittedRun | str | None" = None,
        tags: Mapping[str, object] | None = None,
    ) -> "EmittedRun":
        """One run of a job, for a `with` statement. Nothing is sent until it starts.

        `dataset_namespace` is that of bare names. `parent` is a run or `NAMESPACE/JOB/UUID`; by default it is the
        run whose `with` encloses this call, else OPENLINEAGE_PARENT_ID.
        """
        default = _variable("DEFAULT_NAMESPACE") or "default"
        namespace = namespace or os.environ.get("OPENLINEAGE_NAMESPACE") or default
        run = EmittedRun(self, RunName(str(namespace), str(job), new_run_id()), dataset_namespace or default)
        with _harmless(f"tell the parent of {job}"):
            run._descend_from(parent or next((outer for outer in _enclosing.get() if not outer._ended), None))
        for datasets, add in (inputs, run.read), (outputs, run.wrote):
            with _harmless(f"list the datasets of {job}"):
                is_one = isinstance(datasets, str) or not isinstance(datasets or (), Iterable)
                is_one |= isinstance(datasets, tuple) and is_namespace_and_name(datasets)
                for dataset in [datasets] if is_one else datasets or ():
                    add(dataset)  # type: ignore[arg-type]
        with _harmless(f"use {_TAGS}"):
            for key, value in json.loads(os.environ.get(_TAGS) or "{}").items():
                run.tag(key, value)
        with _harmless(f"use the tags of {job}"):
            if tags and not hasattr(tags, "items"):
                raise TypeError(f"tags are a dictionary, such as {{'team': 'finance'}}, not a {type(tags).__name__}")
            for key, value in (tags or {}).items():
                run.tag(key, value)
        return run


class EmittedRun:
    """What `Emitter.run` returns. As a context manager it calls `start` and `finish`, and lets any exception pass."""

    def __init__(self, emitter: Emitter, name: RunName, dataset_namespace: str) -> None:
        self._emitter = emitter
        self._name = name
        self._dataset_namespace = dataset_namespace
        self._parent: RunName | None = None
        self._root: RunName | None = None
        self._inputs: dict[Name, DatasetUse] = {}
        self._outputs: dict[Name, DatasetUse] = {}
        self._tags: dict[str, str] = {}
        self._pid = os.getpid()
        self._started_at: datetime | None = None
        self._ended = False

    @property
    def run_id(self) -> str:
        return self._name.run_id

    @property
    def environment(self) -> dict[str, str]:
        """The variables that make this run the parent of another program's runs."""
        return {_PARENT: str(self._name), _ROOT: str(self._root or self._name)}

    def __enter__(self) -> Self:
        if self._ended:
            # Entered again, as by a retry loop or a notebook's cell, it is another run.
            self._name, self._started_at, self._ended = self._name._replace(run_id=new_run_id()), None, False
            for side in self._inputs, self._outputs:
                side.update({name: use._replace(rows=None) for name, use in side.items()})
        self.start()
        _enclosing.set((self, *_enclosing.get()))
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        _enclosing.set(tuple(run for run in _enclosing.get() if run is not self))
        self.finish(error)

    def start(self) -> Self:
        """Sends START, once."""
        if not self._started_at:
            self._pid, self._started_at = os.getpid(), datetime.now(UTC)
            self._send("START", self._inputs, self._outputs)
        return self

    def finish(self, error: BaseException | str | None = None) -> None:
        """Sends COMPLETE, or FAIL or ABORT for an error, once. Only the process that started a run can end it."""
        self.start()
        if self._ended or self._pid != os.getpid():
            return
        self._ended, outcome = True, _outcome(error)
        text = None if error is None or outcome == "COMPLETE" else error_text(error, self._emitter._secrets)
        self._send(outcome, self._inputs, self._outputs, text, wait=True)

    def read(self, dataset: DatasetLike, rows: int | None = None) -> None:
        """Adds an input. The rows of several calls add up."""
        self._use(self._inputs, dataset, rows)

    def wrote(self, dataset: DatasetLike, rows: int | None = None) -> None:
        """Adds an output. The rows of several calls add up."""
        self._use(self._outputs, dataset, rows)

    def tag(self, key: str, value: object) -> None:
        with _harmless(f"tag {self._name.job}"):
            self._tags[str(key)] = str(value).lower() if isinstance(value, bool) else str(value)

    def _descend_from(self, parent: "EmittedRun | str | None") -> None:
        if isinstance(parent, EmittedRun):
            self._parent, self._root = parent._name, parent._root or parent._name
        elif text := parent or os.environ.get(_PARENT):
            self._parent = self._root = RunName.parse(text)
            if text == os.environ.get(_PARENT) and (root := os.environ.get(_ROOT)):
                self._root = RunName.parse(root)

    def _use(self, side: dict[Name, DatasetUse], dataset: DatasetLike, rows: int | None) -> None:
        with _harmless(f"note a dataset or its rows for {self._name.job}"):
            if is_namespace_and_name((dataset, rows)):
                raise TypeError("the second argument is rows: give the dataset as one pair, (namespace, name)")
            name = dataset_name(dataset, self._dataset_namespace)
            if self._started_at and (self._ended or self._pid != os.getpid()):
                # The event that ends the run will not hold it. A count from here would be only a part.
                if name not in side:
                    side[name] = DatasetUse().with_facets_of(dataset)
                    news = {name: side[name]}
                    self._send("OTHER", *((news, {}) if side is self._inputs else ({}, news)), wait=True)
                return
            with _counting.setdefault(os.getpid(), RLock()):
                side[name] = side.get(name, DatasetUse()).with_facets_of(dataset)
                if rows is not None:
                    side[name] = side[name].with_rows(rows)

    def _send(
        self,
        event_type: str,
        inputs: Mapping[Name, DatasetUse],
        outputs: Mapping[Name, DatasetUse],
        error: str | None = None,
        wait: bool = False,
    ) -> None:
        if self._emitter._disabled:
            return
        with _harmless(f"report the {event_type} of {self._name.job}"):
            now = datetime.now(UTC)
            event = encode_event(
                event_type,
                max(now, self._started_at or now),  # The clock may have been set back.
                self._name,
                parent=self._parent,
                root=self._root,
                inputs=dict(inputs),
                outputs=dict(outputs),
                tags=dict(self._tags),
                error=error,
            )
            sender = sender_for(self._emitter._route)
            sender.submit(digest(f"{self._name.namespace}/{self._name.job}"), event)
            if wait:
                sender.wait()


def _outcome(error: BaseException | str | None) -> str:
    if error is None:
        return "COMPLETE"
    if isinstance(error, SystemExit):
        return "COMPLETE" if error.code in (None, 0) else "FAIL"
    # What is no Exception asks the job to stop: Ctrl-C, a cancelled task, a closed generator.
    return "FAIL" if isinstance(error, Exception | str) else "ABORT"
