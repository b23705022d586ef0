"""SIMULATION_SEED picks another run, and SIMULATION_FAULTS a longer one."""

import os
from collections import Counter
from contextlib import nullcontext
from random import Random

import pytest

from streamlineage.processor.backends.memory import MemoryBackend
from streamlineage.processor.loop import BatchLoop
from streamlineage.processor.stages import Stages
from tests.simulation.world import World
from tests.support.bounds import shrunk_bounds
from tests.support.sizes import sized

SEED = int(os.environ.get("SIMULATION_SEED", "1"))
FAULTS = int(os.environ.get("SIMULATION_FAULTS", sized(300, full=1000)))


def simulate(seed, least_faults):
    chance, faults = Random(seed), Counter()
    while faults.total() < least_faults:
        with shrunk_bounds() if chance.random() < 0.5 else nullcontext():
            world = World(chance.getrandbits(64))
            world.run(stories=20)
            world.check()
        faults += world.faults
    return faults


@pytest.mark.sized
@pytest.mark.slow
def test_after_many_faults_every_topic_equals_a_plain_fold():
    print(f"SIMULATION_SEED={SEED}")
    faults = simulate(SEED, FAULTS)
    print(dict(faults))
    assert len(faults) == 7, "a kind of fault never struck"


def lose_what_a_late_batch_leaves(patch):
    apply = BatchLoop._apply

    def losing(loop, topic, deadline):
        apply(loop, topic, deadline)
        loop._waiting[topic].clear()

    patch.setattr(BatchLoop, "_apply", losing)


def trust_reports_that_were_aborted(patch):
    patch.setattr(Stages, "start_over", lambda _: None)


def let_a_paused_worker_commit(patch):
    commit = MemoryBackend.commit

    def unfenced(backend, work):
        owners = backend._cluster.owners
        backend._cluster.owners = dict.fromkeys(owners, backend)
        commit(backend, work)
        backend._cluster.owners = owners

    patch.setattr(MemoryBackend, "commit", unfenced)


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (lose_what_a_late_batch_leaves, "counted twice, or not at all"),
        (trust_reports_that_were_aborted, "datasets differs"),
        (let_a_paused_worker_commit, "came twice|and was|went back|counted twice"),
    ],
)
@pytest.mark.slow
def test_it_catches_a_planted_bug(plant, finding, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=finding):
        simulate(1, 1000)
