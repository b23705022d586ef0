"""Logs a role's denial that fits nothing or leaves a name visible. No user would ever report that."""

import logging
import time

from streamlineage.access.review import name_groups, warnings_for
from streamlineage.server.following.live_model import LiveModel
from streamlineage.settings import Settings

_MOST_LOGGED = 20
_EVERY_SECONDS = 3600

log = logging.getLogger(__name__)


class RoleWatch:
    def __init__(self, model: LiveModel, settings: Settings) -> None:
        self._model = model
        self._told: dict[str, set[str]] = {}
        self.watch(settings)

    def watch(self, settings: Settings) -> None:
        """Takes up the roles of these settings, which are then due for a check."""
        self._roles = {name: role for name, role in settings.roles.items() if role.hide or role.hide_details}
        self._due_at = 0.0

    def is_due(self) -> bool:
        return bool(self._roles) and time.monotonic() >= self._due_at and self._model.ready()

    def check(self) -> None:
        self._due_at = time.monotonic() + _EVERY_SECONDS
        with self._model.graph(snapshot=False) as graph:
            groups = name_groups(graph.reader.records)
        if not groups:
            return
        for name, role in self._roles.items():
            warnings = warnings_for(role, self._model.names, groups)
            for warning in [each for each in warnings if each not in self._told.get(name, ())][:_MOST_LOGGED]:
                log.warning("in the role %s, %r: see `streamlineage keys check %s`", name, warning, name)
            self._told[name] = set(warnings)
