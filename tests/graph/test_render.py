import pytest

from streamlineage.graph import render
from tests.graph.building import dropped, graph_of, ran
from tests.support.events import dataset, input_field, transformation


@pytest.fixture
def diamond():
    hashed = dataset("b", columns={"h": [input_field("a", "x", transformation("DIRECT", None, True))]})
    return graph_of(
        ran("one", 1, ["a"], [hashed]), ran("two", 1, ["a"], ["tmp"]), ran("both", 2, ["b", "tmp"]), dropped("tmp", 3)
    )


def test_a_tree_lists_each_node_once(diamond):
    assert list(render.tree((diamond.find("a"), None), diamond.downstream("a"))) == [
        "db://wh/a",
        "├─ job sched/one",
        "│  └─ db://wh/b",
        "│     └─ job sched/both",
        "└─ job sched/two",
    ]
    assert "└─ job sched/two  (through the dropped db://wh/tmp)" in render.tree(
        (diamond.find("both"), None), diamond.upstream("both")
    )


def test_a_tree_of_columns_names_the_job_on_the_column(diamond):
    assert list(render.tree((diamond.find("a"), "x"), diamond.downstream("a", column="x"))) == [
        "db://wh/a [x]",
        "├─ job sched/two  (may be affected)",
        "└─ db://wh/b [h]  (job sched/one; DIRECT; masked)",
        "   └─ job sched/both  (may be affected)",
    ]


def test_a_diagram_has_every_arrow_pointing_the_way_data_flows(diamond):
    results = diamond.upstream("both")
    labels = ["both", *(each.name for each in results)]
    lines = render.mermaid((diamond.find("both"), None), results, downstream=False)
    arrows = {tuple(labels[int(end.strip(" n"))] for end in line.split("-->")) for line in lines if "-->" in line}
    assert arrows == {("a", "one"), ("a", "two"), ("one", "b"), ("b", "both"), ("two", "both")}


def test_names_are_never_syntax():
    graph = graph_of(ran("job", 1, ["a"], ['"]; <b>`x`\n&lt;\\N']))
    arguments = (graph.find("a"), None), graph.downstream("a"), True
    assert r'  n2 [label="db://wh/\"]; <b>`x`\\n&amp;lt;\\N", shape=box];' in render.dot(*arguments)
    assert '  n2["db#58;//wh/#34;#93;#59; #60;b#62;#96;x#96;#92;n#38;lt#59;#92;N"]' in render.mermaid(*arguments)
