"""How large things may grow. Each limit is far above what real engines send."""

EVENT_BYTES = 32 * 1024 * 1024
NAME_CHARACTERS = 4096
DESCRIPTION_CHARACTERS = 10_000
"""A longer description is cut."""
DATASETS_PER_RUN = 20_000
"""The datasets on one side, in one event or over all of a run's events."""
EDGES_PER_JOB = 100_000
"""The edges on one side of a job."""
COLUMNS_PER_OUTPUT = 20_000
PARENTS_PER_RUN = 100
TAGS_PER_RUN = 1000
GAPS_PER_EVENT = 20
WAITING_PER_RUN = 1000
"""The events of one run that do not show which job it belongs to."""
RETRACTIONS = 2000
"""The voided runs, forgotten datasets and denials of one job, with those that were undone."""
PAIRS_OF_CHILDREN = 5_000
STEPS_COMPARED = 100_000
"""The runs of one parent that are compared when one of them ends."""
FED_BY_PER_EVENT = 1_000_000
"""Entries in the `fed_by` lists of all the edges that one event changes."""
SMALL_EVENT_BYTES = 64 * 1024
"""An event this small can reach only the limit on names among the next six, so the others are not counted for it."""
VALUES_PER_FACET = 500_000
"""JSON values that are parsed at once: a facet, one column's lineage, or a short event."""
VALUES_PER_EVENT = 2_000_000
OBJECTS_PER_EVENT = 400_000
"""JSON objects in the facets that are read. Each column, input field, transformation, tag, owner and check is one."""
SYMLINKS_PER_EVENT = 50_000
"""The symlinks in one event. Each causes a report to the name that it gives."""
TEXT_PER_EVENT = 4_000_000
"""Characters that are searched for secrets."""
NAME_CHARACTERS_PER_EVENT = 32_000_000
"""Characters in the paths of columns, and in the normalised names of datasets wherever the event gives them."""
DATASET_NAME_WEIGHT = 3
"""How often an input's or output's name counts toward that: it is copied into many keys, records and entries."""
REPEATED_COLUMNS = 1000
"""Columns of a schema whose name an earlier one has. One description is copied to each."""
ITEMS_PER_STEP = 1_000_000
BYTES_PER_STEP = 128 * 1024 * 1024
"""The lineage that one event may change: stored rows, edges, columns, and their inputs and transformations."""
BYTES_PER_SIDE = 256 * 1024 * 1024
"""The size of a job's current edges and column records on one side, all of which one event can remove."""
RECORD_BYTES = 400
"""What each edge or column counts toward that, besides its key and its lineage."""
STATEMENTS_PER_DATASET = 2000
"""The checks that a dataset keeps, and as many symlinks. Past this, the oldest are forgotten."""
FORMER_NAMES = 100
"""The former names that a dataset keeps. Past this, the oldest are forgotten."""


class TooLargeError(Exception):
    """Something is past one of these limits. The event becomes a dead letter with the reason `too-large`."""

    def __init__(self, what: str, found: int, limit: int) -> None:
        super().__init__(f"{what}: {found:,} is past the limit of {limit:,}")
