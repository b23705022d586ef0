import pytest

from tests.chaos.plan import run

pytestmark = pytest.mark.server


@pytest.mark.long
def test_faults_leave_the_graph_as_a_replay_gives_it(tmp_path):
    run(tmp_path, seed=1, short=True)
