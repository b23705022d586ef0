"""A job's own record: what kind of job it is, who owns it, and whether it is retired."""

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from streamlineage.records.keys import FORMAT_VERSION, Output, encode_key
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules.entries import encode
from streamlineage.rules.observation import Name, Observation, voice_of
from streamlineage.rules.statements import WRITER, Heard, hear, highest, merged_tags, stamps_matter, standing

_NO_TYPE = {"type": None, "processing_type": None, "integration": None}


class Profile(Struct, array_like=True, gc=False):
    heard: Heard = {}
    active: int = NEVER
    """The time of the newest evidence or declaration."""
    published: int = 0
    """The digest of the record."""

    def update(self, job: Name, events: list[Observation], evidence_time: int, retired: int) -> Output | None:
        """Returns the record, if it has changed."""
        differs = not self.published or retired != NEVER
        self.active = max(self.active, evidence_time)
        for event in events:
            differs |= hear(self.heard, voice_of(event, WRITER), event.time << 3 | event.rank, event.said_of_job)
            if event.declares and (event.inputs or event.outputs):
                self.active = max(self.active, event.time)
        if not differs and not stamps_matter(self.heard):
            return None
        found = standing(self.heard)
        record = {
            "format_version": FORMAT_VERSION,
            "namespace": job[0],
            "name": job[1],
            **highest(found, "type", _NO_TYPE),
            "pipeline": highest(found, "pipeline"),
            "description": highest(found, "description"),
            "owners": highest(found, "owners", []),
            "tags": [{"key": tag["key"], "value": tag["value"]} for tag in merged_tags(found)],
            "code_location": highest(found, "code_location"),
            "retired": retired != NEVER and self.active <= retired,
            "retired_at": None if retired == NEVER else format_time(retired),
        }
        before, self.published = self.published, xxh3_64_intdigest(encode(record))
        if self.published == before:
            return None
        return Output("jobs", encode_key(*job), record, "updated" if before else "added")
