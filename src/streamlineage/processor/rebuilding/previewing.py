"""`rebuild --plan`: computes the new graph as a rebuild would, and writes nothing to Kafka."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.meta import LAYOUT, read_meta
from streamlineage.processor.rebuilding.differences import Differences
from streamlineage.processor.rebuilding.incremental import ShowStep
from streamlineage.processor.rebuilding.recomputing import Recomputation
from streamlineage.processor.rebuilding.scratch import LocalProcessor, Scratch
from streamlineage.processor.stages import Stages
from streamlineage.settings import Settings


@contextmanager
def previewed(settings: Settings, accept_loss: bool, progress: ShowStep) -> Iterator[Recomputation]:
    """Yields the finished recomputation of the live graph under these settings."""
    if not (recorded := read_meta(settings.cluster).get(LAYOUT)):
        raise StreamlineageError(
            f"there is no graph under the prefix {settings.prefix} at {settings.brokers}: check --prefix"
        )
    with Scratch() as scratch:

        def processor(records: Differences) -> LocalProcessor:
            retention_ms = settings.run_retention // timedelta(milliseconds=1)
            return LocalProcessor(scratch, "new", Stages(settings), None, retention_ms, records.take_new)

        work = Recomputation(settings, recorded, scratch, progress)
        work.compute(processor, accept_loss)
        yield work
