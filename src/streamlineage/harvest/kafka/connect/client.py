"""Asks Kafka Connect's REST API for its connectors. No error quotes an answer, since answers hold passwords."""

import ssl
import time
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from streamlineage.errors import StreamlineageError
from streamlineage.reading.engines.connectors import Configuration, class_of, is_sink, listed

_TIMEOUT = httpx.Timeout(100, connect=10)
"""A worker gives up on a request after 90 s, and says so."""
_PAUSES_SECONDS = (0.5, 1.0, 2.0, 4.0)
_LONGEST_PAUSE_SECONDS = 30
_PASSING = {408, 409, 429, 500, 502, 503, 504}
"""Connect answers 409 during a rebalance."""
_NO_TRACKING = {403, 404, 405, 501}
"""With topic.tracking.enable=false the route answers 403, and before Kafka 2.5 it does not exist."""
_PARTS = {"JdbcSource": "tables", "MirrorSource": "task.assigned.partitions"}
"""The connectors whose tasks' configurations list what they read, with the setting that does."""

_Shape = TypeVar("_Shape")


@dataclass
class ListedConnector:
    name: str
    is_sink: bool
    config: Configuration = field(repr=False)
    topics: set[str] = field(default_factory=set)
    """Those that Connect has seen it use. It may lack any, and have some that are no longer used."""
    parts: set[str] = field(default_factory=set)
    """The tables or partitions that its tasks were given. It is empty while there are no tasks."""

    @property
    def kind(self) -> str:
        """Its class, in the shortest form that Connect takes for it, such as `FileStreamSink`."""
        return class_of(self.config, "connector.class").removesuffix("Connector")

    @property
    def group(self) -> str:
        """A sink's consumer group."""
        return self.config.get("consumer.override.group.id") or f"connect-{self.name}"


class _Root(msgspec.Struct):
    kafka_cluster_id: str | None = None


class _Info(msgspec.Struct):
    config: dict[str, str | int | float | bool | None]
    type: str | None = None


class _Expanded(msgspec.Struct):
    info: _Info | None = None


class _Topics(msgspec.Struct):
    topics: list[str] = []


class ConnectClient:
    """One Connect cluster. `address` is its URL without a login."""

    def __init__(
        self,
        url: str,
        user: str | None = None,
        password: str | None = None,
        authority: str | None = None,
        certificate: str | None = None,
    ) -> None:
        """`authority` is a file of the certificates to trust, and `certificate` one with our own and its key."""
        try:
            self._tls = ssl.create_default_context(cafile=authority)
            if certificate:
                # Without a password, OpenSSL would ask for that of an encrypted key on the terminal.
                self._tls.load_cert_chain(certificate, password="")
        except OSError as error:
            raise StreamlineageError(f"cannot load --connect-ca or --connect-cert as PEM: {error.strerror}") from None
        try:
            parsed = httpx.URL(url)
        except httpx.InvalidURL:
            parsed = httpx.URL()
        # An @ after the host means that a password with a slash was taken for the host and the path.
        if (
            parsed.scheme not in ("http", "https")
            or not parsed.host
            or parsed.query
            or parsed.fragment
            or "@" in parsed.path
        ):
            raise StreamlineageError(
                "--connect needs a URL such as http://connect:8083; give a login as --connect-user and "
                "STREAMLINEAGE_CONNECT_PASSWORD"
            )
        self.address = str(parsed.copy_with(userinfo=b"")).rstrip("/")
        user, password = parsed.username or user, parsed.password or password
        self._login = (user or "", password or "") if user or password else None

    def connectors(self, cluster_id: str | None) -> list[ListedConnector]:
        """Returns every connector. The API has no pages. It raises if Connect works on another Kafka cluster."""
        accept = {"Accept": "application/json"}
        with httpx.Client(auth=self._login, verify=self._tls, timeout=_TIMEOUT, headers=accept) as http:
            root = self._get(http, "/", _Root, {403, 404})
            if root and cluster_id and root.kafka_cluster_id not in (None, cluster_id):
                raise self._error("works on another Kafka cluster than --brokers, so its topics are not these")
            either: Any = dict[str, _Expanded] | list[str]
            listing: Any = self._get(http, "/connectors?expand=info", either)
            found = []
            for name in sorted(listing):
                path = f"/connectors/{quote(name, safe='')}"
                # Before Kafka 2.3 the list has only names.
                info = isinstance(listing, dict) and listing[name].info
                if info := info or self._get(http, path, _Info, {404}):
                    found.append(self._connector(http, name, path, info))
            return found

    def _connector(self, http: httpx.Client, name: str, path: str, info: _Info) -> ListedConnector:
        config = _as_text(info.config)
        connector = ListedConnector(name, info.type == "sink", config)
        if info.type not in ("sink", "source"):
            connector.is_sink = is_sink(config) and not connector.kind.startswith("Mirror")
        tracked = self._get(http, f"{path}/topics", dict[str, _Topics], _NO_TRACKING) or {}
        connector.topics = set(tracked.get(name, _Topics()).topics)
        if setting := _PARTS.get(connector.kind):
            tasks = self._get(http, f"{path}/tasks", list[_Info], {403, 404}) or []
            connector.parts = {part for task in tasks for part in listed(_as_text(task.config), setting)}
        return connector

    def _get(self, http: httpx.Client, path: str, shape: type[_Shape], absent: set[int] | None = None) -> _Shape | None:
        """Returns the answer, or None if its status is among `absent`."""
        for pause in (*_PAUSES_SECONDS, None):
            try:
                answer = http.get(self.address + path)
            except httpx.HTTPError as error:
                hint = "--connect-ca and --connect-cert" if "SSL" in str(error) else "--connect"
                problem = f"cannot be reached ({type(error).__name__}): check {hint}"
                if isinstance(error, httpx.ReadTimeout):
                    break
            else:
                if (status := answer.status_code) in (absent or ()):
                    return None
                if answer.is_success:
                    try:
                        return msgspec.json.decode(answer.content, type=shape)
                    except (ValueError, RecursionError, msgspec.MsgspecError):
                        raise self._error(f"did not answer {path} as Connect does: check --connect") from None
                hint = "--connect-user and its password" if status in (401, 403) else "--connect and the workers"
                problem = f"answered {path} with {status}: check {hint}"
                if status not in _PASSING:
                    break
                if pause and (wanted := answer.headers.get("Retry-After", "")).isdecimal():
                    pause = min(int(wanted), _LONGEST_PAUSE_SECONDS)
            if pause:
                time.sleep(pause)
        raise self._error(problem)

    def _error(self, problem: str) -> StreamlineageError:
        return StreamlineageError(f"Kafka Connect at {self.address} {problem}")


def _as_text(config: dict[str, Any]) -> dict[str, str]:
    return {key: str(value).strip() for key, value in config.items() if value is not None}
