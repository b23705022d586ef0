"""`streamlineage run`, on a processing thread that files in its working directory can slow down or stop.

Slow workers stay behind for a long time on a small backlog, which leaves the processor's time to the brokers.
"""

import os
import sys
import time
from pathlib import Path

SLOW = "slow"
"""While this file exists, each step on a job's or a dataset's state takes `_STEP_SECONDS` longer."""
HANG = ".hang"
"""While a file with the state directory's name and this suffix exists, such a step does not end."""
_STEP_SECONDS = 0.008


def main():
    from streamlineage.cli import main as cli
    from streamlineage.rules.entries import Entries

    hang, begin_step = Path(sys.argv[sys.argv.index("--state-dir") + 1]).with_suffix(HANG), Entries.__init__

    def delayed(*arguments, **options):
        if os.path.exists(SLOW):
            time.sleep(_STEP_SECONDS)
        while hang.exists():
            time.sleep(0.1)
        begin_step(*arguments, **options)

    Entries.__init__ = delayed
    cli.main()


if __name__ == "__main__":
    main()
