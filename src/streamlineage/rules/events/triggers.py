"""The trigger: what set a fold going. It becomes the cause of any change that follows, in the job or its datasets."""

from msgspec import Struct

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.times import format_time


class Trigger(Struct, array_like=True, gc=False):
    """A record's `Cause` without its times. It travels with every report, so it is kept small."""

    kind: str
    job: Name | None = None
    run_id: str | None = None
    code_version: str | None = None
    method: str | None = None

    def cause(self, event_time: int, now: int, rebuild: int | None = None) -> structs.Cause:
        return structs.Cause(
            kind=self.kind,
            event_time=format_time(event_time),
            observed_time=format_time(now),
            job=structs.Named(namespace=self.job[0], name=self.job[1]) if self.job else None,
            run_id=self.run_id,
            method=self.method,
            code_version=self.code_version,
            rebuild=rebuild,
        )


UNKNOWN = Trigger("unknown")
"""For a record that an older release left in an internal topic."""
