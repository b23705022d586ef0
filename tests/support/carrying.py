"""Backups and rebuilds of a graph in memory. Only Kafka's part is left out."""

from streamlineage.processor.forwarding import addressed
from streamlineage.processor.rebuilding.carrying_over import CarryOver
from streamlineage.processor.rebuilding.renaming import Renaming
from streamlineage.processor.rebuilding.scratch import Scratch, dump_state
from streamlineage.reading.files.backups import BackupRules, backup_lines
from tests.support.installation import payloads
from tests.support.memory import InMemory


def groups_of(graph, all_runs):
    return dump_state(graph.cluster.states, graph.settings.kept_micros, all_runs)


def backup_of(graph, all_runs):
    rules = BackupRules(graph.settings.graph_rules(), graph.settings.names.generation)
    return list(backup_lines(rules, groups_of(graph, all_runs), graph.now))


def without_runs(graph):
    return {topic: records for topic, records in graph.graph().items() if topic != "runs"}


def rebuilt(old, still_in_input, **settings):
    """The new graph, and the account of what was carried."""
    new = InMemory(**settings)
    with Scratch() as scratch:
        carry_over = CarryOver(Renaming(old.settings, new.settings), scratch.table("input"))
        for payload in payloads(still_in_input):
            carry_over.note(payload, new.now)
        new.process(still_in_input)
        for group in groups_of(old, True):
            for item in carry_over.of_group(group):
                record = addressed(item, ("state", 0, 0))
                new.cluster.append((record.topic, 0), record.key, record.packed(), new.now)
    new.process()
    assert new.records("dead-letters") == {}
    return new, carry_over
