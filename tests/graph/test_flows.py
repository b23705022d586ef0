import random

import pytest

from streamlineage.elements.summaries import ColumnSummary
from streamlineage.readmodel.reader import Reader
from tests.graph.building import dropped, graph_from, ran, records_of, renamed
from tests.support.events import WAREHOUSE, dataset, described, input_field, job_event, transformation

TABLES = "abcdefg"


def history(chance):
    """Mostly plain runs, with some drops, renames, symlinks and declarations among them."""

    def column():
        return chance.choice(["x", "y", "z"] * 12 + ["X", "x.part", "*"])

    def source(inputs):
        step = transformation(chance.choice(["DIRECT", "INDIRECT", None]), masking=chance.choice([True, False, None]))
        return input_field(chance.choice(inputs * 12 + list(TABLES)), column(), step)

    def output(name, inputs):
        columns = {column(): [source(inputs) for _ in range(chance.randint(1, 3))] for _ in range(chance.randint(0, 5))}
        return dataset(name, columns=columns or None, schema=chance.choice([None, ["x", "y"], ["x", "y", "z"]]))

    for time in range(12):
        one, other = chance.sample(TABLES, 2)
        inputs, job = chance.sample(TABLES, chance.randint(1, 3)), f"job {chance.randrange(8)}"
        outputs = [output(name, inputs) for name in chance.sample(TABLES, chance.choice([0, 1, 1, 1, 2]))]
        usual = ran(job, time, inputs, outputs, parent=chance.choice(["dag", None]))
        rare = [dropped(one, time), renamed(one, other, time), job_event(time, job=job, inputs=inputs, outputs=outputs)]
        yield chance.choice([usual] * 24 + rare + [ran(job, time, [described(one, links=[(WAREHOUSE, other)])])])


def answers(graph):
    return {
        (node, column, traverse.__name__, within): {
            (each.node, each.column): (
                each.depth,
                each.transformation,
                each.masked,
                each.may_be_affected,
                {*each.parents},
            )
            for each in traverse(node, column=column, active_within=within, include_dropped=True)
        }
        for node in graph.datasets(include_dropped=True)
        for column in ("x", "z")
        for traverse in (graph.upstream, graph.downstream)
        for within in (None, "9m")
    }


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_column_flows_depend_only_on_the_current_records(seed):
    chance = random.Random(seed)
    for _ in range(6):
        before, after = records_of(list(history(chance))), records_of(list(history(chance)))
        gone = {record[:2] for record in before} - {record[:2] for record in after}
        changes = after + [(topic, key, None) for topic, key in sorted(gone)]
        changed = graph_from(before + chance.sample(changes, len(changes)), now=12)
        assert answers(changed) == answers(graph_from(after, now=12))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_what_the_writer_works_out_ahead_changes_no_answer(seed, monkeypatch):
    chance = random.Random(seed)
    for _ in range(8):
        before, after = records_of(list(history(chance))), records_of(list(history(chance)))
        graph = graph_from([], now=12)
        for record in chance.sample(before + after, len(before + after)):
            graph.apply(*record)
            if chance.random() < 0.3:
                graph.jobs()  # A question ends the batch.
        quick = answers(graph)
        with monkeypatch.context() as patch:
            patch.setattr(Reader, "stands_alone", lambda *_: False)
            patch.setattr(Reader, "exact_width", lambda *_: 0)
            patch.setattr(Reader, "may_be_cited_unread", lambda *_: True)
            patch.setattr(Reader, "column_summary", lambda self, *write: ColumnSummary.of(self.column_lineage(*write)))
            del graph.identity
            assert answers(graph) == quick
