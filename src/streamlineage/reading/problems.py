"""Why an input record cannot be used."""

from typing import Literal

from pydantic import ValidationError

Reason = Literal["not-json", "invalid-event", "future-event", "too-large", "internal-error"]


class UnreadableError(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def invalid(message: str) -> UnreadableError:
    return UnreadableError("invalid-event", message)


def quoted(value: object) -> str:
    """A sender's value, short enough for a sentence."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def first_problem(error: ValidationError) -> str:
    """The field and what is wrong with it. The value is left out: it may be a secret."""
    problem = error.errors(include_input=False, include_url=False)[0]
    field = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
