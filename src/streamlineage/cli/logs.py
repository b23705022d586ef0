"""Logs go to standard error, as text or JSON, with the values of secret settings taken out."""

import json
import logging
import re
import sys
from collections.abc import Mapping

from streamlineage.reading.secrets import MASK, secret_settings
from streamlineage.records.times import format_time

_CONNECTION = re.compile(r"Connect to|Disconnected|brokers are down|Failed to resolve")
_secrets: list[str] = []


def without_secrets(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, message = format_time(int(record.created * 1e6)), without_secrets(super().format(record))
        if self.as_json:
            return json.dumps({"time": time, "level": record.levelname, "logger": record.name, "message": message})
        return f"{time[:-4]}Z {record.levelname:<7} {message}"


class _OncePerOutage(logging.Filter):
    """Logs one failed connection in 30 seconds. Quix's clients repeat it many times a second."""

    _quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("quixstreams") or not _CONNECTION.search(record.getMessage()):
            return True
        if record.created < self._quiet_until:
            return False
        self._quiet_until = record.created + 30
        return True


def logs_are_json() -> bool:
    formatters = [handler.formatter for handler in logging.getLogger().handlers]
    return any(isinstance(formatter, _Formatter) and formatter.as_json for formatter in formatters)


def configure_logging(level: str, log_format: str, *client_settings: Mapping[str, str]) -> None:
    _secrets[:] = secret_settings(*client_settings)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(log_format == "json"))
    # Settings are passed to every client, and each warns of those that are for the other kind.
    handler.addFilter(lambda record: "CONFWARN" not in record.getMessage())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("streamlineage").setLevel(level.upper())
    debugging = level == "debug"
    if not debugging:
        handler.addFilter(_OncePerOutage())
    # The clients repeat a failed connection many times a second. We report it once, with what to do.
    logging.getLogger("streamlineage.librdkafka").setLevel(logging.DEBUG if debugging else logging.CRITICAL)
    logging.getLogger("quixstreams").setLevel(logging.INFO if debugging else logging.WARNING)
