"""How large things may grow. Each limit is far above what real engines send."""

EVENT_BYTES = 32 * 1024 * 1024
NAME_CHARACTERS = 4096
DESCRIPTION_CHARACTERS = 10_000
"""Past this, a description is cut."""
DATASETS_PER_RUN = 20_000
"""On one side, in one event or over all of a run's events."""
EDGES_PER_JOB = 100_000
"""On one side."""
COLUMNS_PER_OUTPUT = 20_000
PARENTS_PER_RUN = 100
TAGS_PER_RUN = 1000
WAITING_PER_RUN = 1000
"""Events that do not show which job their run is."""
RETRACTIONS = 2000
"""Of one job: voided runs, forgotten datasets and denials, with those that were undone."""
PAIRS_OF_CHILDREN = 5_000
STEPS_COMPARED = 100_000
"""Runs of one parent that a new run's verdicts depend on."""
FED_BY_PER_EVENT = 1_000_000
"""Entries in the `fed_by` lists of all the edges that one event changes."""
SMALL_EVENT_BYTES = 64 * 1024
"""Of the next six limits, so small an event can reach only that on names. It is spared the other counts."""
VALUES_PER_FACET = 500_000
"""JSON values that are parsed at once: a facet, one column's lineage, or a short event."""
VALUES_PER_EVENT = 2_000_000
OBJECTS_PER_EVENT = 400_000
"""In the facets that are read. Each column, input field, transformation, tag, owner, symlink and check is one."""
SYMLINKS_PER_EVENT = 50_000
"""Each causes a report to the name that it gives."""
TEXT_PER_EVENT = 4_000_000
"""Characters that are searched for secrets."""
NAME_CHARACTERS_PER_EVENT = 32_000_000
"""In the paths of columns, and in the normalised names of datasets wherever the event gives them."""
DATASET_NAME_WEIGHT = 3
"""How often an input's or output's name counts toward that: it is copied into many keys, records and entries."""
REPEATED_COLUMNS = 1000
"""Columns of a schema whose name an earlier one has. One description is copied to each."""
ITEMS_PER_STEP = 1_000_000
BYTES_PER_STEP = 128 * 1024 * 1024
"""Of the lineage that one event changes: stored facts, edges, columns, and their inputs and transformations."""
BYTES_PER_SIDE = 256 * 1024 * 1024
"""Of a job's current edges and column records on one side, all of which one event can remove."""
RECORD_BYTES = 400
"""What each edge or column counts toward that, besides its key and its lineage."""
STATEMENTS_PER_DATASET = 2000
"""Of checks, and as many of symlinks. Past this, the oldest are forgotten."""
FORMER_NAMES = 100
"""Past this, a dataset forgets the oldest."""


class TooLargeError(Exception):
    def __init__(self, what: str, found: int, limit: int) -> None:
        super().__init__(f"{what}: {found:,} is past the limit of {limit:,}")
