"""Gives carried items their new names. Where two names become one, their data is joined as READ would join it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, TypeVar

import orjson
from msgspec.structs import replace

from streamlineage.processor.rebuilding.renaming import Renaming
from streamlineage.reading.metadata import pipeline, symlink_key
from streamlineage.records.decoded import Name
from streamlineage.records.keys import to_json
from streamlineage.records.times import NEVER
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.dumping import FoldItem
from streamlineage.rules.events import signals
from streamlineage.rules.events.columns import (
    make_layer,
    merged_inputs,
    overlay,
    read_layer,
)
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.metadata.merging import DELETED, Metadata

T = TypeVar("T")


class Respelling:
    def __init__(self, renaming: Renaming) -> None:
        self._renaming = renaming
        self._dataset = renaming.dataset

    def items(self, item: FoldItem, job: Name | None) -> list[FoldItem]:
        """Renames an item of `job`, which is a new name. A retraction of a parted dataset holds for each part."""
        if isinstance(item, signals.RetractionSignal):
            return [*self._retractions(item, job)] if job else []
        found = [*filter(None, [self._item(item, job)])]
        if isinstance(item, DatasetReport) and item.erasure and self._renaming.is_parted(item.dataset, False):
            found += [DatasetReport(name, references=0, erasure=item.erasure) for name in self._parts(item.dataset)]
        return found

    def _item(self, item: FoldItem, job: Name | None) -> FoldItem | None:
        """Returns the item under its new names, or None if the new rules leave it out."""
        if isinstance(item, DatasetReport):
            return self._report(item)
        if isinstance(item, Observation):
            return self._observation(item, job) if job else None
        if isinstance(item, signals.JobSignal):
            return self._to_job(replace(item, job=job)) if job else None
        return self._correlation_signal(item)

    def _observation(self, event: Observation, job: Name) -> Observation:
        facts = dict(event.facts)
        for name in "parent", "root":
            if isinstance(elder := facts.get(name), tuple) and elder[2]:
                facts[name] = elder[0], *(self._renaming.job((elder[1], elder[2])) or ("", ""))
        renames = ((self._dataset(former), self._dataset(name)) for former, name in event.renames)
        metadata = {name: self._metadata(values) for name, values in event.output_metadata.items()}
        return replace(
            event,
            job=job,
            facts=facts,
            inputs=self._keyed(event.inputs, _greater_facts),
            outputs=self._keyed(event.outputs, _greater_facts),
            columns={name: layer for name, layer in self._keyed(self._layers(event), _overlaid).items() if layer},
            output_metadata=self._keyed(metadata, _greater_facts),
            drops=self._each(name for name in event.drops if not self._renaming.new_names.is_part(name)),
            renames=[(former, name) for former, name in renames if former and name and former != name],
            hints=event.hints and self._hints(event.hints, job),
        )

    def _hints(self, hints: Hints, job: Name) -> Hints:
        texts = ("ends_on", "input_labels", "output_labels", "inferred", "listed_as")
        return replace(
            hints,
            feeds=self._feeds(hints.feeds),
            temporary=self._each(hints.temporary),
            site=hints.site and self._renaming.namespace(hints.site),
            signals=[
                new for each in hints.signals for new in self.items(each, job) if isinstance(new, signals.JobSignal)
            ],
            **{name: self._keyed(getattr(hints, name), max) for name in texts},
        )

    def _report(self, report: DatasetReport) -> DatasetReport | None:
        if (name := self._dataset(report.dataset)) is None:
            return None
        renamed_to = report.renamed_to and self._dataset(report.renamed_to[1])
        # To drop one day's folder is not to drop the table that it now belongs to.
        is_part = self._renaming.new_names.is_part(report.dataset)
        return replace(
            report,
            dataset=name,
            metadata=[(author, stamp, self._metadata(values)) for author, stamp, values in report.metadata],
            dropped=NEVER if is_part else report.dropped,
            forgotten=NEVER if is_part else report.forgotten,
            renamed_from=[former for former in self._each(report.renamed_from) if former != name],
            renamed_to=(report.renamed_to[0], renamed_to)
            if report.renamed_to and renamed_to and renamed_to != name
            else None,
        )

    def _to_job(self, signal: signals.JobSignal) -> FoldItem | None:
        if isinstance(signal, signals.JobSummary):
            signal.metadata = [(author, stamp, self._metadata(values)) for author, stamp, values in signal.metadata]
        elif isinstance(signal, signals.ChildPairs):
            signal.feeds = self._feeds(signal.feeds)
        elif isinstance(signal, signals.JobUnlisted) and signal.site:
            signal.site = self._renaming.namespace(signal.site)
        elif isinstance(signal, signals.Denials):
            denied = [found for each in signal.denied for found in self._retractions(each, signal.job)]
            # The input may still have the list under its old names, and this one must win.
            is_respelled = [each.subject for each in denied] != [each.subject for each in signal.denied]
            signal.denied, signal.time = denied, signal.time + is_respelled
        return signal  # type: ignore[return-value]

    def _retractions(self, retraction: signals.RetractionSignal, job: Name) -> Iterator[signals.RetractionSignal]:
        """Copies a retraction for each name that its datasets now have."""
        subject = retraction.subject
        fields = [field for field in ("dataset", "read", "write") if getattr(subject, field)]
        for names in product(*(self._parts(getattr(subject, field)) for field in fields)):
            yield replace(retraction, job=job, subject=replace(subject, **dict(zip(fields, names, strict=True))))

    def _parts(self, old: Name) -> list[Name]:
        return self._renaming.outcomes(old, False) or self._each([old])

    def _correlation_signal(self, signal: FoldItem) -> FoldItem | None:
        job = self._renaming.job
        if isinstance(signal, signals.RosterListing):
            return replace(
                signal, roster=job(signal.roster) or signal.roster, jobs=sorted({*filter(None, map(job, signal.jobs))})
            )
        if isinstance(signal, signals.RosterMember) and (member := job(signal.job)):
            return replace(signal, roster=job(signal.roster) or signal.roster, job=member)
        if isinstance(signal, signals.VersionSeen) and (dataset := self._dataset(signal.dataset)):
            writer = signal.writer and job(signal.writer[0])
            return replace(signal, dataset=dataset, writer=signal.writer and writer and (writer, signal.writer[1]))
        return None

    def _metadata(self, metadata: Metadata) -> Metadata:
        """Returns metadata with new names in the two facets that hold names: symlinks and the pipeline."""
        respelled: Metadata = {}
        for name, value in metadata.items():
            if name.startswith("symlinks "):
                link = orjson.loads(value)
                if new := self._dataset((link["namespace"], link["name"])):
                    respelled[symlink_key(new)] = to_json(link | {"namespace": new[0], "name": new[1]})
            elif name == "pipeline" and value != DELETED:
                parent = orjson.loads(value)
                respelled |= (
                    pipeline(*new) if (new := self._renaming.job((parent["namespace"], parent["name"]))) else {}
                )
            else:
                respelled[name] = value
        return respelled

    def _layers(self, event: Observation) -> dict[Name, bytes]:
        layers = {}
        for output, layer in event.columns.items():
            columns = {}
            for column, sources in read_layer(layer).items():
                renamed = ((*new, *source[2:]) for source in sources if (new := self._dataset(source[:2])))
                if inputs := merged_inputs(renamed):
                    columns[column] = inputs
            layers[output] = make_layer(columns)
        return layers

    def _feeds(self, feeds: dict[Name, list[Name]]) -> dict[Name, list[Name]]:
        return self._keyed(
            {output: self._each(names) for output, names in feeds.items()}, lambda a, b: sorted({*a, *b})
        )

    def _each(self, names: Iterable[Name]) -> list[Name]:
        return sorted({*filter(None, map(self._dataset, names))})

    def _keyed(self, known: dict[Name, T], join: Callable[[T, T], T]) -> dict[Name, T]:
        joined: dict[Name, T] = {}
        for old, value in known.items():
            if new := self._dataset(old):
                joined[new] = join(joined[new], value) if new in joined else value
        return dict(sorted(joined.items()))


def _greater_facts(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted([*first.items(), *second.items()]))


def _overlaid(first: bytes, second: bytes) -> bytes:
    return overlay([(0, first), (0, second)])
