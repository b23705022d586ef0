"""The server's own folder in the state directory. A worker may use the rest."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from streamlineage.errors import StreamlineageError


@contextmanager
def claimed_folder(state_dir: Path) -> Iterator[Path]:
    folder = state_dir.absolute() / "serve"
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((folder / "lock").open("ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamlineageError(f"another serve uses {folder}: give each its own --state-dir") from None
        except OSError as error:
            raise StreamlineageError(f"cannot use {folder} for state: {error.strerror}; check --state-dir") from None
        yield folder
