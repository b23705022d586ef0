"""The audit's CSV file: written for owners to mark, and read back as they saved it."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TextIO

from streamlineage.health.audit.sampling import Claim
from streamlineage.health.spreadsheets import SheetRow, read_rows, write_rows
from streamlineage.reading.problems import quoted

_IDENTITY = Claim._fields[:6]
_COLUMNS = dict.fromkeys(("verdict", *_IDENTITY), ())
_TICK = "x"
_VERDICTS = {
    "": None,
    **dict.fromkeys(("yes", "y", "true", "1", "correct", _TICK, "✓", "✔"), True),
    **dict.fromkeys(("no", "n", "false", "0", "wrong"), False),
}


class Marks(NamedTuple):
    """The verdicts that people wrote into the sheets."""

    verdicts: list[tuple[str, bool | None]]
    ticks: int
    """How many are an x, which some people mean as a cross."""


def write_sheet(file: TextIO, claims: Iterable[Claim]) -> None:
    write_rows(file, ("verdict", *Claim._fields, "comment"), (("", *claim, "") for claim in claims))


def read_marks(paths: Iterable[Path]) -> Marks:
    """Reads the filled-in sheets. An edge that is in several counts once, and its verdicts must agree."""
    rows: dict[object, SheetRow] = {}
    for path in paths:
        for row in read_rows(path, _COLUMNS, [("verdict", *_IDENTITY)]):
            verdict = _verdict(row)
            if not row.cells["method"]:
                if verdict is None:
                    continue
                raise row.error("there is a verdict but no method: restore the row, or delete it")
            identity = tuple(row.cells[name] for name in _IDENTITY)
            earlier = rows.setdefault(identity, row)
            if _verdict(earlier) is None:
                rows[identity] = row
            elif verdict not in (None, _verdict(earlier)):
                raise row.error(f"this edge has the opposite verdict at {earlier.path}:{earlier.line}: keep one")
    verdicts = [(row.cells["method"], _verdict(row)) for row in rows.values()]
    return Marks(verdicts, sum(row.cells["verdict"].casefold() == _TICK for row in rows.values()))


def _verdict(row: SheetRow) -> bool | None:
    text = row.cells["verdict"]
    if text.casefold() not in _VERDICTS:
        raise row.error(f"the verdict {quoted(text)} is not understood: write yes or no, or leave it empty")
    return _VERDICTS[text.casefold()]
