from streamlineage.access.config import Role
from streamlineage.corrections.plan import RebuildPlan
from tests.support.carrying import rebuilt
from tests.support.events import complete, dataset
from tests.support.memory import InMemory

REPLICA = "db://replica"
JOINING = {"namespace_aliases": {REPLICA: "db://wh"}}
STRIPPING = {"dataset_rewrites": [{"pattern": r"_\d$", "replacement": ""}]}
CHAIN = [
    complete("r", job="stage", inputs=["raw"], outputs=["t_1"]),
    complete("r", job="swap", inputs=["t_1"], outputs=["mart"]),
]


def plan_of(events, old_names, new_names, still_in_input=None):
    old = InMemory(names=old_names)
    old.process(events)
    new, carried = rebuilt(old, events if still_in_input is None else still_in_input, names=new_names)
    plan = RebuildPlan(lambda topic: old.records(topic).values(), lambda topic: new.records(topic).values(), carried)
    return plan, old.settings.names, new.settings.names


def told(rows):
    def text(value):
        if isinstance(value, list):
            return "+".join(map(text, value)) or "-"
        return value if isinstance(value, str) else f"{value['namespace']}/{value['name']}".removeprefix("db://")

    return [" ".join(map(text, row.values())) for row in rows]


def test_the_same_rules_change_nothing():
    plan, *names = plan_of(CHAIN, STRIPPING, STRIPPING, [])
    roles = {"reader": Role(details="mart")}
    assert [*plan.names(), *plan.edges(), *plan.cut_paths(), *plan.roles(roles, *names), *plan.not_undone()] == []


def test_a_join_moves_edges_cuts_nothing_and_may_show_a_role_more():
    events = [*CHAIN, complete("r", job="report", inputs=[dataset("mart", REPLICA), dataset("pay", REPLICA)])]
    plan, *names = plan_of(events, {}, JOINING, [])
    assert told(plan.names()) == ["joined replica/mart+wh/mart wh/mart", "renamed replica/pay wh/pay"]
    assert told(plan.edges()) == [
        f"edge_{change} {host}/{table} sched/report"
        for change, host in [("added", "wh"), ("removed", "replica")]
        for table in ("mart", "pay")
    ]
    assert told(plan.cut_paths()) == []
    assert told(plan.patterns({"a rule": [f"{REPLICA}/*", "mart", "never"]})) == [
        f"pattern_unmatched a rule {REPLICA}/*"
    ]
    roles = {"analyst": Role(details="db://wh/*"), "all": Role(details="*"), "pusher": Role(push=True)}
    assert told(plan.roles(roles, *names)) == [f"newly_visible analyst wh/{n} nothing details" for n in ("mart", "pay")]


def test_an_ignore_rule_cuts_the_path_through_what_it_leaves_out():
    plan, *names = plan_of(CHAIN, {}, {"ignore_datasets": ["t_*"]})
    assert told(plan.names()) == ["left_out wh/t_1 -"]
    assert told(plan.cut_paths()) == ["path_cut sched/stage wh/t_1 sched/swap"]
    roles = {"analyst": Role(details="*", hide="t_*")}
    assert told(plan.roles(roles, *names)) == ["pattern_unmatched roles.analyst.hide t_*"]


def test_a_path_that_remains_another_way_is_not_cut():
    beside = [
        complete("r2", 5, job="stage", outputs=["t_1", "kept"]),
        complete("r2", 5, job="swap", inputs=["t_1", "kept"]),
    ]
    assert told(plan_of(CHAIN + beside, {}, {"ignore_datasets": ["t_*"]})[0].cut_paths()) == []


def test_parting_cuts_a_false_path_and_says_what_it_cannot_part():
    events = [CHAIN[0], complete("r", job="swap", inputs=["t_2"]), complete("r", job="gone", inputs=["t_3"])]
    plan = plan_of(events, STRIPPING, {}, events[:2])[0]
    assert told(plan.names()) == ["parted wh/t wh/t+wh/t_1+wh/t_2"]
    assert told(plan.cut_paths()) == ["path_cut sched/stage wh/t sched/gone", "path_cut sched/stage wh/t sched/swap"]
    assert told(plan.not_undone()) == [r"rule_not_undone dataset_rewrites: _\d$", "still_joined wh/t"]
