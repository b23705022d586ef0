"""CSV as people save it, and CSV that a spreadsheet opens without running any of it.

The header is the line near the top that, under some separator, holds the most of the caller's columns. That one test
finds the separator and passes over titles, notes and Excel's `sep=` line, with no guessing from the data.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from streamlineage.errors import StreamlineageError
from streamlineage.reading.problems import quoted

Columns = Mapping[str, Sequence[str]]
"""Each column's name, and the other titles that it goes by, the best first."""

_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_LONGEST_CELL = 1 << 24  # A query history holds whole SQL scripts.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r\n]")


class SheetRow(NamedTuple):
    path: Path
    line: int
    cells: dict[str, str]
    """By the caller's names, without outer white space. A column that the file lacks is empty."""

    def error(self, problem: str) -> StreamlineageError:
        return StreamlineageError(f"{self.path}:{self.line}: {problem}")


def read_rows(path: Path, columns: Columns, needed: Sequence[Sequence[str]]) -> Iterator[SheetRow]:
    """The rows that are not empty. The file must have every column of one of the lists in `needed`."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with opened(path) as file:
        top = list(islice(file, _LINES_BEFORE_HEADER))
        header_line, separator, titles = _find_header(path, top, columns, needed)
        places = locate(titles, columns)
        reader = csv.reader(chain(top[header_line:], file), delimiter=separator, skipinitialspace=True, strict=True)
        line = header_line + 1
        try:
            for cells in reader:
                row = SheetRow(path, line, dict.fromkeys(columns, ""))
                line = header_line + reader.line_num + 1
                if cells == titles or not "".join(cells).strip():
                    continue
                if "".join(cells[len(titles) :]).strip():
                    raise row.error(f"there are more cells than titles: put quotes around a cell with {separator!r}")
                row.cells.update({name: _as_text(cells[at]) for name, at in places.items() if at < len(cells)})
                yield row
        except csv.Error as error:
            raise StreamlineageError(f"{path}:{line}: a quote is out of place or never closed: {error}") from None


def write_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes CSV. Open the file with `newline=""`, and as `utf-8-sig` so that Excel knows the encoding.

    Text that would be run as a formula gets a leading apostrophe, which `read_rows` takes off again.
    """
    # Quotes keep a cell whole where the spreadsheet also splits at semicolons or tabs.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    for row in rows:
        writer.writerow([f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row])


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except OSError as error:
        raise StreamlineageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise StreamlineageError(f'{path} is not text in UTF-8: save it as "CSV UTF-8"') from None


def locate(titles: Iterable[str], columns: Columns) -> dict[str, int]:
    """The place of each column that is there. `Run ID`, `run_id` and `runId` are one title."""
    spellings = [_plain(title) for title in titles]
    places = {}
    for name, others in columns.items():
        if found := next((title for title in map(_plain, (name, *others)) if title in spellings), None):
            places[name] = spellings.index(found)
    return places


def describe(needed: Sequence[Sequence[str]]) -> str:
    return ", or ".join(" and ".join(filter(None, [", ".join(names[:-1]), names[-1]])) for names in needed)


def _find_header(
    path: Path, lines: Sequence[str], columns: Columns, needed: Sequence[Sequence[str]]
) -> tuple[int, str, list[str]]:
    best, most = None, 0
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            titles = next(csv.reader([line[:_LONGEST_CELL]], delimiter=separator, skipinitialspace=True))
            found = locate(titles, columns)
            if len(found) > most and any(found.keys() >= set(names) for names in needed):
                best, most = (number, separator, titles), len(found)
    if best is None:
        text = "".join(lines).strip()
        seen = f"it begins with {quoted(text.splitlines()[0])}" if text else "it is empty"
        raise StreamlineageError(f"{path} has no header line with {describe(needed)}: {seen}")
    return best


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title).casefold()


def _as_text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
