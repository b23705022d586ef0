"""Masks credentials in the free text that leaves the reader: names, errors, tags and the start of a bad record."""

import re
from base64 import b64encode
from collections.abc import Mapping

MASK = "***"
ERROR_CHARACTERS = 2000
_ERROR_START, _ERROR_END, _ERROR_CONTEXT = 1150, 780, 20_000

_WORDS = (
    r"pass(?:word|wd|phrase)|pwd|secret(?!ar)|token(?!i[sz])|credential|(?:api|access|private|account)[-_.]?key"
    r"|authorization|jaas"
)
SECRET_NAME = re.compile(_WORDS, re.IGNORECASE)
_SECRET_SETTING = re.compile(
    rf"(?:{_WORDS})(?!s?\.(?:endpoint|source))|key\.pem|oauthbearer\.(?:config|extensions)|user\.info|^proxy$",
    re.IGNORECASE,
)

# Each pattern also matches up to the end of the text, because the text may have been cut inside a secret.
# A password stops at the next URL, which keeps the search linear. A colon and digits alone are a port.
# A bare word after the last `@` that ends the text may be more of the password, rather than the host.
_PASSWORD = r"""(?:(?!:\\?/\\?/)[^\s"])*"""
_IN_URL = re.compile(
    rf"""(:\\?/\\?/)[^\s/:"\[]*:
    (?: {_PASSWORD}(?:@\w*$|(?=@)) | (?!\d+(?:[/?;,]|[.:)'\]]*$)){_PASSWORD}$ )""",
    re.VERBOSE,
)
_IN_ORACLE_URL = re.compile(r"""(oracle:(?:thin|oci8?):)[\w$#]+\\?/[^\s@]*""", re.IGNORECASE)
_ASSIGNED = re.compile(
    rf"""((?:(?:{_WORDS})[\w.-]{{0,40}}|\bsig(?:nature)?|\bpass)\\*["']?\s*[:=]\s*
      | \b(?:password|identified\ by)\s+(?=['"\\]) | --(?:password|token|secret|api-key)\s+(?!-))
    (?: "(?:[^"\\]|\\.)*"? | \\".*?(?:\\"|$) | '[^']*'? | \[[^\]]*\]? | \{{[^}}]*\}}?
      | (?:bearer\s+|basic\s+)?[^\s,;&"'}}]+ )""",
    re.IGNORECASE | re.VERBOSE,
)
_NAMED_PAIR = re.compile(
    rf"""("(?:key|name)"\s*:\s*"[^"]{{0,60}}(?:{_WORDS})[^"]{{0,60}}"\s*,\s*"value"\s*:\s*)"(?:[^"\\]|\\.)*"?""",
    re.IGNORECASE,
)
_BEARER = re.compile(r"\b(bearer\s+)(?!auth(?:enticat|orizat)ion\b)(?:[\w.~+/=-]{8,}|[\w.~+/=-]+$)", re.IGNORECASE)

_PASSWORD_KEY = r"(?:pass(?:word|wd|phrase)|pwd)"
_KEY = (
    rf"[\w.-]{{0,60}}?(?:{_PASSWORD_KEY}|secret|token|credentials?|signature"
    r"|(?:api|access|private|account|secret)[-_.]?key)"
)
_VALUE = (
    r"""(?:"(?:[^"\\]|\\.)*"?|\\".*?(?:\\"|$)|'[^']*'?|\{[^}]*\}?|(?:(?!\}(?:\.|$)|,\s*["']?\w+["']?[=:])[^;&\s])+)"""
)
_QUOTED_SETTING = re.compile(rf"""(["']{_KEY}\\?["']\s*[:=]\s*){_VALUE}""", re.IGNORECASE | re.DOTALL)
_SETTING = re.compile(
    rf"""((?:[?&;,(\{{\s](?:{_KEY}|sig)|^{_KEY}(?==[^/]*(?:[;&]|$))|(?<![a-z]){_PASSWORD_KEY})\s*=\s*
      | [,{{\s]{_PASSWORD_KEY}\s*:\s*){_VALUE}""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_IN_ORACLE_NAME = re.compile(r"(oracle:(?:thin|oci8?):)[\w$#]+/[^\s@]*(?=@)", re.IGNORECASE)


def _masked_match(match: re.Match[str]) -> str:
    return match[1] + MASK


def masked(text: str, limit: int) -> str:
    """Returns the first `limit` characters, with whatever looks like a credential masked."""
    text = text[:limit]
    for pattern in _IN_URL, _IN_ORACLE_URL, _NAMED_PAIR, _ASSIGNED, _BEARER:
        text = pattern.sub(_masked_match, text)
    return text


def secret_settings(*tables: Mapping[str, str]) -> list[str]:
    """Returns the secret values among the settings of Kafka and registry clients, the longest first."""
    secrets = set()
    for name, value in (setting for table in tables for setting in table.items()):
        if _SECRET_SETTING.search(name):
            secrets.add(value)
        if name.endswith("user.info"):
            secrets |= {value.partition(":")[2], b64encode(value.encode()).decode()}
    return sorted(filter(None, secrets), key=len, reverse=True)


def masked_error(text: str) -> str:
    """Returns an error with its credentials masked. A long one keeps both ends, as the cause often comes last."""
    if len(text) <= ERROR_CHARACTERS and len(whole := masked(text, ERROR_CHARACTERS)) <= ERROR_CHARACTERS:
        return whole
    start = masked(text, _ERROR_START)[:_ERROR_START]
    # What marks the end's first words as a secret may stand well before them.
    end = masked(text[-_ERROR_CONTEXT:], _ERROR_CONTEXT)[-_ERROR_END:]
    return f"{start}\n[… cut short: {len(text):,} characters in all …]\n{end}"


def name_without_secrets(name: str) -> str:
    """Masks the connection settings that a producer pasted into a name.

    It is stricter than `masked`, since to mask `token=eth` in a path would make two datasets one.
    """
    if "=" in name or ":" in name:
        for pattern in _IN_ORACLE_NAME, _QUOTED_SETTING, _SETTING:
            name = pattern.sub(_masked_match, name)
    return name
