"""Faults of the worker processes."""

import signal
import time
from contextlib import nullcontext

from streamlineage.kafka.topics import DEFAULT_PARTITIONS
from tests.chaos.worker import HANG

_STUCK_SECONDS = 16


def kill(trial, times=5, longest_seconds=3):
    """The second of two kills in a row finds the worker starting, joining or restoring."""
    for turn in range(times):
        name = trial.victim()
        if turn % 2 == 0:
            trial.await_workers()
        time.sleep(trial.chance.uniform(0, longest_seconds))
        with nullcontext() if turn % 2 else trial.striking(name):
            trial.kill(name)
        trial.start(name)
    return f"{times} kills"


def failover(trial):
    with trial.striking() as name:
        trial.kill(name)
    _await_takeover(trial, name)
    trial.verify()
    trial.start(name)
    return f"the other worker took over from {name}"


def join_and_leave(trial):
    with trial.striking():
        trial.start("c")
    trial.await_workers()
    trial.flow()
    with trial.striking() as name:
        trial.stop(name)
    trial.await_workers()
    return f"c joined and took partitions, {name} left"


def pause(trial, seconds=0):
    """Until the others have taken over and moved on, and for `seconds` at least."""
    name = trial.victim()
    worker, logged = trial.workers[name], len(trial.log(name))
    restarts = worker.metric("restarts_total", cause="kafka")
    time.sleep(trial.chance.random())
    with trial.striking(name):
        worker.signal(signal.SIGSTOP)
        began = time.monotonic()
        _await_takeover(trial, name)
        # Now its state is behind, and whatever it still holds would overwrite newer records.
        trial.flow(150)
        trial.wait(lambda: time.monotonic() >= began + seconds, "the pause to end")
        paused = time.monotonic() - began
    trial.wait(lambda: worker.metric("restarts_total", cause="kafka") > restarts, "the worker to find itself fenced")
    _await_work(trial, name, logged)
    return f"{name} lost its partitions in {paused:.0f} s, rejoined by itself and worked again"


def hang(trial):
    """The processing thread stops inside a step. The process lives, and its Kafka client's threads go on."""
    name = trial.victim()
    trial.stop(name)
    trial.start(name, arguments=("--stuck-after", f"{_STUCK_SECONDS}s"))
    trial.await_workers()
    worker = trial.workers[name]
    switch = worker.state_dir.with_suffix(HANG)
    with trial.striking(name):
        switch.touch()
    began = time.monotonic()
    assert worker.get("/healthz")[0] == 200, "the worker was unhealthy from the start"
    trial.wait(lambda: worker.get("/healthz")[0] == 503, "/healthz to fail")
    unhealthy = time.monotonic() - began
    _await_takeover(trial, name)
    taken = time.monotonic() - began
    trial.flow(150)
    assert worker.get("/healthz")[0] == 503, "/healthz recovered while the thread still hung"
    switch.unlink()
    _await_work(trial, name, 0)
    trial.stop(name)
    trial.start(name)
    return f"{name} failed /healthz after {unhealthy:.0f} s, gave way after {taken:.0f} s, and came back when freed"


def _await_work(trial, name, logged):
    """Until the worker has its share again and commits events. Its state is sound, so it must not say otherwise."""
    worker = trial.workers[name]

    def sound():
        damage = [line for line in trial.log(name)[logged:].splitlines() if "is damaged" in line]
        assert not damage, f"{name} took its state for damaged: {damage[0]}"
        return True

    trial.wait(lambda: sound() and trial.partitions(name), f"{name} to rejoin")
    done = worker.metric("events_total", outcome="accepted")
    trial.wait(lambda: sound() and worker.metric("events_total", outcome="accepted") > done, f"{name} to work again")
    assert worker.get("/healthz")[0] == 200, f"{name} works, and fails /healthz"


def _await_takeover(trial, name):
    others = [other for other in trial.workers if other != name]
    trial.wait(
        lambda: sum(len(trial.partitions(other)) for other in others) == DEFAULT_PARTITIONS, f"a takeover from {name}"
    )
