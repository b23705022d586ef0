"""Reads the file whole, or not at all."""

from pathlib import Path

from pydantic import ValidationError

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.findings import Findings
from streamlineage.harvest.manual.document import MOST_CHARACTERS, FileProblem, MalformedError, locate, parse
from streamlineage.harvest.manual.entries import LOGIN, EntryReader
from streamlineage.harvest.manual.shape import File, complaints
from streamlineage.reading.naming.names import Names, NameSettings

_PROBLEMS_SHOWN = 20
_LONGEST_KEY = 120


class InvalidFileError(StreamlineageError):
    """The file has mistakes.

    The message is the first, and `problems` has the first few, each as `file:line: field: what is wrong`.
    """

    def __init__(self, path: Path, problems: list[FileProblem]) -> None:
        first = sorted(problems, key=lambda problem: problem.line)[:_PROBLEMS_SHOWN]
        self.problems = [_worded(path, problem) for problem in first]
        self.count = len(problems)
        super().__init__(self.problems[0])


def read_manual(path: Path, names: NameSettings) -> Findings:
    """Returns the findings of a manual file. Raises InvalidFileError if anything in it is wrong."""
    try:
        document = parse(_text(path))
    except MalformedError as error:
        raise InvalidFileError(path, [error.problem]) from None
    # Not resolved: a mounted file's link points somewhere new at each deployment.
    findings = Findings("manual", str(path.absolute()))
    try:
        file = File.model_validate(document)
    except ValidationError as error:
        found = list(complaints(error))
    else:
        entries = EntryReader(file, Names(names), path.name)
        entries.add_to(findings)
        found = entries.complaints
        if not file.model_fields_set & {"datasets", "jobs"}:
            # It may have been cut short, or caught while it was being saved.
            found.append(((), "has no datasets and no jobs: to withdraw all, write `jobs: {}` and give --allow-empty"))
    if found:
        raise InvalidFileError(path, [locate(document, *each) for each in found])
    return findings


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS + 1)
    except OSError as error:
        raise StreamlineageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise StreamlineageError(f"{path} is not UTF-8 text: save it again as UTF-8") from None
    if len(text) > MOST_CHARACTERS:
        raise StreamlineageError(f"{path} is past the limit of {MOST_CHARACTERS:,} characters: split it")
    return text


def _worded(path: Path, problem: FileProblem) -> str:
    steps = [f"item {step + 1}" if isinstance(step, int) else LOGIN.sub("://***@", step) for step in problem.field]
    field = " > ".join(step[:_LONGEST_KEY] for step in steps)
    return ": ".join(filter(None, [f"{path}:{problem.line}", field, LOGIN.sub("://***@", problem.message)]))
