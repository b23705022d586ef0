"""librdkafka's TLS and SASL settings, for the aiokafka client under Faust."""

import asyncio
import ssl
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.tokens import Token, TokenSource, callback_source, librdkafka_settings, mechanism_of

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
_UNSUPPORTED = ("ssl.certificate.pem", "ssl.key.pem", "ssl.keystore.location", "ssl.crl.location")
_PROVIDER_SECONDS = 10


def aiokafka_login(given: Mapping[str, str], brokers: str = "") -> dict[str, Any]:
    """Returns the arguments with which an aiokafka client logs in as librdkafka would with these settings."""
    kafka = librdkafka_settings(given)
    protocol = kafka.get("security.protocol", "PLAINTEXT").upper()
    login: dict[str, Any] = {"security_protocol": protocol, "client_id": kafka.get("client.id", "streamlineage")}
    if protocol.endswith("SSL"):
        login["ssl_context"] = _tls(kafka)
    if protocol.startswith("SASL"):
        login["sasl_mechanism"] = mechanism = mechanism_of(kafka)
        if mechanism not in _MECHANISMS:
            raise StreamlineageError(f"Faust cannot log in with {mechanism}: use one of {', '.join(_MECHANISMS)}")
        if mechanism == "OAUTHBEARER":
            login["sasl_oauth_token_provider"] = _token_provider(callback_source(brokers, given) or _oidc_source(kafka))
        else:
            login["sasl_plain_username"] = kafka.get("sasl.username")
            login["sasl_plain_password"] = kafka.get("sasl.password")
    return login


def _token_provider(source: TokenSource) -> Any:
    from aiokafka.abc import AbstractTokenProvider
    from aiokafka.errors import KafkaConnectionError

    class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
        _last = Token("", 0)

        async def token(self) -> str:
            try:
                self._last = await asyncio.to_thread(source.token)
            except KafkaUnavailableError as failure:
                # aiokafka tries again after this, and stops for good after any other.
                raise KafkaConnectionError(str(failure)) from None
            return self._last.value

        def extensions(self) -> dict[str, str]:
            return self._last.extensions

    return _TokenProvider()


def _oidc_source(kafka: Mapping[str, str]) -> TokenSource:
    """Does what librdkafka does for sasl.oauthbearer.method=oidc: OAuth's client credentials grant."""
    start = "sasl.oauthbearer."
    own = {name.removeprefix(start): value for name, value in kafka.items() if name.startswith(start)}
    oauth = {name.removeprefix("client.credentials."): value for name, value in own.items()}
    if oauth.get("method", "").lower() != "oidc" or not {"token.endpoint.url", "client.secret"} <= oauth.keys():
        raise StreamlineageError(
            f"for OAUTHBEARER, Faust needs {start}method=oidc with a token.endpoint.url, client.id and client.secret, "
            "or a function in oauth.cb"
        )
    authority = {"ssl.ca.location": kafka.get("https.ca.location", ""), "ssl.ca.pem": kafka.get("https.ca.pem", "")}
    tls = _tls({name: value for name, value in authority.items() if value})
    return TokenSource(f"{start}token.endpoint.url", partial(_ask_provider, oauth, tls))


def _ask_provider(oauth: Mapping[str, str], tls: ssl.SSLContext) -> Token:
    form = {"grant_type": "client_credentials"} | ({"scope": oauth["scope"]} if oauth.get("scope") else {})
    client, asked_at = (oauth.get("client.id", ""), oauth["client.secret"]), time.time()
    answer = httpx.post(oauth["token.endpoint.url"], data=form, auth=client, verify=tls, timeout=_PROVIDER_SECONDS)
    if answer.status_code != 200:
        raise StreamlineageError(f"it answered {answer.status_code}")
    granted = answer.json()
    pairs = (pair.strip().partition("=") for pair in oauth.get("extensions", "").split(","))
    extensions = {name: value for name, _, value in pairs if name}
    return Token(granted["access_token"], asked_at + float(granted.get("expires_in", 0)), "", extensions)


def _tls(kafka: Mapping[str, str]) -> ssl.SSLContext:
    for name in _UNSUPPORTED:
        if name in kafka:
            raise StreamlineageError(
                f"Faust cannot use {name}: it takes a certificate from ssl.certificate.location and ssl.key.location"
            )
    authority = kafka.get("ssl.ca.location") or "probe"
    try:
        folder = authority if Path(authority).is_dir() else None
        file = None if folder or authority == "probe" else authority
        context = ssl.create_default_context(cafile=file, capath=folder, cadata=kafka.get("ssl.ca.pem"))
        if certificate := kafka.get("ssl.certificate.location"):
            context.load_cert_chain(certificate, kafka.get("ssl.key.location"), kafka.get("ssl.key.password", ""))
    except OSError as error:
        raise StreamlineageError(f"cannot load what the ssl.* settings name: {error.strerror or error}") from None
    unverified = kafka.get("enable.ssl.certificate.verification", "true").lower() in ("false", "f", "0")
    if unverified or kafka.get("ssl.endpoint.identification.algorithm", "").lower() == "none":
        context.check_hostname = False
    if unverified:
        context.verify_mode = ssl.CERT_NONE
    return context
