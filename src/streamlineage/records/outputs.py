"""What the rules give to be published."""

from typing import Any

from msgspec import Struct, to_builtins

from streamlineage.records.keys import Change
from streamlineage.records.structs import Record


class Output(Struct, gc=False):
    """A record on its way to an output topic. Without a value it is a tombstone."""

    topic: str
    """The topic's name after the prefix."""
    key: bytes
    value: Record | None
    change: Change | None = None

    def decoded(self) -> dict[str, Any] | None:
        """Returns the value as a reader of the topic would get it."""
        return None if self.value is None else dict(to_builtins(self.value))
