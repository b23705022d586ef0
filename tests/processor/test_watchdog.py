import signal
import sys
import time

import pytest

from streamlineage.processor.watchdog import Watchdog
from tests.processor.state import ONE_PARTITION
from tests.support.events import complete
from tests.support.installation import replayed
from tests.support.waiting import wait_for

SHORT_TIMEOUTS = ("-X", "session.timeout.ms=3000", "-X", "transaction.timeout.ms=3000")
RUNS = [complete(f"r{n}", n, job=f"job{n % 5}", inputs=[f"in{n}"]) for n in range(30)]
TRAPPED = """
import os, signal, time
from streamlineage.cli.main import main
from streamlineage.processor.stages import Stages

fold = Stages.fold

def trapped(*arguments):
    if os.path.exists("trap"):
        os.rename("trap", "sprung")
        {}
    return fold(*arguments)

Stages.fold = trapped
main()
"""


def trapped(statement):
    """A worker that runs the statement in the middle of a batch, once the file `trap` is there."""
    return [sys.executable, "-c", TRAPPED.format(statement)]


def spring(lineage, events):
    (lineage.directory / "trap").touch()
    lineage.publish(events)
    wait_for((lineage.directory / "sprung").exists, "the worker to reach the trap")


@pytest.mark.long
def test_a_worker_frozen_in_a_batch_rejoins_and_works_again(lineage):
    program = trapped("os.kill(os.getpid(), signal.SIGSTOP)")
    worker = lineage.worker(*ONE_PARTITION, *SHORT_TIMEOUTS, program=program).ready()
    lineage.process(RUNS[:10])
    spring(lineage, RUNS[10:20])
    time.sleep(6)
    worker.signal(signal.SIGCONT)
    lineage.process(RUNS[20:])
    assert lineage.graph() == replayed(RUNS)
    assert worker.metric("restarts_total", cause="kafka") >= 1
    assert "damaged" not in worker.log


def test_a_worker_that_hangs_fails_healthz_and_another_takes_over(lineage):
    hanging = lineage.worker(*ONE_PARTITION, "--stuck-after", "8s", name="hanging", program=trapped("time.sleep(600)"))
    hanging.ready()
    spring(lineage, RUNS)
    lineage.worker(name="other")
    lineage.settle()
    assert lineage.graph() == replayed(RUNS)
    assert hanging.get("/healthz")[0] == 503
    assert "giving this worker's partitions to the others" in hanging.log


class Watched(Watchdog):
    def __init__(self):
        self.seconds = self.times_left = 0
        super().__init__(10, lambda: self.seconds)

        def leave():
            self.times_left += 1

        self.leave = leave

    def loop_for(self, seconds, each=lambda: None):
        for _ in range(seconds):
            self.seconds += 1
            self.came_round()
            each()
            self.check(1)


def test_a_worker_that_keeps_failing_gives_up_and_then_gets_one_try_at_a_time():
    watchdog = Watched()
    watchdog.loop_for(10, watchdog.failed)
    assert (watchdog.problem(), watchdog.times_left) == (None, 0)
    watchdog.loop_for(1)
    assert "no work" in watchdog.problem()
    assert (watchdog.times_left, watchdog.seconds_to_stay_away) == (1, 10)

    watchdog.loop_for(10)
    watchdog.failed()
    assert (watchdog.times_left, watchdog.seconds_to_stay_away) == (2, 10)
    watchdog.progressed()
    assert watchdog.problem() is None


def test_a_long_restore_is_progress_but_not_one_that_starts_again_and_again():
    watchdog, remaining = Watched(), iter([*range(100, 50, -1), *[100, 90, 80] * 10])
    watchdog.expects_progress = True
    watchdog.loop_for(50, lambda: watchdog.restoring(next(remaining)))
    assert watchdog.problem() is None
    watchdog.loop_for(12, lambda: watchdog.restoring(next(remaining)))
    assert watchdog.times_left == 1


def test_waiting_for_kafka_or_being_frozen_whole_is_not_held_against_a_worker():
    watchdog = Watched()
    watchdog.loop_for(30, watchdog.excuse)
    watchdog.seconds += 100
    watchdog.check(1)
    watchdog.came_round()
    assert (watchdog.problem(), watchdog.times_left) == (None, 0)
