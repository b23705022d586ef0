"""Faults of the worker processes."""

import signal
import time

from streamlineage.kafka.topics import DEFAULT_PARTITIONS


def kill(trial, times=5):
    """The second of two kills in a row finds the worker starting, joining or restoring."""
    for turn in range(times):
        name = trial.victim()
        if turn % 2 == 0:
            trial.await_workers()
        time.sleep(trial.chance.uniform(0, 3))
        trial.kill(name)
        trial.start(name)
    return f"{times} kills"


def failover(trial):
    name = trial.victim()
    trial.kill(name)
    _await_takeover(trial, name)
    trial.verify()
    trial.start(name)
    return f"the other worker took over from {name}"


def join_and_leave(trial):
    trial.start("c")
    trial.await_workers()
    trial.flow()
    name = trial.victim()
    trial.stop(name)
    trial.await_workers()
    return f"c joined and took partitions, {name} left"


def pause(trial):
    name = trial.victim()
    worker = trial.workers[name]
    restarts = worker.metric("restarts_total", cause="kafka")
    time.sleep(trial.chance.random())
    worker.signal(signal.SIGSTOP)
    _await_takeover(trial, name)
    # Now its state is behind, and whatever it still holds would overwrite newer records.
    trial.flow(150)
    worker.signal(signal.SIGCONT)
    trial.wait(lambda: worker.metric("restarts_total", cause="kafka") > restarts, "the worker to find itself fenced")
    return f"{name} lost its partitions, and rejoined by itself"


def _await_takeover(trial, name):
    others = [other for other in trial.workers if other != name]
    trial.wait(
        lambda: sum(len(trial.partitions(other)) for other in others) == DEFAULT_PARTITIONS, f"a takeover from {name}"
    )
