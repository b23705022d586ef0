"""Why a pushed event or request is not taken, and the status that says so."""

from typing import Literal

RefusalKind = Literal["invalid", "too_large", "unavailable", "unauthorized", "forbidden"]
STATUSES: dict[RefusalKind, int] = {
    "invalid": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "too_large": 413,
    "unavailable": 503,
}


class RefusedError(Exception):
    """A pushed request or event that is not accepted, and why."""

    def __init__(self, outcome: RefusalKind, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.status = status or STATUSES[outcome]

    @property
    def retriable(self) -> bool:
        return self.outcome == "unavailable"
