"""Applies a change of the keys, the roles or the sign-in settings to a server that is running."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from streamlineage.errors import StreamlineageError
from streamlineage.server.metrics import Metrics, Sample
from streamlineage.settings import Settings

log = logging.getLogger(__name__)


class SettingsFile(NamedTuple):
    path: Path
    read: Callable[[], Settings]
    """Returns the settings as a start would find them now, or raises StreamlineageError."""


class Reloading(Metrics):
    """Goes by the file's content, since a time stamp misses the swap of a link by which Kubernetes updates a Secret."""

    declared: ClassVar = {
        "settings_file_broken": ("1 while the settings file cannot be used, so that earlier keys and roles apply.",),
    }

    def __init__(self, file: SettingsFile, settings: Settings, apply: Callable[[Settings], None]) -> None:
        self._file, self._apply = file, apply
        self._applied = _access_in(settings)
        # The file may have changed since the settings were read, so the first look reads it in any case.
        self._seen = self._content()
        self._judged: bytes | None = None
        self._is_broken = False

    def samples(self) -> Iterator[Sample]:
        yield "settings_file_broken", (), self._is_broken

    def look(self) -> None:
        """For a timer. A change counts once two looks in a row agree, so that half a file is not taken for whole."""
        before, self._seen = self._seen, self._content()
        if self._seen != before or self._seen == self._judged:
            return
        self._judged = self._seen
        try:
            settings = self._file.read()
            if self._is_broken or _access_in(settings) != self._applied:
                self._apply(settings)
                log.info("reloaded %s: %d key(s), %d role(s)", self._file.path, len(settings.keys), len(settings.roles))
            self._applied, self._is_broken = _access_in(settings), False
        except StreamlineageError as error:
            self._is_broken = True
            log.error("%s; until that is mended, the keys, roles and sign-in settings stay as they were", error)

    def _content(self) -> bytes | None:
        try:
            return self._file.path.read_bytes()
        except OSError:
            return None


def _access_in(settings: Settings) -> object:
    return settings.keys, settings.roles, settings.oidc
