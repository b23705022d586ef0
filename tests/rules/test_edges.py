import pytest

from tests.rules.folding import Graph, fold
from tests.support.events import (
    PRODUCER,
    abort,
    at,
    complete,
    dataset,
    fail,
    job_event,
    retirement,
    running,
    start,
)
from tests.support.records import read_key, write_key


def fed_by(graph):
    writes = graph.observed("write", "fed_by")
    return {name: reads and [read["name"] for read in reads] for name, reads in writes.items()}


class TestObserved:
    def test_an_edge_record_in_full(self):
        graph = fold(
            start("r1", 0, outputs=[dataset("b", version="7", operation="CREATE")], code_version="c0ffee"),
            complete("r1", 5, job_type="TASK"),
            job_event(-60, method="manifest", outputs=["b"]),
        )

        assert graph.records("edges") == {
            b'["job","sched","load","dataset","db://wh","b"]': {
                "format_version": 1,
                "kind": "write",
                "source": {"type": "job", "namespace": "sched", "name": "load"},
                "target": {"type": "dataset", "namespace": "db://wh", "name": "b"},
                "observed": {
                    "run_id": "r1",
                    "event_time": "2026-01-05T10:05:00.000000Z",
                    "producer": PRODUCER,
                    "spec_version": "2-0-2",
                    "dataset_version": "7",
                    "code_version": "c0ffee",
                    "operation": "CREATE",
                    "job_type": "TASK",
                    "conflicting_outcomes": False,
                    "fed_by": None,
                },
                "declared": [
                    {"method": "manifest", "event_time": "2026-01-05T09:00:00.000000Z", "fed_by": None, "reason": None}
                ],
            }
        }

    def test_a_new_run_adds_updates_and_removes(self):
        graph = Graph([complete("r1", 1, inputs=["old"], outputs=["b"])])

        outputs = graph.send(complete("r2", 2, inputs=["new"], outputs=["b"]))

        assert {o.key: (o.change, o.value is None) for o in outputs if o.topic == "edges"} == {
            read_key("old"): ("removed", True),
            read_key("new"): ("added", False),
            write_key("b"): ("updated", False),
        }

    def test_at_equal_times_the_greater_run_id_decides(self):
        graph = fold(complete("r1", 1, inputs=["a"]), complete("r2", 1, inputs=["b"]))

        assert graph.observed("read") == {"b": "r2"}

    def test_a_second_complete_makes_a_run_the_newest_again(self):
        graph = fold(complete("r1", 1, inputs=["a"]), complete("r2", 2, inputs=["b"]), complete("r1", 3))

        assert graph.observed("read", "event_time") == {"a": at(3)}

    def test_a_later_failure_withdraws_nothing(self):
        graph = fold(complete("r1", 1, inputs=["a"]), fail("r1", 2), abort("r2", 3, inputs=["b"]))

        assert graph.observed("read", "event_time") == {"a": at(1)}

    @pytest.mark.parametrize(
        ("processing", "reads"), [("STREAMING", {"a": at(2)}), ("SERVICE", {"a": at(2)}), ("BATCH", {})]
    )
    def test_running_is_evidence_once_any_event_says_that_the_run_streams(self, processing, reads):
        graph = fold(running("r1", 1, inputs=["a"]), running("r1", 2), fail("r1", 3, processing=processing))

        assert graph.observed("read", "event_time") == reads

    def test_a_run_that_only_drops_or_tests_leaves_the_writes_standing(self):
        graph = fold(
            complete("r1", 1, outputs=["b"]),
            complete("r2", 2, outputs=[dataset("b", operation="DROP")]),
            complete("r3", 3, inputs=["b"], outputs=["report"], job_type="TEST"),
        )

        assert (graph.observed("read"), graph.observed("write")) == ({"b": "r3"}, {"b": "r1"})

    def test_a_drop_is_left_out_of_its_own_event_only(self):
        graph = fold(
            start("r1", 0, outputs=[dataset("b", operation="CREATE")]),
            complete("r1", 1, outputs=[dataset("b", operation="DROP")]),
        )

        assert graph.observed("write", "operation") == {"b": "CREATE"}

    def test_a_read_has_no_operation(self):
        graph = fold(complete("r1", 1, inputs=[dataset("a", operation="DROP")]))

        assert graph.observed("read", "operation") == {"a": None}

    def test_another_jobs_events_change_nothing(self):
        graph = fold(
            complete("r1", 1, outputs=["b"], parent="p1"),
            complete("r2", 2, job="clean", outputs=[dataset("b", operation="DROP"), "c"], parent="p1"),
            retirement(3, job="clean"),
        )

        assert list(graph.records("edges")) == [write_key("b")]


class TestSiblings:
    def test_an_edge_cites_the_newest_sibling_that_names_its_dataset(self):
        graph = fold(
            complete("r1", 1, outputs=["a", "b"], parent="p1"),
            complete("r2", 2, outputs=["b"], parent="p1"),
            complete("r3", 3, outputs=["c"], parent="p1"),
            fail("r4", 4, outputs=["a", "d"], parent="p1"),
        )

        assert graph.observed("write") == {"a": "r1", "b": "r2", "c": "r3"}

    def test_a_run_with_two_parents_is_a_sibling_under_each(self):
        graph = fold(
            complete("r1", 1, outputs=["a"], parent="p1"),
            complete("r2", 2, outputs=["b"], parent="p2"),
            start("r3", 0, parent="p1"),
            complete("r3", 3, outputs=["c"], parent="p2"),
        )

        assert graph.observed("write") == {"a": "r1", "b": "r2", "c": "r3"}

    def test_a_siblings_sibling_does_not_count(self):
        graph = fold(
            complete("r1", 1, outputs=["a"], dag_run="manual__1"),
            complete("r2", 2, outputs=["b"], dag_run="manual__1", parent="p1"),
            complete("r3", 3, outputs=["c"], parent="p1"),
        )

        assert graph.observed("write") == {"b": "r2", "c": "r3"}

    def test_a_failed_sibling_does_not_keep_its_edge_from_an_earlier_parent(self):
        graph = fold(
            complete("r1", 1, outputs=["a"], parent="p1"),
            complete("r2", 2, outputs=["b"], parent="p1"),
            complete("r3", 3, outputs=["a"], parent="p2"),
            fail("r4", 4, outputs=["b"], parent="p2"),
        )

        assert graph.observed("write") == {"a": "r3"}

    def test_each_side_has_its_own_siblings(self):
        graph = fold(
            complete("r1", 1, inputs=["a"], outputs=["x"], parent="p1"),
            complete("r2", 2, inputs=["b"], parent="p1"),
            complete("r3", 3, outputs=["y"], parent="p2"),
        )

        assert (graph.observed("read"), graph.observed("write")) == ({"a": "r1", "b": "r2"}, {"y": "r3"})


class TestFedBy:
    def test_mapped_copies_are_separate_paths(self):
        graph = fold(*(complete(f"r{n}", n, inputs=[f"in{n}"], outputs=[f"out{n}"], parent="p1") for n in range(3)))

        assert graph.observed("write", "fed_by")["out0"] == [{"namespace": "db://wh", "name": "in0"}]
        assert fed_by(graph) == {"out0": ["in0"], "out1": ["in1"], "out2": ["in2"]}

    def test_every_run_that_writes_a_dataset_feeds_it(self):
        graph = fold(
            complete("r1", 1, inputs=["b"], outputs=["some", "all"], parent="p1"),
            complete("r2", 2, inputs=["a"], outputs=["some", "all"], parent="p1"),
            complete("r3", 3, inputs=["c"], outputs=["all"], parent="p1"),
            complete("r4", 4, outputs=["none"], parent="p1"),
        )

        assert fed_by(graph) == {"some": ["a", "b"], "all": None, "none": None}

    def test_only_reads_that_are_still_observed_feed(self):
        graph = fold(
            complete("r1", 1, inputs=["gone", "kept"], outputs=["out"]),
            complete("r2", 2, inputs=["kept", "new"]),
            job_event(3, inputs=["gone"]),
        )

        assert fed_by(graph) == {"out": ["kept"]}

    def test_a_wide_run_feeds_its_writes_like_any_other(self):
        reads, writes = [f"in{n}" for n in range(10)], [f"out{n}" for n in range(10)]
        graph = fold(
            complete("r1", 1, inputs=reads, outputs=writes, parent="p1"),
            complete("r2", 2, inputs=["late"], outputs=["out0", "extra"], parent="p1"),
        )

        assert fed_by(graph) == dict.fromkeys(writes, reads) | {"out0": None, "extra": ["late"]}


class TestKeepEdgesFor:
    def test_it_keeps_runs_up_to_exactly_that_long_before_the_deciding_one(self):
        graph = fold(
            complete("r1", "2026-01-05T09:59:59.999999Z", outputs=["a"]),
            complete("r2", 0, outputs=["b"]),
            complete("r3", 120, outputs=["c"]),
            complete("r4", 600, inputs=["on the other side"]),
            keep_edges_for="2h",
        )

        assert graph.observed("write") == {"b": "r2", "c": "r3"}

    def test_it_applies_to_the_jobs_that_match(self):
        events = [complete(f"r{n}", n, job=job, outputs=[f"{job}{n}"]) for job in ["fanout", "load"] for n in [1, 2]]

        assert set(fold(*events, keep_edges_for={"fan*": "2h"}).edges("write")) == {"fanout1", "fanout2", "load2"}

    def test_the_siblings_of_a_kept_run_are_not_kept(self):
        graph = fold(
            complete("r1", 0, outputs=["a"], parent="p1"),
            complete("r2", 100, outputs=["b"], parent="p1"),
            complete("r3", 200, outputs=["c"], parent="p2"),
            keep_edges_for="2h",
        )

        assert graph.observed("write") == {"b": "r2", "c": "r3"}

    def test_kept_runs_feed_their_own_writes_until_they_are_too_old(self):
        graph = fold(
            complete("r1", 0, inputs=["a"], outputs=["x"]),
            complete("r2", 100, inputs=["b"], outputs=["x"]),
            complete("r3", 200, inputs=["a"], outputs=["y"]),
            keep_edges_for="2h",
        )

        assert fed_by(graph) == {"x": ["b"], "y": ["a"]}


class TestDeclared:
    def test_the_newest_event_of_a_method_replaces_only_the_sides_that_it_names(self):
        graph = fold(job_event(1, inputs=["old"], outputs=["b"]), job_event(2, inputs=["new"]))

        assert graph.declared("read") == {"new": ["job-event"]}
        assert graph.edges("write")["b"]["declared"] == [
            {"method": "job-event", "event_time": at(1), "fed_by": None, "reason": None}
        ]

    def test_methods_stand_side_by_side(self):
        graph = fold(
            job_event(1, method="sql", inputs=["a", "b"]),
            job_event(2, method="manual", inputs=["a"]),
            job_event(3, method="crawler", complete=True),
        )

        assert graph.declared("read") == {"a": ["manual", "sql"], "b": ["sql"]}

    def test_at_equal_times_declarations_add_up(self):
        graph = fold(job_event(1, inputs=["a"]), job_event(1, inputs=["b"]), job_event(1, complete=True))

        assert graph.declared("read") == {"a": ["job-event"], "b": ["job-event"]}

    def test_outputs_that_are_no_write_are_not_declared(self):
        graph = fold(
            job_event(1, outputs=["b", dataset("c", operation="DROP")]),
            job_event(2, outputs=["report"], job_type="TEST"),
        )

        assert graph.declared("write") == {"b": ["job-event"]}

    def test_a_start_declares_only_if_it_says_itself_that_it_streams(self):
        graph = fold(start("r1", 0, inputs=["a"]), fail("r1", 1, processing="STREAMING"))

        assert graph.records("edges") == {}

    def test_a_streaming_start_replaces_the_sides_that_it_names(self):
        graph = fold(
            start("r1", 0, inputs=["old"], outputs=["b"], processing="STREAMING"),
            start("r2", 1, inputs=["new"], processing="STREAMING"),
        )

        assert (graph.declared("read"), graph.declared("write")) == ({"new": ["start"]}, {"b": ["start"]})


class TestRetired:
    def test_it_voids_everything_up_to_and_including_its_time(self):
        graph = fold(
            complete("r1", 5, inputs=["a"]),
            job_event(5, outputs=["b"]),
            retirement(5, outputs=["c"]),
            retirement(1),
        )

        assert graph.records("edges") == {}

    def test_newer_evidence_brings_back_none_of_what_was_voided(self):
        graph = fold(
            complete("r1", 1, inputs=["a"], outputs=["b"], parent="p1"),
            retirement(2),
            complete("r2", 3, outputs=["c"], parent="p1"),
            keep_edges_for="2h",
        )

        assert list(graph.records("edges")) == [write_key("c")]

    def test_a_newer_declaration_stands(self):
        graph = fold(job_event(1, inputs=["a"]), retirement(2), job_event(3, outputs=["b"]))

        assert list(graph.records("edges")) == [write_key("b")]

    def test_a_run_that_completes_afterwards_counts_whole(self):
        graph = fold(start("r1", 0, inputs=["a"]), complete("r1", 1), retirement(2), complete("r1", 3))

        assert graph.observed("read") == {"a": "r1"}

    def test_a_later_event_that_is_no_evidence_brings_nothing_back(self):
        graph = fold(complete("r1", 1, inputs=["a"]), retirement(2), fail("r1", 3, inputs=["b"]))

        assert graph.records("edges") == {}

    def test_only_a_job_event_retires(self):
        graph = fold(complete("r1", 1, inputs=["a"], job_facets={"streamlineage_retired": {}}))

        assert graph.observed("read") == {"a": "r1"}
