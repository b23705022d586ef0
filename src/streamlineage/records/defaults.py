"""Gives a decoded record the fields that its writer did not know yet, so that no reader has to guard them.

`make schemas` writes defaults.json from the models, which would take a command too long to import.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import orjson

DEFAULTS_FILE = Path(__file__).with_name("defaults.json")
"""By topic, the default of each field that the first schemas lack. A path has dots, and passes through lists."""


def fill_defaults(topic: str, record: dict[str, Any]) -> None:
    for path, default in _defaults().get(topic, ()):
        _fill(record, path, default)


@cache
def _defaults() -> dict[str, list[tuple[list[str], bytes]]]:
    """Returns each topic's added fields with their defaults.

    Those stay encoded, so that no two records share a list.
    """
    return {
        topic: [(path.split("."), orjson.dumps(default)) for path, default in fields.items()]
        for topic, fields in orjson.loads(DEFAULTS_FILE.read_bytes()).items()
    }


def _fill(part: Any, path: Sequence[str], default: bytes) -> None:
    if isinstance(part, list):
        for item in part:
            _fill(item, path, default)
    elif isinstance(part, dict):
        if len(path) > 1:
            _fill(part.get(path[0]), path[1:], default)
        elif path[0] not in part:
            part[path[0]] = orjson.loads(default)
