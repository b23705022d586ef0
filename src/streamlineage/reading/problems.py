"""Why an input record cannot be used."""

from typing import Literal

from pydantic import ValidationError

from streamlineage.reading.secrets import masked

_QUOTED_CHARACTERS = 60

Reason = Literal["not-json", "invalid-event", "future-event", "too-large", "internal-error"]


class UnreadableError(Exception):
    """An input record cannot be used, and becomes a dead letter with this reason."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class CorrectionError(Exception):
    """The event takes lineage back or is a backup's, and its sender may only report lineage."""


def invalid(message: str) -> UnreadableError:
    return UnreadableError("invalid-event", message)


def quoted(text: str) -> str:
    """Quotes the start of a sender's text for an error. It is masked here, while a cut secret still ends the text."""
    return repr(masked(text, _QUOTED_CHARACTERS) + ("..." if len(text) > _QUOTED_CHARACTERS else ""))


def first_problem(error: ValidationError) -> str:
    """Describes the first field that failed validation. The value is left out: it may be a secret."""
    problem = error.errors(include_input=False, include_url=False)[0]
    field = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
