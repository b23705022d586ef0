"""Finds and reads the files to harvest."""

import gzip
import io
import os
import re
import sys
import zlib
from pathlib import Path

from streamlineage.errors import StreamlineageError

MAX_SCRIPT_BYTES = 16 << 20
MAX_LOG_BYTES = 256 << 20
_FORMS = {".csv": "csv", ".tsv": "csv", ".json": "json", ".jsonl": "json", ".ndjson": "json", ".log": "postgres-log"}
_SCRIPTS = (".sql", ".ddl", ".hql")
_ORIGIN = re.compile(r'^\[remote "origin"\][^\[]*?^\s*url\s*=\s*(.+)', re.MULTILINE)


def _suffix(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def form_of(path: str) -> str:
    return _FORMS.get(_suffix(path), "sql")


def files_in(path: str, form: str | None) -> list[str]:
    if not os.path.isdir(path):
        return [path]

    def fail(error: OSError) -> None:
        # Passed over, the folder's files would count as gone.
        raise StreamlineageError(f"cannot read the folder {error.filename}: {error.strerror}")

    suffixes = [suffix for suffix, each in _FORMS.items() if each == form] or _SCRIPTS
    found = []
    for folder, folders, names in os.walk(path, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [os.path.join(folder, name) for name in names if _suffix(name) in suffixes and name[0] != "."]
    return sorted(found)


def read_text(path: str, form: str) -> str:
    limit = MAX_SCRIPT_BYTES if form in ("sql", "sql-log") else MAX_LOG_BYTES
    try:
        if path == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with gzip.open(path) if path.lower().endswith(".gz") else open(path, "rb") as stream:
                data = stream.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise StreamlineageError(f"cannot read {path}: {getattr(error, 'strerror', None) or 'broken gzip'}") from None
    if len(data) > limit:
        raise StreamlineageError(f"{path} is larger than {limit >> 20} MiB: split it, or leave out its rows of data")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise StreamlineageError(f"{path} is not text in UTF-8: save it as UTF-8")
    return text


def project_path(path: str) -> str:
    """Returns a path that is the same in every checkout: from the root of its Git repository, or else from the current
    folder.
    """
    whole = Path(os.path.abspath(path))
    root = _git_root(whole) or Path.cwd()
    return (whole.relative_to(root) if whole.is_relative_to(root) else whole).as_posix()


def lasting_path(path: str) -> str:
    """Returns a source's name that is the same in every clone, such as `acme/warehouse:etl`.

    Without the repository, two `etl` folders would be one source.
    """
    whole = Path(os.path.abspath(path))
    root = _git_root(whole)
    if root and (repository := _repository(root)):
        return f"{repository}:{whole.relative_to(root).as_posix()}"
    return str(whole)


def _git_root(path: Path) -> Path | None:
    return next((each for each in (path, *path.parents) if os.path.exists(each / ".git")), None)


def _repository(root: Path) -> str | None:
    """Returns the path in the origin's URL, which is the same over SSH and HTTPS, and holds no token."""
    try:
        origin = _ORIGIN.search((root / ".git/config").read_text(errors="replace"))
    except OSError:
        return None
    if not origin:
        return None
    address = origin[1].rpartition("@")[2].partition("?")[0].strip()
    return re.sub(r"^(\w+://)?[^/:]*(:\d+/|[:/])", "", address).strip("/").removesuffix(".git")
