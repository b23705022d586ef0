"""Each type has a name of its own, so that a reader who searches for one finds one thing."""

import ast
import re
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src/streamlineage"
TWINS = SOURCE / "records/structs.py"
"""Generated from records/models.py, under the models' own names."""
RELEASED = {"Node": ["elements/parts.py", "records/models.py"], "Record": ["records/decoded.py", "records/models.py"]}
"""Programs meet these: `Graph.find` gives one Node, and an `Edge` is a Record that holds the other."""


def types_in(source):
    """The classes and type aliases of a module, without the underscore of a private one."""
    module = ast.parse(source)
    names = [node.name for node in ast.walk(module) if isinstance(node, ast.ClassDef)]
    for node in module.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and "TypeVar(" not in ast.unparse(node.value):
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            names += re.findall(r"^_?[A-Z][a-z]\w*$", name)
    return [name.lstrip("_") for name in names]


def test_classes_and_aliases_count_and_constants_do_not():
    source = "class _Place: ...\nRow = tuple[int]\nKey: TypeAlias = str\nMOST = 3\nItem = TypeVar('Item')"
    assert types_in(source) == ["Place", "Row", "Key"]


def test_no_type_name_is_defined_twice():
    homes = defaultdict(list)
    for path in sorted(set(SOURCE.rglob("*.py")) - {TWINS}):
        for name in types_in(path.read_text()):
            homes[name].append(path.relative_to(SOURCE).as_posix())
    assert "Observation" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == RELEASED
