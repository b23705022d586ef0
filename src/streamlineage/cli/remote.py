"""Asks a `serve` for a decision, for a command that is given `--server`."""

import gzip
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import click
from click.core import ParameterSource

from streamlineage.access.exposure import is_loopback
from streamlineage.cli.options import option
from streamlineage.cli.output import note
from streamlineage.decisions.results import Answer, BlindSpot
from streamlineage.errors import StreamlineageError

KEY_VARIABLE = "STREAMLINEAGE_API_KEY"
BUSY_SECONDS = 60.0
"""How long to go on asking a server that is catching up or busy."""
_REPLY_SECONDS = 300.0
_CONNECT_SECONDS = 10.0
_PAUSE_SECONDS = 1.0
_ALL_NAMES = 100_000
_LOCAL_FLAGS = {"files": "--from", "stale_after": "--stale-after", "skip_runs": "--skip-runs"}

server_option = option(
    "--server",
    metavar="URL",
    help=f"Ask this `serve` instead of Kafka, with the key in {KEY_VARIABLE} if it needs one.",
)


def ask_server(server: str, route: str, asked: Mapping[str, Any], body: bytes | None = None) -> Answer[Any, Any]:
    """Returns the whole answer, from all its pages. Parameters that are None are not sent."""
    import httpx

    _refuse_local_flags()
    headers = _key_header(server) | ({"Content-Type": "application/json", "Content-Encoding": "gzip"} if body else {})
    url, content = f"{server.rstrip('/')}/api/v1/{route}", body and gzip.compress(body, 1)
    parameters = {name: value for name, value in asked.items() if value is not None} | {"names": _ALL_NAMES}
    rows, patient_until = [], time.monotonic() + BUSY_SECONDS
    try:
        with httpx.Client(headers=headers, timeout=httpx.Timeout(_REPLY_SECONDS, connect=_CONNECT_SECONDS)) as client:
            while True:
                reply = client.request("POST" if body else "GET", url, params=parameters, content=content)
                if reply.status_code == 503 and time.monotonic() < patient_until:
                    time.sleep(_PAUSE_SECONDS)
                    continue
                if reply.status_code != 200:
                    raise _refusal(server, route, reply)
                page = reply.json()
                rows += page["items"]
                if not page["next_cursor"]:
                    return {"subject": page["subject"], "rows": rows, "blind_spots": _plain(page["blind_spots"])}
                parameters["cursor"] = page["next_cursor"]
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise StreamlineageError(f"cannot ask {server}: {error or type(error).__name__}") from None
    except (ValueError, LookupError, TypeError):
        raise StreamlineageError(f"{server} did not answer as `streamlineage serve` does: check --server") from None


def _refuse_local_flags() -> None:
    context = click.get_current_context()
    for name, flag in _LOCAL_FLAGS.items():
        source = context.get_parameter_source(name)
        # The other two may be set for every command, and change little.
        if source is ParameterSource.COMMANDLINE or (name == "files" and context.params[name]):
            raise click.UsageError(f"give --server or {flag}, not both", context)


def _key_header(server: str) -> dict[str, str]:
    """No error repeats the address before it is known to hold no secret."""
    try:
        address = urlsplit(server)
    except ValueError:
        address = urlsplit("")
    if address.scheme not in ("http", "https") or not address.hostname or "@" in address.netloc or address.query:
        raise click.UsageError(
            f"--server takes an address such as https://lineage.example.com, and a key goes in {KEY_VARIABLE}"
        )
    if not (key := os.environ.get(KEY_VARIABLE, "").strip()):
        return {}
    if not (key.isascii() and key.isprintable()):
        raise StreamlineageError(f"{KEY_VARIABLE} holds characters that no key has")
    if address.scheme == "http" and not is_loopback(address.hostname):
        note(f"warning: the key goes to {address.hostname} unencrypted, as --server is not https")
    return {"Authorization": f"Bearer {key}"}


def _refusal(server: str, route: str, reply: Any) -> StreamlineageError:
    try:
        detail = str(reply.json()["detail"])
    except (ValueError, LookupError, TypeError):
        detail = reply.reason_phrase
    if reply.status_code == 401:
        detail += f": put a key that may read in {KEY_VARIABLE}"
    elif reply.is_redirect:
        detail += ": a key is not sent on, so give the final address"
    elif detail in ("Not Found", "Method Not Allowed"):
        detail = f"it has no route {route}: check --server, or upgrade the server"
    return StreamlineageError(f"{server} answered {reply.status_code}: {detail}")


def _plain(spots: Sequence[Mapping[str, Any]]) -> list[BlindSpot]:
    return [{"kind": spot["kind"], "message": spot["message"], "names": spot["names"]} for spot in spots]
