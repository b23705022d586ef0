"""Puts the workers behind, and holds one at a moment when it is shown to be in the middle of work."""

import signal
import time

from streamlineage.kafka.offsets import end_offsets, group_offsets, stable_offsets
from tests.chaos.worker import IN_STEP, SLOW

BURST = 1000
LEAST_BEHIND = 200
"""Several batches of a slowed worker."""
_COMMIT_SECONDS = 2.5
"""A worker that is behind commits at least once in this time."""


def catch_at_work(trial, name):
    """Leaves the worker under SIGSTOP, and says how far behind it is and what it was doing.

    Half of the time it aims at a commit, which is short and may be missed. Otherwise the worker is inside a batch.
    """
    cluster, worker = trial.cluster, trial.workers[name]
    (trial.lineage.directory / SLOW).touch()
    outputs = [(topic, n) for topic in map(cluster.topic, ("runs", "datasets")) for n in cluster.partitions(topic)]
    # An earlier worker may have left a transaction open, but not beyond these offsets.
    earlier = end_offsets(cluster, outputs)
    delay, aims_at_commit = trial.chance.random(), trial.chance.random() < 0.5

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
        deadline = time.monotonic() + _COMMIT_SECONDS
        while aims_at_commit and time.monotonic() < deadline and not is_open(own):
            time.sleep(0.005)
        worker.signal(signal.SIGSTOP)
        time.sleep(0.2)  # What was on its way to Kafka arrives.
        doing = "in a transaction" if is_open(own) else worker.state_dir.with_suffix(IN_STEP).exists() and "mid-batch"
        if doing and (records := behind(sources)) >= LEAST_BEHIND:
            return f"{name} {records:,} behind, {doing}"
        worker.signal(signal.SIGCONT)
        return None

    return trial.wait(caught, f"{name} to be behind and in the middle of work")


def speed_up(trial):
    (trial.lineage.directory / SLOW).unlink(missing_ok=True)
