"""A short name for a producer, the same in all its versions."""

import re
from functools import lru_cache

UNKNOWN = "unknown"
_LONGEST = 60
_KNOWN = (
    re.compile(r"/integration/([a-z][a-z_-]*)"),
    re.compile(r"openlineage/.*/client/([a-z]+)"),
    re.compile(r"git(?:hub|lab)\.com/[^/]+/([^/@#?]+?)(?:\.git)?(?:[/@#?]|$)"),
)
_SCHEME = re.compile(r"^[a-z][a-z0-9+.-]*:/+")
_VERSION = re.compile(r"(?:[?#@]|[/:=\s_-]v?\d+(?:\.\d|/|$)|[/:-][0-9a-f]{7,40}(?:/|$)|/(?:-/)?(?:tree|blob)/).*")


@lru_cache(maxsize=1024)
def producer_label(url: str | None) -> str:
    """A producer's short name, such as `airflow` or `dbt`. For one's own, it is the address up to the version."""
    text = (url or "").strip().lower()
    for pattern in _KNOWN:
        if found := pattern.search(text):
            return found[1][:_LONGEST]
    return _VERSION.sub("", _SCHEME.sub("", text)).strip("/:= ")[:_LONGEST] or UNKNOWN
