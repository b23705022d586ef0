"""Which faults a run does, and in what order. Each proves that it happened, and returns what it saw."""

import random
import time
from functools import partial

from tests.chaos import kafka_faults, state_faults, worker_faults
from tests.chaos.trial import OUTPUTS, trial

FAULTS = {
    "kill": worker_faults.kill,
    "failover": worker_faults.failover,
    "join-and-leave": worker_faults.join_and_leave,
    "pause": worker_faults.pause,
    "delete-state": state_faults.delete_state,
    "delete-state-in-use": state_faults.delete_state_in_use,
    "old-copy": state_faults.old_copy,
    **{f"corrupt-{kind}": partial(state_faults.corrupt, kind=kind) for kind in state_faults.DAMAGE},
    "full-disk": state_faults.full_disk,
    "broker-absent": kafka_faults.broker_absent,
    "broker-restart": kafka_faults.broker_restart,
    "more-input-partitions": kafka_faults.more_input_partitions,
    "compaction": kafka_faults.compaction,
    "long-outage": kafka_faults.long_outage,
    "lost-offsets": kafka_faults.lost_offsets,
    "internal-partitions": kafka_faults.internal_partitions,
    "broker-loss": kafka_faults.broker_loss,
}
ON_THREE_BROKERS = {"broker-loss"}
SHORT = {
    "kill": partial(worker_faults.kill, times=2),
    "pause": worker_faults.pause,
    "corrupt-sst-blocks": FAULTS["corrupt-sst-blocks"],
    "full-disk": state_faults.full_disk,
    "broker-restart": partial(kafka_faults.broker_restart, longest_seconds=0),
}
_SHORT_TIMEOUTS = ("-X", "session.timeout.ms=6000", "-X", "transaction.timeout.ms=6000")


def run(directory, seed, names=None, short=False):
    """Raises AssertionError at the first thing that is wrong."""
    faults = FAULTS | SHORT if short else FAULTS
    if not names:
        names = list(SHORT if short else FAULTS)
        random.Random(seed).shuffle(names)
    for brokers in 1, 3:
        if chosen := [name for name in names if (name in ON_THREE_BROKERS) == (brokers == 3)]:
            with trial(directory / f"{brokers}-brokers", seed, brokers, _SHORT_TIMEOUTS if short else ()) as current:
                _try(current, [(name, faults[name]) for name in chosen])


def _try(current, faults):
    current.begin()
    for name, fault in faults:
        began = time.monotonic()
        print(f"{name:<22}", end="", flush=True)
        seen = fault(current)
        current.verify()
        print(f"{time.monotonic() - began:3.0f} s  {seen}", flush=True)
        current.flow(20)
    current.verify(fresh=True)
    records = ", ".join(f"{current.history.counts[topic]:,} {topic}" for topic in OUTPUTS)
    print(f"{len(current.stream.sent):,} events gave {records}: equal to a replay, and no key went back", flush=True)
