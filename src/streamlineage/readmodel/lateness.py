"""The queries by which `late` looks at a few datasets, and not at all. Only a Reader may run them."""

from typing import NamedTuple

from streamlineage.readmodel.records import UseFlag

LEAST_OVERDUE = 1.1
"""By its rhythm, no dataset is overdue before this many of its mean pauses. So a query can pass over most."""
_LEAST_ENDED = 1.25
"""The same for a pause that has ended."""

WRITES = (
    "SELECT time, began, run, is_stream, job, namespace, name FROM writes CROSS JOIN nodes ON id = job "
    "WHERE dataset = ?1 AND (time <= ?2 OR is_stream AND began <= ?2) ORDER BY time"
)


class Screen(NamedTuple):
    """What makes a dataset worth a closer look. Times are microseconds."""

    at: int
    since: int
    """A long pause or a failure counts if no write had ended it by then."""
    fewest_writes: int
    shortest_span: int
    """From the first write to the last. With less of this or of the writes, it has no rhythm."""


def screening(hides_jobs: bool) -> str:
    """Takes a Screen, and a JSON array of the jobs whose runs do not count.

    It gives the id, namespace and name of each dataset that is suspect or has no rhythm, whether it is aliased, and
    whether it is suspect. That is one with an `expect_every`, a stream or a failure, or a long pause.
    """
    counts = "job NOT IN hidden" if hides_jobs else "1"

    def not_repaired(dataset: str, failure: str) -> str:
        return (
            f"{failure} <= ?1 AND NOT EXISTS (SELECT 1 FROM writes WHERE dataset = {dataset} "
            f"AND time > {failure} AND time <= ?2 AND {counts})"
        )

    return f"""
    WITH hidden AS (SELECT value FROM json_each(?5)),
    paces AS (
        SELECT dataset, count(*) AS writes, max(time) - min(time) AS span, ?1 - max(time) AS quiet,
            max(is_stream) AS has_stream,
            max(CASE WHEN time > ?2 THEN time - (
                SELECT time FROM writes WHERE dataset = this.dataset AND time < this.time AND {counts}
                ORDER BY time DESC LIMIT 1
            ) END) AS recent_pause
        FROM writes AS this WHERE (time <= ?1 OR is_stream AND began <= ?1) AND {counts} GROUP BY dataset
    ),
    found (dataset, is_suspect) AS (
        SELECT dataset, has_stream OR writes >= ?3 AND span >= ?4 FROM paces
        WHERE has_stream OR writes < ?3 OR span < ?4
            OR max(quiet / {LEAST_OVERDUE}, coalesce(recent_pause, 0) / {_LEAST_ENDED}) > span / (writes - 1)
        UNION ALL
        SELECT dataset, 1 FROM run_datasets AS use INDEXED BY run_datasets_flagged
        WHERE flags != 0 AND flags & {UseFlag.FAILED:d} AND {not_repaired("use.dataset", "use.ended")}
            AND EXISTS (SELECT 1 FROM runs WHERE id = use.run AND {counts})
        UNION ALL
        SELECT target, 1 FROM (
            SELECT job, max(ended) AS ended FROM runs INDEXED BY runs_failed
            WHERE outcome = 'failed' AND ended <= ?1 AND {counts} GROUP BY job
        ) AS failure CROSS JOIN edges ON source = failure.job WHERE {not_repaired("target", "failure.ended")}
        UNION ALL
        SELECT id, 1 FROM descriptions INDEXED BY descriptions_expected
        WHERE instr(value, CAST('"expect_every":"' AS BLOB))
    )
    SELECT id, namespace, name, EXISTS (SELECT 1 FROM aliases WHERE node = id), is_suspect
    FROM (SELECT dataset, max(is_suspect) AS is_suspect FROM found GROUP BY dataset)
    CROSS JOIN nodes ON id = dataset WHERE +type = 'dataset'
    """
