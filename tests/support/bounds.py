"""Shrinks every bound on accumulated state, so that a handful of events crosses each.

Limits that refuse an event are left alone: which event they refuse does depend on the order.
"""

from contextlib import contextmanager

import pytest

from streamlineage.reading import templates
from streamlineage.reading.naming import names
from streamlineage.reading.parsing import memo
from streamlineage.rules import limits
from streamlineage.rules.datasets import reports
from streamlineage.rules.edges import archive, rows
from streamlineage.rules.events import duplicates
from streamlineage.rules.jobs import updating
from streamlineage.rules.runs import merging
from streamlineage.rules.storage import tables

TIMELINE_EARLIEST, TIMELINE_NEWEST = 1, 2
STATEMENTS, FORMER_NAMES = 2, 1

_SHRUNK = [
    (merging, "_TIMELINE_LENGTH", TIMELINE_EARLIEST + TIMELINE_NEWEST),
    (merging, "_TIMELINE_EARLIEST", TIMELINE_EARLIEST),
    (merging, "_DIGESTS_PER_STAMP", 1),
    (duplicates, "_EVENTS_REMEMBERED", 1),
    (reports, "_READINGS_REMEMBERED", 2),
    (limits, "STATEMENTS_PER_DATASET", STATEMENTS),
    (limits, "FORMER_NAMES", FORMER_NAMES),
    (updating, "_LINEAGE_BYTES", 250),
    (updating, "_RERUNS_HELD", 2),
    (archive, "_LEAST_GROWTH", 2),
    (rows, "_MOST_UNBUNDLED", 1),
    (tables, "PAGE_BYTES", 80),
    (tables, "_INLINE_PAGES", 1),
    (templates, "_MOST_BYTES", 1000),
    (names, "_NAMES_CACHED", 2),
    # What an entry is taken to cost, so that a memo holds about two.
    (memo, "_ENTRY_BYTES", 3_000_000),
]


@contextmanager
def shrunk_bounds():
    """Timelines, checks, symlinks and former names come out shorter: compare only with results made inside it."""
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in _SHRUNK:
            patch.setattr(module, name, value)
        yield
