"""librdkafka's TLS and SASL settings, for the aiokafka client under Faust."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamlineage.errors import StreamlineageError

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_UNSUPPORTED = ("ssl.certificate.pem", "ssl.key.pem", "ssl.keystore.location", "ssl.crl.location")


def aiokafka_login(kafka: Mapping[str, str]) -> dict[str, Any]:
    protocol = kafka.get("security.protocol", "PLAINTEXT").upper()
    login: dict[str, Any] = {"security_protocol": protocol, "client_id": kafka.get("client.id", "streamlineage")}
    if protocol.endswith("SSL"):
        login["ssl_context"] = _tls(kafka)
    if protocol.startswith("SASL"):
        mechanism = kafka.get("sasl.mechanism") or kafka.get("sasl.mechanisms", "GSSAPI")
        if mechanism not in _MECHANISMS:
            raise StreamlineageError(f"notify cannot log in with {mechanism}: use one of {', '.join(_MECHANISMS)}")
        login["sasl_mechanism"] = mechanism
        login["sasl_plain_username"] = kafka.get("sasl.username")
        login["sasl_plain_password"] = kafka.get("sasl.password")
    return login


def _tls(kafka: Mapping[str, str]) -> ssl.SSLContext:
    for name in _UNSUPPORTED:
        if name in kafka:
            raise StreamlineageError(
                f"notify cannot use {name}: it takes a certificate from ssl.certificate.location and ssl.key.location"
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
