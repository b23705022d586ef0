"""A job's own record: what kind of job it is, who owns it, and whether it is retired."""

from msgspec import Struct

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules.governance import governance, owners
from streamlineage.rules.observation import Observation, voice_of
from streamlineage.rules.publishing import republished
from streamlineage.rules.stamps import stamp_of
from streamlineage.rules.statements import NOTHING_ELSE, WRITER, Heard, Standing, hear, shrunk

_NO_TYPE = {"type": None, "processing_type": None, "integration": None}


class Profile(Struct, array_like=True, gc=False):
    heard: Heard = {}
    active: int = NEVER
    """The time of the newest evidence or declaration."""
    published: int = 0
    """The digest of the record, or 0 while there is none."""
    is_unsettled: bool = False
    forgotten: int = NEVER
    """The retirement that outlasted `run_retention`. What runs say up to then is ignored."""

    def update(self, job: Name, events: list[Observation], evidence_time: int, retired: int) -> Output | None:
        """Returns the record, if it has changed."""
        differs = not self.published or self.is_unsettled or retired != NEVER
        self.active = max(self.active, evidence_time)
        for event in events:
            voice, said = WRITER, event.said_of_job
            if event.declares:
                voice = voice_of(event, WRITER)
                if event.declares.complete and voice != WRITER:
                    said = said | NOTHING_ELSE
                if event.inputs or event.outputs:
                    self.active = max(self.active, event.time)
            if event.time > self.forgotten or voice != WRITER:
                differs |= hear(self.heard, voice, stamp_of(event.time, event.rank), said)
        return self._publish(job, retired) if differs else None

    def is_retired(self, retired: int) -> bool:
        return retired != NEVER and self.active <= retired

    def forget(self, job: Name, retired: int) -> Output | None:
        if (kept := shrunk(self.heard)) is None:
            return None
        self.heard, self.forgotten = kept, retired
        return self._publish(job, retired)

    def _publish(self, job: Name, retired: int) -> Output | None:
        found = Standing(self.heard)
        self.is_unsettled = found.is_unsettled
        is_needed = found or retired != self.forgotten or not self.is_retired(retired)
        record = self._record(job, found, retired) if is_needed else None
        self.published, output = republished("jobs", job, self.published, record)
        return output

    def _record(self, job: Name, found: Standing, retired: int) -> structs.Job:
        tags, kind = found.tags(), found.highest("type", _NO_TYPE)
        pipeline, code = found.highest("pipeline"), found.highest("code_location")
        return structs.Job(
            namespace=job[0],
            name=job[1],
            type=kind["type"],
            processing_type=kind["processing_type"],
            integration=kind["integration"],
            pipeline=pipeline and structs.Named(namespace=pipeline["namespace"], name=pipeline["name"]),
            description=found.highest("description"),
            owners=owners(found),
            tags=[structs.Tag(key=tag["key"], value=tag["value"]) for tag in tags],
            **governance(found, tags),
            code_location=code and structs.CodeLocation(url=code["url"], path=code["path"], version=code["version"]),
            retired=self.is_retired(retired),
            retired_at=None if retired == NEVER else format_time(retired),
        )
