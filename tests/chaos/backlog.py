"""Puts the workers behind, and stops one at a moment when Kafka itself shows it to be in the middle of work."""

import signal
import time

from streamlineage.kafka.offsets import end_offsets, group_offsets, stable_offsets
from tests.chaos.worker import SLOW

BURST = 1000
LEAST_BEHIND = 200
"""Several batches of a slowed worker."""


def catch_at_work(trial, name):
    """Leaves the worker under SIGSTOP, with a transaction open. Returns how many of its records were unprocessed."""
    cluster, worker = trial.cluster, trial.workers[name]
    (trial.lineage.directory / SLOW).touch()
    # An earlier worker may have left a transaction open, but not beyond these offsets.
    outputs = [(topic, n) for topic in map(cluster.topic, ("runs", "datasets")) for n in cluster.partitions(topic)]
    earlier, delay = end_offsets(cluster, outputs), trial.chance.uniform(0, 1)

    def is_open(places):
        ends = end_offsets(cluster, places)
        return any(earlier[place] <= at < ends[place] for place, at in stable_offsets(cluster, places).items())

    def behind(places):
        committed = group_offsets(cluster, places)
        return sum(end - committed[place] for place, end in end_offsets(cluster, committed).items())

    def caught():
        if not (sources := trial.places(name)):
            return None
        if behind(sources) < 1.5 * LEAST_BEHIND:
            trial.stream.burst(BURST)
        # What a job or a dataset publishes goes to the partition with the number of its state.
        numbers = trial.partitions(name)
        own = [place for place in outputs if place[1] in numbers]
        time.sleep(delay)
        deadline = time.monotonic() + 2
        while not is_open(own) and time.monotonic() < deadline:
            time.sleep(0.02)
        worker.signal(signal.SIGSTOP)
        time.sleep(0.2)  # A commit that was on its way arrives.
        if is_open(own) and (records := behind(sources)) >= LEAST_BEHIND:
            return records
        worker.signal(signal.SIGCONT)
        return None

    return trial.wait(caught, f"{name} to be behind, with a transaction open")


def speed_up(trial):
    (trial.lineage.directory / SLOW).unlink(missing_ok=True)
