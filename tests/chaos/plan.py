"""Which faults a run does, and in what order. Each proves that it happened, and returns what it saw."""

import random
import time
from collections import defaultdict
from functools import partial

from tests.chaos import kafka_faults, state_faults, worker_faults
from tests.chaos.trial import OUTPUTS, trial

FAULTS = {
    "kill": worker_faults.kill,
    "failover": worker_faults.failover,
    "join-and-leave": worker_faults.join_and_leave,
    "pause": worker_faults.pause,
    "freeze": partial(worker_faults.pause, seconds=28),
    "hang": worker_faults.hang,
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
    "rebuild": kafka_faults.rebuild,
    "broker-loss": kafka_faults.broker_loss,
}
ON_THREE_BROKERS = {"broker-loss"}
LOADS = STEADY, BACKLOG = "steady", "backlog"
SHORT = {
    "kill": partial(worker_faults.kill, times=2, longest_seconds=1),
    "pause": worker_faults.pause,
    "corrupt-sst-blocks": FAULTS["corrupt-sst-blocks"],
    "full-disk": state_faults.full_disk,
    "broker-restart": partial(kafka_faults.broker_restart, longest_seconds=0),
}
_SHORT_UNDER_BACKLOG = {"pause"}
_SHORT_TIMEOUTS = ("-X", "session.timeout.ms=6000", "-X", "transaction.timeout.ms=6000")


def run(directory, seed, names=None, loads=LOADS, short=False):
    """Raises AssertionError at the first thing that is wrong."""
    faults = FAULTS | SHORT if short else FAULTS
    if not names:
        names = list(SHORT if short else FAULTS)
        random.Random(seed).shuffle(names)
    steps = [(name, load) for load in loads for name in names]
    if short and len(loads) > 1:
        steps = [(name, BACKLOG if name in _SHORT_UNDER_BACKLOG else STEADY) for name in names]
    trials = defaultdict(list)
    for name, load in steps:
        brokers = 3 if name in ON_THREE_BROKERS else 1
        # Much of a fault's time is a wait for a timeout. The steady load tries the default ones.
        trials[brokers, short or (load == BACKLOG and brokers == 1)].append((name, load, faults[name]))
    for number, ((brokers, hurried), chosen) in enumerate(sorted(trials.items()), 1):
        with trial(directory / f"trial-{number}", seed, brokers, _SHORT_TIMEOUTS if hurried else ()) as current:
            _try(current, chosen)


def _try(current, faults):
    current.begin()
    for name, load, fault in faults:
        began = time.monotonic()
        print(f"{name:<22}{load:<8}", end="", flush=True)
        current.under_backlog, current.strikes = load == BACKLOG, []
        seen = fault(current)
        if load == BACKLOG:
            assert current.strikes, "the fault struck no worker that was behind"
            seen += f" [{'; '.join(current.strikes)}]"
        current.verify()
        print(f"{time.monotonic() - began:3.0f} s  {seen}", flush=True)
        current.flow(20)
    current.finish()
    records = ", ".join(f"{current.history.counts[topic]:,} {topic}" for topic in OUTPUTS)
    print(f"{len(current.stream.sent):,} events gave {records}: equal to a replay, and no key went back", flush=True)
