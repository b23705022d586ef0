"""Where the tokens of an OAUTHBEARER login come from: Amazon MSK's IAM, a function of the user's, or a provider.

librdkafka asks an OpenID Connect provider by itself, so that source is only for aiokafka.
"""

import pkgutil
import re
import time
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from streamlineage.errors import KafkaUnavailableError, MissingExtraError, StreamlineageError
from streamlineage.reading.secrets import masked

MSK_IAM = "AWS_MSK_IAM"
"""A value of sasl.mechanism, as Java's clients name it. On the wire it is OAUTHBEARER."""
_OUR_SETTINGS = ("aws.region", "oauth.cb", "oauth_cb")
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class Token(NamedTuple):
    """What confluent-kafka's `oauth_cb` returns."""

    value: str
    expires_at: float
    """Seconds since the epoch."""
    principal: str = ""
    extensions: dict[str, str] = {}  # noqa: RUF012

    def __repr__(self) -> str:
        return f"Token(expires_at={self.expires_at})"


class TokenSource:
    """Hands out a token until a quarter of its life is over, since many of our clients live only for a moment."""

    def __init__(self, name: str, fetch: Callable[[], Any]) -> None:
        self._name, self._fetch = name, fetch
        self._held: tuple[Token, float] | None = None

    def token(self) -> Token:
        """Blocks while it fetches one, and raises KafkaUnavailableError if it cannot."""
        if (held := self._held) and time.time() < held[1]:
            return held[0]
        try:
            token = Token(*self._fetch())
            self._held = token, time.time() + (token.expires_at - time.time()) / 4
        except Exception as error:  # It may be anybody's code.
            said = str(error) if isinstance(error, StreamlineageError) else f"{type(error).__name__}: {error}"
            raise KafkaUnavailableError(f"no token from {self._name}: {masked(' '.join(said.split()), 300)}") from None
        return token


def mechanism_of(kafka: Mapping[str, str]) -> str:
    return kafka.get("sasl.mechanism") or kafka.get("sasl.mechanisms", "GSSAPI")


def librdkafka_settings(kafka: Mapping[str, str]) -> dict[str, str]:
    """Returns the settings without those that only we understand."""
    settings = {name: value for name, value in kafka.items() if name not in _OUR_SETTINGS}
    if mechanism_of(kafka) == MSK_IAM:
        settings.pop("sasl.mechanisms", None)
        return {"security.protocol": "SASL_SSL", **settings, "sasl.mechanism": "OAUTHBEARER"}
    return settings


def callback_source(brokers: str, kafka: Mapping[str, str]) -> TokenSource | None:
    """Returns the source of a login that needs a callback, or None if librdkafka can log in alone."""
    if mechanism_of(kafka) == MSK_IAM:
        host = _MSK_HOST.search(brokers)
        if not (region := kafka.get("aws.region") or (host and host[1])):
            raise StreamlineageError(f"{MSK_IAM} needs the Kafka setting aws.region: the brokers' names do not give it")
        return _msk_iam(region)
    if function := kafka.get("oauth.cb") or kafka.get("oauth_cb"):
        return _users_function(function, kafka.get("sasl.oauthbearer.config"))
    return None


@cache
def _msk_iam(region: str) -> TokenSource:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError as failure:
        raise MissingExtraError(MSK_IAM, "msk") from failure

    def fetch() -> Token:
        try:
            value, expires_ms = generate_auth_token(region)
        except AttributeError:
            # The signer does not check that it found any.
            raise StreamlineageError("there are no AWS credentials in the environment, a profile or a role") from None
        return Token(value, expires_ms / 1000)

    return TokenSource("AWS IAM", fetch)


@cache
def _users_function(given: str | Callable[[str | None], Any], config: str | None) -> TokenSource:
    try:
        function = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except (AttributeError, ImportError, ValueError) as error:
        raise StreamlineageError(f"the Kafka setting oauth.cb must be MODULE:FUNCTION: {error}") from None
    return TokenSource("the function in oauth.cb", partial(function, config))
