"""Logs a role's denial that fits nothing or leaves a name visible. No user would ever report that."""

import logging

from streamlineage.access.review import name_groups, warnings_for
from streamlineage.server.following.live_model import LiveModel
from streamlineage.settings import Settings

_MOST_LOGGED = 20

log = logging.getLogger(__name__)


class RoleWatch:
    def __init__(self, model: LiveModel, settings: Settings) -> None:
        self._model = model
        self._roles = {name: role for name, role in settings.roles.items() if role.hide or role.hide_details}
        self._told: dict[str, set[str]] = {}
        self.has_work = bool(self._roles)

    def check(self) -> None:
        with self._model.graph(snapshot=False) as graph:
            groups = name_groups(graph.reader.records)
        if not groups:
            return
        for name, role in self._roles.items():
            warnings = warnings_for(role, self._model.names, groups)
            for warning in [each for each in warnings if each not in self._told.get(name, ())][:_MOST_LOGGED]:
                log.warning("in the role %s, %r: see `streamlineage keys check %s`", name, warning, name)
            self._told[name] = set(warnings)
