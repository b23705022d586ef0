"""Reads several files of events as one stream. A backup among them is checked whole before any event is handed out."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

from streamlineage.errors import StreamlineageError
from streamlineage.reading.files.backups import BackupRules, check_backup, is_backup_line
from streamlineage.reading.files.splitting import FileEvent, read_events


class EventFiles:
    """The events of some files, in order. It can be iterated only once."""

    def __init__(self, files: Sequence[str]) -> None:
        for file in files:
            if file != "-" and (Path(file).is_dir() or not Path(file).exists()):
                raise StreamlineageError(
                    f"{file} is a folder: name its files" if Path(file).is_dir() else f"there is no file {file}"
                )
        self.rules: BackupRules | None = None
        """The rules of the backups among the files, if there are any."""
        self._events = [self._open(file) for file in files]

    def __iter__(self) -> Iterator[FileEvent]:
        return chain.from_iterable(self._events)

    def _open(self, file: str) -> Iterable[FileEvent]:
        events = read_events(file)
        if (first := next(events, None)) is None:
            return ()
        whole, can_reopen = chain([first], events), file != "-" and Path(file).is_file()
        if not is_backup_line(first.payload):
            return read_events(file) if can_reopen else whole
        if can_reopen:
            self._check(whole, file)
            return read_events(file)
        return self._spooled(whole, file)

    def _spooled(self, events: Iterator[FileEvent], file: str) -> Iterator[FileEvent]:
        """Checks a backup that comes through a pipe, by way of a temporary file, and returns its events."""
        spool = TemporaryFile()  # noqa: SIM115
        spool.writelines(event.payload.replace(b"\n", b" ") + b"\n" for event in events)

        def again() -> Iterator[FileEvent]:
            spool.seek(0)
            return (FileEvent(file, number, line.strip()) for number, line in enumerate(spool, 1))

        self._check(again(), file)
        return again()

    def _check(self, events: Iterator[FileEvent], file: str) -> None:
        rules = check_backup((event.payload for event in events), file)
        if self.rules not in (None, rules):
            raise StreamlineageError(f"{file} is a backup of a graph with other rules than the backup before it")
        self.rules = rules
