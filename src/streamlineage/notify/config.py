"""The rules and webhooks of the settings file. No error here repeats a URL or a secret."""

import base64
import binascii
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from streamlineage.durations import Duration
from streamlineage.errors import StreamlineageError
from streamlineage.reading.naming.spelling import fitting
from streamlineage.records.decoded import Name

NotificationKind = Literal[
    "edge.added",
    "edge.removed",
    "schema.changed",
    "dataset.dropped",
    "run.failed",
    "graph.rebuilt",
    "late.raised",
    "late.cleared",
]
LATE_KINDS = "late.raised", "late.cleared"
Format = Literal["json", "signed", "slack"]

_SHORTEST_KEY_BYTES = 24


def _one_or_more(given: object) -> object:
    if given == []:
        raise ValueError("give at least one")
    return [given] if isinstance(given, str) else given


def _with_late_spelled_out(given: object) -> object:
    kinds = _one_or_more(given)
    if not isinstance(kinds, list | tuple):
        return kinds
    return [each for kind in kinds for each in (LATE_KINDS if kind == "late" else [kind])]


def _fits_a_variable(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9_]{1,64}", name):
        raise ValueError("name a webhook with lower-case letters, digits and underscores")
    return name


_Item = TypeVar("_Item")
Several = Annotated[tuple[_Item, ...], BeforeValidator(_one_or_more)]
WebhookName = Annotated[str, AfterValidator(_fits_a_variable)]


class _NotifySection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Webhook(_NotifySection):
    url: SecretStr | None = None
    """An https or http URL. The variable `STREAMLINEAGE_WEBHOOK_<NAME>_URL` wins."""
    format: Format = "json"
    """What is posted."""
    secret: SecretStr | None = None
    """For `signed`: 24 or more bytes in base64. The variable `STREAMLINEAGE_WEBHOOK_<NAME>_SECRET` wins."""
    timeout: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(seconds=10)
    """The limit on one whole attempt."""


class Rule(_NotifySection):
    on: Annotated[tuple[NotificationKind, ...], BeforeValidator(_with_late_spelled_out)]
    """A type of notification, or a list. `late` stands for `late.raised` and `late.cleared`."""
    to: Several[str]
    """A webhook's name, or a list. Each gets a notification once, however many rules fit."""
    names: Several[str] = ("*",)
    """Shell-style patterns, tried on the name and on `namespace/name`. An edge fits by either end, and a root
    cause by its job or any of its datasets.
    """


def addressees(rules: Iterable[Rule], kind: NotificationKind, names: Iterable[Name]) -> list[str]:
    """Returns the webhooks to tell, each once however many rules fit."""
    chosen = (rule for rule in rules if kind in rule.on and any(map(fitting(tuple(rule.names)), names)))
    return sorted({webhook for rule in chosen for webhook in rule.to})


@dataclass(frozen=True)
class Receiver:
    """A webhook with its secrets filled in."""

    name: str
    url: str = field(repr=False)
    format: Format = "json"
    key: bytes = field(default=b"", repr=False)
    timeout_seconds: float = 10.0


def receiver_of(name: str, webhook: Webhook, variables: Mapping[str, str]) -> Receiver:
    """Returns a webhook with its URL and secret checked. An environment variable wins over the file."""
    start = f"STREAMLINEAGE_WEBHOOK_{name.upper()}_"
    url, secret = (
        (variables.get(start + suffix) or (given.get_secret_value() if given else "")).strip()
        for suffix, given in (("URL", webhook.url), ("SECRET", webhook.secret))
    )
    if not url:
        raise StreamlineageError(f"the webhook {name} has no URL: give it a url, or set {start}URL")
    if not _is_web_address(url):
        raise StreamlineageError(f"the URL of the webhook {name} is not of the form https://HOST[:PORT]/PATH")
    if webhook.format == "signed" and not secret:
        raise StreamlineageError(f"the webhook {name} is signed and has no secret: give it one, or set {start}SECRET")
    if webhook.format != "signed" and secret:
        raise StreamlineageError(f'the webhook {name} has a secret that it would not use: give it format = "signed"')
    key = _signing_key(name, secret) if secret else b""
    return Receiver(name, url, webhook.format, key, webhook.timeout.total_seconds())


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        addressed = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return addressed and url.isprintable() and " " not in url


def _signing_key(name: str, secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_").encode(), validate=True)
    except binascii.Error:
        key = b""
    if len(key) < _SHORTEST_KEY_BYTES:
        raise StreamlineageError(
            f"the secret of the webhook {name} is not {_SHORTEST_KEY_BYTES} or more bytes in base64: "
            'make one with `echo "whsec_$(openssl rand -base64 32)"`'
        )
    return key
