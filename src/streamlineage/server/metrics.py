"""How the parts of the server declare their metrics, and keep their label sets bounded."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from threading import Lock
from typing import ClassVar

from prometheus_client import CollectorRegistry, Info, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

OTHER = "other"
MAX_NAMESPACES = 100
MAX_PRODUCERS = 20

Sample = tuple[str, tuple[str, ...], float]
"""A metric's name after `streamlineage_`, the values of its labels, and its value."""


class Metrics(Collector):
    """A part of the server that declares metrics. One without a sample is left out: unknown must not read as 0."""

    declared: ClassVar[Mapping[str, tuple[str, ...]]]
    """By name: the meaning, then the labels. A name that ends in `_total` is a counter."""

    def samples(self) -> Iterable[Sample]:
        """The present values. It is called on every scrape, so it must neither wait for Kafka nor scan."""
        raise NotImplementedError

    def describe(self) -> Iterable[Metric]:
        return self._families().values()

    def collect(self) -> Iterator[Metric]:
        families = self._families()
        for name, labels, value in self.samples():
            families[name].add_metric(labels, value)
        return (family for family in families.values() if family.samples)

    def _families(self) -> dict[str, CounterMetricFamily | GaugeMetricFamily]:
        return {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                f"streamlineage_{name}", meaning, labels=labels
            )
            for name, (meaning, *labels) in self.declared.items()
        }


class LabelCap:
    """Gives a label at most `cap` values besides `other`.

    A value keeps its place for as long as it exists, so series do not come and go as sizes change.
    """

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self._chosen: set[str] = set()
        self._lock = Lock()

    def labels(self, sizes: Mapping[str, int]) -> dict[str, str]:
        """The label of each value that now exists. Free places go to the largest, and then by name."""
        with self._lock:
            self._chosen &= sizes.keys()
            if free := self._cap - len(self._chosen):
                waiting = sizes.keys() - self._chosen - {OTHER}
                self._chosen.update(sorted(waiting, key=lambda value: (-sizes[value], value))[:free])
            return {value: value if value in self._chosen else OTHER for value in sizes}


def registry_of(parts: Iterable[Metrics]) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Info("streamlineage_build", "The running release, in the label version.", registry=registry).info(
        {"version": version("streamlineage")}
    )
    for part in parts:
        registry.register(part)
    return registry
