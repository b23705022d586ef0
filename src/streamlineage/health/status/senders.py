"""The jobs and producers that send the most, from a sample of the input. It needs no worker, and counts repeats too."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import timedelta
from typing import Any

import msgspec
from msgspec import Struct

from streamlineage.health.jobs.producers import producer_label
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.lag import Backlog
from streamlineage.kafka.offsets import KafkaPartition, offsets_at, stable_offsets
from streamlineage.kafka.peek import records_between
from streamlineage.kafka.topics import stateful_topics
from streamlineage.reading.secrets import masked
from streamlineage.records.times import MICROSECOND, now_micros

WINDOW = timedelta(hours=1)
MOST_LISTED = 5
_SLICES = 5
"""Of each partition, evenly spread, so that a flood that has ended still shows."""
_SAMPLED = 10_000
_FEWEST_IN_SLICE = 20
_SLICE_BYTES = 32 * 2**20
_NAME_CHARACTERS = 300
_UNREADABLE, _NO_JOB = "(unreadable)", "(no job)"


class _SendingJob(Struct):
    namespace: str
    name: str


class _SenderFields(Struct):
    job: _SendingJob | None = None
    producer: str | None = None


_decode = msgspec.json.Decoder(_SenderFields).decode


def find_senders(cluster: Cluster, backlog: Backlog) -> dict[str, Any]:
    """Who sent the input that came within WINDOW or still waits. `events` are estimates unless `sampled` is all."""
    internal = stateful_topics(cluster, cluster.partition_counts())
    inputs = [partition for partition in backlog.records if partition[0] not in internal]
    ends = stable_offsets(cluster, inputs)
    recent = offsets_at(cluster, inputs, (now_micros() - WINDOW // MICROSECOND) // 1000)
    starts = {each: min(recent.get(each, end), max(0, end - backlog.records[each])) for each, end in ends.items()}
    jobs, producers, sampled = defaultdict[str, float](float), defaultdict[str, float](float), 0
    for senders, weight in _sample(cluster, {each: range(starts[each], end) for each, end in ends.items()}):
        sampled += len(senders)
        for job, producer in senders:
            jobs[job] += weight
            producers[producer] += weight
    return {"events": round(sum(jobs.values())), "sampled": sampled, "jobs": _top(jobs), "producers": _top(producers)}


def _sample(cluster: Cluster, ranges: Mapping[KafkaPartition, range]) -> Iterable[tuple[list[tuple[str, str]], float]]:
    """Yields the job and producer of some records, with how many records each of them stands for."""
    if not (total := sum(map(len, ranges.values()))):
        return
    slices = 1 if total <= _SAMPLED else _SLICES
    with closing(cluster.reader()) as reader, cluster.asking("sample the input"):
        for number in range(slices):
            parts = {
                partition: part
                for partition, whole in ranges.items()
                if (part := whole[len(whole) * number // slices : len(whole) * (number + 1) // slices])
            }
            taken = {each: part[: max(_FEWEST_IN_SLICE, len(part) * _SAMPLED // total)] for each, part in parts.items()}
            starts, ends = {p: part.start for p, part in taken.items()}, {p: part.stop for p, part in taken.items()}
            found: defaultdict[KafkaPartition, list[tuple[str, str]]] = defaultdict(list)
            read = dict.fromkeys(parts, 0)
            for message in records_between(reader, starts, ends):
                partition, value = (message.topic(), message.partition()), message.value() or b""
                found[partition].append(_sender(value))
                read[partition] += len(value)
                if read[partition] * len(parts) > _SLICE_BYTES:
                    ends[partition] = message.offset() + 1
            for partition, senders in found.items():
                yield senders, len(parts[partition]) / (ends[partition] - starts[partition])


def _sender(value: bytes) -> tuple[str, str]:
    try:
        event = _decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _UNREADABLE, _UNREADABLE
    job = event.job and "/".join(masked(part, _NAME_CHARACTERS) for part in (event.job.namespace, event.job.name))
    return job or _NO_JOB, producer_label(masked(event.producer or "", _NAME_CHARACTERS))


def _top(counts: Mapping[str, float]) -> list[dict[str, Any]]:
    names = sorted(counts, key=lambda name: (-counts[name], name))[:MOST_LISTED]
    return [{"name": name, "events": round(counts[name])} for name in names]
