"""How to reach a Schema Registry: confluent-kafka's client, with time limits, retries and errors free of secrets."""

import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from streamlineage.errors import RegistryUnavailableError, StreamlineageError
from streamlineage.reading.secrets import MASK, secret_settings
from streamlineage.settings import Settings

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import SchemaRegistryClient

_NUMBERS = {
    "timeout": 10,
    "max.retries": 2,
    "retries.wait.ms": 500,
    "retries.max.wait.ms": 2000,
    "cache.capacity": 1000,
    # The client would otherwise never look again for a subject's newest version.
    "cache.latest.ttl.sec": 0,
}
"""The client's settings that must be numbers, with our defaults."""
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}

_Answer = TypeVar("_Answer")


class NotRegisteredError(StreamlineageError):
    """The registry has no such subject, version or schema."""


@dataclass(frozen=True)
class Registry:
    """One Schema Registry. Make every request through `ask`."""

    url: str
    """One address, or several with commas between."""
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Settings of confluent-kafka's client. They may hold passwords."""

    @cached_property
    def client(self) -> "SchemaRegistryClient":
        # It takes a tenth of a second to import, which a command without a registry should not pay.
        from confluent_kafka.schema_registry import SchemaRegistryClient

        config: dict[str, Any] = {**self.settings, **self._numbers, "url": self.url}
        if "bearer.auth.credentials.source" in config:
            # The client demands these, and only Confluent Cloud has them.
            config = {"bearer.auth.logical.cluster": "", "bearer.auth.identity.pool.id": ""} | config
        if "ssl.certificate.location" in config:
            # Without one, OpenSSL would ask for the password of an encrypted key on the terminal.
            config.setdefault("ssl.key.password", "")
        try:
            client: SchemaRegistryClient = SchemaRegistryClient.new_client(config)
        except OSError as error:
            raise StreamlineageError(
                f"cannot load what the registry's ssl.* settings name: {error.strerror or error}"
            ) from None
        except (TypeError, ValueError) as error:
            raise StreamlineageError(f"a registry setting is wrong: {self._said(error)}") from None
        return client

    def ask(self, purpose: str, request: Callable[["SchemaRegistryClient"], _Answer]) -> _Answer:
        """Makes a request of the client. `purpose` goes into an error, as in "could not PURPOSE".

        Raises RegistryUnavailableError if the failure may pass, NotRegisteredError for a 404, and StreamlineageError
        for any other refusal.
        """
        import httpx
        from confluent_kafka.schema_registry.error import OAuthTokenError, SchemaRegistryError

        client, where, retries = self.client, f"the Schema Registry at {self.url}", self._numbers["max.retries"]
        while True:
            try:
                return request(client)
            except httpx.HTTPError as error:
                # The client retries by status, and gives up at once on a connection that fails.
                if (retries := retries - 1) >= 0 and not isinstance(error, httpx.ReadTimeout):
                    time.sleep(self._numbers["retries.wait.ms"] / 1000)
                    continue
                hint = "the registry's ssl.* settings" if "SSL" in str(error) else "--schema-registry"
                problem = f"{self._said(error)}; check {hint}"
            except (OAuthTokenError, ssl.SSLError) as error:
                problem = self._said(error)
            except SchemaRegistryError as error:
                status = error.http_status_code
                problem = f"{status} {self._said(error.error_message)}"
                if status not in _PASSING_STATUSES:
                    kind = NotRegisteredError if status == 404 else StreamlineageError
                    hint = "; check its basic.auth.* or bearer.auth.* settings" if status in (401, 403) else ""
                    raise kind(f"{where} refused to {purpose}: {problem}{hint}") from None
            except (AttributeError, LookupError, TypeError, ValueError):
                raise StreamlineageError(
                    f"could not {purpose}: what answers at {self.url} is no Schema Registry; check --schema-registry"
                ) from None
            raise RegistryUnavailableError(f"could not {purpose} at {where}: {problem}")

    @cached_property
    def _numbers(self) -> dict[str, int]:
        for name in _NUMBERS.keys() & self.settings.keys():
            if not self.settings[name].isdecimal():
                raise StreamlineageError(f"the registry setting {name} must be a whole number")
        return {name: int(self.settings.get(name, default)) for name, default in _NUMBERS.items()}

    def _said(self, error: object) -> str:
        """Returns the start of what the other side said, on one line. A proxy's page may quote the request."""
        text = " ".join(str(error).split()) or type(error).__name__
        for secret in secret_settings(self.settings):
            text = text.replace(secret, MASK)
        return text[:300]


def registry_of(settings: Settings) -> Registry | None:
    """Returns the registry that --schema-registry and --registry describe, if one is given."""
    return Registry(settings.schema_registry, settings.registry) if settings.schema_registry else None
