"""How many of the graph's edges are true: a sample for their owners to judge, and the score of their verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

from streamlineage.records.decoded import Record, job_and_dataset
from streamlineage.records.keys import encode_key

OBSERVED = "observed"
_Z = NormalDist().inv_cdf(0.975)


class Claim(NamedTuple):
    """An edge, as one capture method has it."""

    method: str
    job_namespace: str
    job: str
    kind: str
    dataset_namespace: str
    dataset: str
    event_time: str
    run_id: str = ""
    producer: str = ""
    remark: str = ""

    @property
    def identity(self) -> tuple[str, ...]:
        return self[:6]


class AuditSample(NamedTuple):
    """The edges that were drawn for people to check."""

    claims: list[Claim]
    population: dict[str, int]
    """How many edges each method has in the whole graph."""


class Score(NamedTuple):
    """How many of one method's sampled edges people found true."""

    method: str
    correct: int
    wrong: int
    unmarked: int
    precision: float | None
    low: float | None
    high: float | None


def draw_sample(edges: Iterable[Record], size: int, seed: int) -> AuditSample:
    """Up to `size` edges of each method: those with the least hash of seed and identity.

    So the order of the records cannot matter, and a larger sample holds the smaller one.
    """
    strata = defaultdict(list)
    for edge in edges:
        for claim in _claims(edge):
            strata[claim.method].append(claim)

    def lot(claim: Claim) -> bytes:
        return blake2b(encode_key(str(seed), *claim.identity), digest_size=16).digest()

    drawn = [claim for claims in strata.values() for claim in sorted(claims, key=lot)[:size]]
    return AuditSample(sorted(drawn), {method: len(strata[method]) for method in sorted(strata)})


def _claims(edge: Record) -> Iterator[Claim]:
    job, dataset = job_and_dataset(edge)
    what = (*job, edge["kind"], *dataset)
    if run := edge["observed"]:
        remark = "the run reported conflicting outcomes" if run["conflicting_outcomes"] else ""
        yield Claim(OBSERVED, *what, run["event_time"], run["run_id"], run["producer"] or "", remark)
    for entry in edge["declared"]:
        # A method is any text, so one may be called "observed" too.
        method = f"{OBSERVED} (declared)" if entry["method"] == OBSERVED else entry["method"]
        yield Claim(method, *what, entry["event_time"])


def score_verdicts(verdicts: Iterable[tuple[str, bool | None]]) -> list[Score]:
    """Scores each method. It takes each sampled edge's method, and whether it is true: None where nobody said."""
    counts: defaultdict[str, Counter[bool | None]] = defaultdict(Counter)
    for method, verdict in verdicts:
        counts[method][verdict] += 1
    scores = []
    for method, count in sorted(counts.items()):
        marked = count[True] + count[False]
        estimate = (count[True] / marked, *wilson_interval(count[True], marked)) if marked else (None, None, None)
        scores.append(Score(method, count[True], count[False], count[None], *estimate))
    return scores


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson interval. Unlike the normal approximation, it keeps a width when all verdicts agree."""
    centre = successes + _Z**2 / 2
    spread = _Z * sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = (centre - spread) / (trials + _Z**2), (centre + spread) / (trials + _Z**2)
    return 0.0 if successes == 0 else low, 1.0 if successes == trials else high
