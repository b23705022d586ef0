"""State and backups hold the names of some classes and fields, so renaming one would lose what users have stored."""

import json
from typing import get_args

from msgspec import inspect

from streamlineage.rules.dumping import FoldItem
from streamlineage.rules.jobs.exclusions import Exclusions
from streamlineage.rules.runs.merging import SignalState
from tests.support.installation import DATA


def fields_by_class():
    found, waiting = {}, [inspect.type_info(kind) for kind in (*get_args(FoldItem), Exclusions, SignalState)]
    while waiting:
        kind = waiting.pop()
        if isinstance(kind, inspect.StructType) and kind.cls.__name__ not in found:
            found[kind.cls.__name__] = [field.name for field in kind.fields]
            waiting += [field.type for field in kind.fields]
        waiting += [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
        waiting += [getattr(kind, part) for part in ("item_type", "value_type") if hasattr(kind, part)]
    return found


def test_a_stored_class_keeps_its_name_and_gains_fields_only_at_its_end():
    pinned, current = json.loads((DATA / "stored-names.json").read_text()), fields_by_class()
    assert {name: current.get(name, [])[: len(fields)] for name, fields in pinned.items()} == pinned
