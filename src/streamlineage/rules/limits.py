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
FED_BY_PER_EVENT = 1_000_000
"""Entries in the `fed_by` lists of all the edges that one event changes."""
STATEMENTS_PER_DATASET = 2000
"""Of checks, and as many of symlinks. Past this, the oldest are forgotten."""
FORMER_NAMES = 100
"""Past this, a dataset forgets the oldest."""


class TooLargeError(Exception):
    def __init__(self, what: str, found: int, limit: int) -> None:
        super().__init__(f"{what}: {found:,} is past the limit of {limit:,}")
