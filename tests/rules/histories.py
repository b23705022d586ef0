"""Random event histories, drawn from pools so small that times, runs, parents and datasets keep colliding.

Hypothesis draws one seed per event, and the features that a history may use. That is many times faster than drawing
each field, and a failure still shrinks to a few events with a few features.
"""

from random import Random

from hypothesis import strategies as st

from tests.support import events

FEATURES = [
    "parents",
    "mapped tasks",
    "dag runs",
    "streaming",
    "job events",
    "retirement",
    "no writes",
    "facts",
    "columns",
    "wide runs",
    "two jobs",
]
EVENT_TYPES = ["START", "START", "OTHER", "RUNNING", "RUNNING", *["COMPLETE"] * 7, "ABORT", "FAIL"]
# Two namespaces share names, and their order is not that of the names.
DATASETS = [(name, namespace) for name in "fbdace" for namespace in ["db://wh", "db://lake"]]
COLUMNS = ["id", "Total", "total"]


@st.composite
def histories(draw):
    """Events in their order of arrival, some of them more than once."""
    features = {feature for feature in FEATURES if draw(st.integers(0, 2))}
    pools = draw(st.sampled_from([3, 6, 12])), draw(st.sampled_from([2, 5, 12])), draw(st.sampled_from([3, 6]))
    length = draw(st.integers(1, 30))
    seeds = draw(st.lists(st.integers(0, 2**32), min_size=length, max_size=length))
    arrivals = draw(st.permutations(seeds + draw(st.lists(st.sampled_from(seeds), max_size=4))))
    return [Dice(seed, features, *pools).event() for seed in arrivals]


class Dice:
    """Rolls one event. A feature that is off still takes its rolls, so that switching it off changes little else."""

    def __init__(self, seed, features, runs, times, datasets):
        self.random, self.features = Random(seed), features
        self.runs, self.times, self.datasets = runs, times, datasets

    def chance(self, feature, probability):
        return self.random.random() < probability and feature in self.features

    def maybe(self, feature, probability, *values):
        value = self.random.choice(values)
        return value if self.chance(feature, probability) else None

    def some(self, values, most):
        return self.random.sample(values, self.random.randint(0, most))

    def event(self):
        time = self.random.randrange(self.times)
        wide = self.chance("wide runs", 0.3)
        common = {
            "job": self.maybe("two jobs", 0.3, "load") or "fan",
            "inputs": self.side(wide),
            "outputs": self.side(wide),
            "processing": self.maybe("streaming", 0.3, "STREAMING", "SERVICE", "BATCH"),
            "job_type": self.maybe("no writes", 0.1, "TEST") or self.maybe("facts", 0.3, "TASK", "MODEL"),
            "code_version": self.maybe("facts", 0.3, "c1", "c2"),
            "producer": self.maybe("facts", 0.5, "https://example.com/1", "https://example.com/2"),
            "spec_version": self.maybe("facts", 0.5, "1-0-5", "2-0-2"),
        }
        if self.chance("retirement", 0.08):
            return events.retirement(time, **common)
        if self.chance("job events", 0.3):
            method = self.random.choice([None, "sql", "manual", "start"])
            return events.job_event(
                time, method=method, complete=self.random.choice([None, False, True, True]), **common
            )
        mapped = self.maybe("mapped tasks", 0.8, "p1")
        tags = self.some([("team", "x"), ("team", "y"), ("env", "z")], 3)
        return events.run_event(
            self.random.choice(EVENT_TYPES),
            f"r{self.random.randrange(self.runs)}",
            time,
            parent=self.maybe("parents", 0.5, self.ancestor("p1", "p2", "p3")) or mapped,
            root=self.maybe("facts", 0.4, self.ancestor("p1", "top")),
            dag_run=self.maybe("dag runs", 0.35, "manual__1", "manual__2"),
            nominal_start=self.maybe("facts", 0.2, -60, 0),
            tags=self.maybe("facts", 0.3, tags),
            query_id=self.maybe("facts", 0.2, "q1", "q2"),
            error=self.maybe("facts", 0.2, "no space", "timed out"),
            **common,
        )

    def ancestor(self, *run_ids):
        return events.parent_run(self.random.choice(run_ids), self.maybe("facts", 0.6, "flow", "app"))

    def side(self, wide):
        few, many = self.some(DATASETS[: self.datasets], 2), self.random.sample(DATASETS, self.random.randint(7, 12))
        seed = self.random.random()
        dice = Dice(seed, self.features, self.runs, self.times, self.datasets)
        return [dice.dataset(*identity) for identity in (many if wide else few)]

    def dataset(self, name, namespace):
        facts = {
            "version": self.maybe("facts", 0.3, "9", "10"),
            "rows": self.maybe("facts", 0.3, 0, 9, 10),
            "operation": self.maybe("no writes", 0.15, "DROP") or self.maybe("facts", 0.3, "CREATE", "OVERWRITE"),
        }
        if self.chance("columns", 0.6):
            facts["schema"] = self.maybe("columns", 0.5, self.some(["ID", "total", "note"], 2))
            facts["columns"] = {column: self.input_fields() for column in self.some(COLUMNS, 2)}
            facts["whole"] = self.maybe("columns", 0.3, self.input_fields())
        return events.dataset(name, namespace, **facts)

    def input_fields(self):
        choice = self.random.choice
        return [
            events.input_field(choice("ab"), choice("xxy"), *(self.transformation() for _ in range(choice([0, 1, 2]))))
            for _ in range(choice([0, 1, 1, 2, 3]))
        ]

    def transformation(self):
        choice = self.random.choice
        return events.transformation(
            choice([None, "DIRECT", "DIRECT", "INDIRECT"]), choice([None, "IDENTITY"]), choice([None, False, True])
        )
