"""The verdicts here are invented, to test the arithmetic. They say nothing of any graph's precision."""

from collections import Counter

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.health.audit.sampling import draw_sample, score_verdicts, wilson_interval
from streamlineage.health.audit.sheet import read_marks
from tests.support.events import complete, job_event
from tests.support.installation import replayed

HEADER = "Verdict;Method;Job namespace;Job;Kind;Dataset namespace;Dataset\r\n"


@pytest.fixture(scope="module")
def edges():
    tables = [f"t{number}" for number in range(40)]
    events = [complete("r", inputs=tables), job_event(method="sql", inputs=tables[:3])]
    return list(replayed([*events, job_event(method="observed", outputs=["b"])])["edges"].values())


def test_each_method_is_sampled_by_itself(edges):
    sample = draw_sample(edges, 10, seed=1)
    assert sample.population == {"observed": 40, "observed (declared)": 1, "sql": 3}
    assert Counter(claim.method for claim in sample.claims) == {"observed": 10, "observed (declared)": 1, "sql": 3}


def test_the_seed_alone_decides_the_sample(edges):
    assert draw_sample(edges, 10, 1) == draw_sample(reversed(edges), 10, 1) != draw_sample(edges, 10, 2)
    assert set(draw_sample(edges, 10, 1).claims) < set(draw_sample(edges, 20, 1).claims)


def test_every_edge_is_about_as_likely(edges):
    claims = (claim for seed in range(400) for claim in draw_sample(edges, 10, seed).claims)
    drawn = Counter(claim.dataset for claim in claims if claim.method == "observed")
    assert len(drawn) == 40
    assert all(65 < count < 135 for count in drawn.values())


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    # Newcombe, "Two-sided confidence intervals for the single proportion" (1998), method 3.
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_the_interval_is_wilsons(successes, trials, interval):
    assert wilson_interval(successes, trials) == pytest.approx(interval, abs=5e-5)


def sheet(path, *marks):
    rows = [f"{mark};sql;sched;load;read;db;t{number}\r\n" for number, mark in enumerate(marks)]
    path.write_text("\ufeffAudit\r\n" + HEADER + "".join(rows) + ";;;;;;\r\n", encoding="utf-8")
    return path


def test_marks_are_read_as_people_write_them(tmp_path):
    marks = read_marks([sheet(tmp_path / "a.csv", "Yes", " y ", "TRUE", "X", "no", "N", "FALSE", "", " ")])
    (score,) = score_verdicts(marks.verdicts)
    assert (score[:5], marks.ticks) == (("sql", 4, 3, 2, 4 / 7), 1)


def test_an_unclear_mark_is_named_with_its_line(tmp_path):
    with pytest.raises(StreamlineageError, match=r"a\.csv:4: the verdict .maybe. is not understood"):
        read_marks([sheet(tmp_path / "a.csv", "yes", "maybe")])


def test_copies_from_several_owners_count_each_edge_once(tmp_path):
    first, second = sheet(tmp_path / "a.csv", "y", "", "y"), sheet(tmp_path / "b.csv", "", "n", "y")
    assert score_verdicts(read_marks([first, second]).verdicts)[0][:4] == ("sql", 2, 1, 0)
    with pytest.raises(StreamlineageError, match=r"c\.csv:3: this edge has the opposite verdict at .*a\.csv:3"):
        read_marks([first, sheet(tmp_path / "c.csv", "n")])
