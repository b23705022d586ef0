"""Works out what the new name rules make of the names that the old rules gave.

The input shows it exactly, for as long as it holds an event with the name. For the rest there is only the old name.
If the old rules would leave that alone, it is as good as a name that was sent. If not, only the added rules apply.
"""

from collections import defaultdict
from contextlib import suppress
from functools import cache

import orjson

from streamlineage.reading.events import EventReader
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.reading.problems import UnreadableError
from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST, format_time
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.limits import TooLargeError
from streamlineage.settings import Settings

Outcomes = dict[Name, set[Name | None]]
"""For each old name, the new names of everything that had it. None stands for an ignored one."""


class _ComparingNames(Names):
    """The old name rules, which also note what the new ones make of each dataset that they are asked about."""

    def __init__(self, old: NameSettings, new: Names, outcomes: Outcomes) -> None:
        super().__init__(old)
        self._new, self._outcomes = new, outcomes

    def _dataset(self, namespace: str, name: str) -> Name | None:
        if old := super()._dataset(namespace, name):
            self._outcomes[old].add(self._new.dataset((namespace, name)))
        return old


class Renaming:
    """Maps the old names of jobs and datasets to their new ones."""

    def __init__(self, old: Settings, new: Settings) -> None:
        self.datasets: Outcomes = defaultdict(set)
        self.jobs: Outcomes = defaultdict(set)
        self.new_names, self._old_names = Names(new.names), Names(old.names)
        self._added = Names(_added_rules(old.names, new.names))
        comparing = _ComparingNames(old.names, self.new_names, self.datasets)
        self.old_reader = EventReader(comparing, old.default_namespace, old.corrections_off)
        self.plain_reader = EventReader(old.names, old.default_namespace, old.corrections_off)
        """The old rules too, but nothing is learnt from what it reads."""
        self._new_reader = EventReader(new.names, new.default_namespace, new.corrections_off)
        self.reads_otherwise = (old.names.generation, old.corrections_off, old.default_namespace) != (
            new.names.generation,
            new.corrections_off,
            new.default_namespace,
        )
        """More than the name rules differs, so the same event may say something else."""
        self.withdrawn_rules = _withdrawn_rules(old.names, new.names) + _changed_readings(old, new)
        self._by_reported: dict[tuple[Name, object], Name | None] = {}
        self._guess_job = cache(self._guess_job_once)

    def learn_job(self, old: Observation, payload: bytes, record_time: int) -> Name | None:
        """Returns the job that an event of the input has under the new rules, if any, and remembers it."""
        key = old.job, old.facts.get("reported_job")
        if self.reads_otherwise or key not in self._by_reported:
            self._by_reported[key] = _job_of(self._new_reader, payload, record_time)
            if not old.is_internal:
                self.jobs[old.job].add(self._by_reported[key])
        return self._by_reported[key]

    def dataset(self, old: Name) -> Name | None:
        if len(known := self.datasets.get(old, ())) == 1:
            return next(iter(known))
        return (self.new_names if self._old_names.dataset(old) == old else self._added).dataset(old)

    def job(self, old: Name, run: Observation | None = None) -> Name | None:
        """Returns a job's new name, or None if it is ignored.

        Given one of its runs, it tries what that run's events would be called.
        """
        # Events that do not show their job have none, and do not make it ambiguous.
        if len(known := (self.jobs.get(old, set()) - {None}) or self.jobs.get(old, set())) == 1:
            return next(iter(known))
        facts = run.facts if run else {}
        sent = facts.get("reported_job", old[1]), facts.get("producer"), facts.get("job_type")
        return self._guess_job(old, *sent, tuple(run.outputs) if run and self.reads_otherwise else ())

    def outcomes(self, old: Name, is_job: bool) -> list[Name]:
        """Returns the new names that the input has shown for an old one."""
        return sorted(filter(None, (self.jobs if is_job else self.datasets).get(old, ())))

    def is_parted(self, old: Name, is_job: bool) -> bool:
        return len(self.outcomes(old, is_job)) > 1

    def namespace(self, old: str) -> str:
        return (self.new_names if self._old_names.namespace(old) == old else self._added).namespace(old)

    def _guess_job_once(
        self, old: Name, reported: object, producer: object, job_type: object, outputs: tuple[Name, ...]
    ) -> Name | None:
        event = {
            "eventType": "COMPLETE",
            "eventTime": format_time(0),
            "producer": producer,
            "run": {"runId": "1"},
            "job": {"namespace": old[0], "name": reported, "facets": {"jobType": {"jobType": job_type}}},
            "outputs": [{"namespace": namespace, "name": name} for namespace, name in outputs],
        }
        if _job_of(self.plain_reader, payload := orjson.dumps(event), LATEST) == old:
            # An engine may need more than this to know the job. Only an ignore rule drops what is carried.
            return _job_of(self._new_reader, payload, LATEST) or self.new_names.job((old[0], str(reported)))
        return self._added.job(old)


def _job_of(reader: EventReader, payload: bytes, record_time: int) -> Name | None:
    with suppress(UnreadableError, TooLargeError):
        if isinstance(event := reader.read(payload, record_time, []), Observation) and not event.is_internal:
            return event.job
    return None


def _added_rules(old: NameSettings, new: NameSettings) -> NameSettings:
    aliases = {name: to for name, to in new.namespace_aliases.items() if old.namespace_aliases.get(name) != to}
    return new.model_copy(
        update={
            "namespace_aliases": aliases,
            "dataset_rewrites": tuple(each for each in new.dataset_rewrites if each not in old.dataset_rewrites),
            "job_rewrites": tuple(each for each in new.job_rewrites if each not in old.job_rewrites),
        }
    )


def _withdrawn_rules(old: NameSettings, new: NameSettings) -> list[str]:
    """Lists the old rules that the new settings lack. Carried items have been through them, which cannot be undone."""
    return [
        *(
            f"namespace_aliases: {name}"
            for name, to in old.namespace_aliases.items()
            if new.namespace_aliases.get(name) != to
        ),
        *(f"case: {pattern}" for pattern, case in old.case.items() if new.case.get(pattern) != case),
        *(
            f"dataset_rewrites: {each.pattern.pattern}"
            for each in old.dataset_rewrites
            if each not in new.dataset_rewrites
        ),
        *(f"job_rewrites: {each.pattern.pattern}" for each in old.job_rewrites if each not in new.job_rewrites),
        *(f"ignore_datasets: {pattern}" for pattern in old.ignore_datasets if pattern not in new.ignore_datasets),
        *(f"ignore_jobs: {pattern}" for pattern in old.ignore_jobs if pattern not in new.ignore_jobs),
        *(f"the default rule {rule}" for rule in new.disable if rule not in old.disable),
    ]


def _changed_readings(old: Settings, new: Settings) -> list[str]:
    """Lists the changed settings that act on whole events. Carried items keep what the old ones made of them."""
    changed = {
        "the first release's outcomes, pairs and engines' job names": old.names.generation < new.names.generation,
        "corrections_off": old.corrections_off != new.corrections_off,
        "default_namespace": old.default_namespace != new.default_namespace,
    }
    return [name for name, differs in changed.items() if differs]
