"""`streamlineage run`, on a processing thread that files in its working directory can slow down or stop.

Slow workers stay behind for a long time on a small backlog, which leaves the processor's time to the brokers.
"""

import os
import sys
import time
from pathlib import Path

SLOW = "slow"
"""While this file exists, each step on a job's or a dataset's state takes `_STEP_SECONDS` longer."""
IN_STEP = ".in-step"
"""A file with the state directory's name and this suffix exists during such a step."""
HANG = ".hang"
"""While one with this suffix exists, a step does not end."""
_STEP_SECONDS = 0.008


def main():
    from streamlineage.cli import main as cli
    from streamlineage.rules.storage.entries import Entries

    directory, begin_step = Path(sys.argv[sys.argv.index("--state-dir") + 1]), Entries.__init__
    in_step, hang = directory.with_suffix(IN_STEP), directory.with_suffix(HANG)
    in_step.unlink(missing_ok=True)

    def delayed(*arguments, **options):
        if os.path.exists(SLOW):
            in_step.touch()
            time.sleep(_STEP_SECONDS)
            in_step.unlink()
        while hang.exists():
            time.sleep(0.1)
        begin_step(*arguments, **options)

    Entries.__init__ = delayed
    cli.main()


if __name__ == "__main__":
    main()
