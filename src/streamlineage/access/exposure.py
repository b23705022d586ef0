"""Where a server without keys or a provider may be reached."""

import re
from ipaddress import ip_address

from streamlineage.errors import StreamlineageError


def check_exposure(host: str, has_keys: bool, is_open: bool, has_roles: bool = False) -> None:
    """An OpenID Connect provider counts as keys. With roles and neither, a server admits nobody unless it is open."""
    if has_keys and is_open:
        raise StreamlineageError(
            "--open means that no key is needed, but keys are configured, or a provider is: drop one or the other"
        )
    if not (has_keys or has_roles or is_open or is_loopback(host)):
        raise StreamlineageError(
            f"with no keys, anyone who reaches {host or 'this machine'} could read the graph and push events: "
            "make a key with `streamlineage keys new`, or add --open to allow that"
        )


def is_loopback(host: str) -> bool:
    """Whether a host is loopback by its text. No name is looked up, since anyone can point theirs at 127.0.0.1."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def names_loopback(host_header: str) -> bool:
    found = re.fullmatch(r"(?:\[(.*)\]|([^:]*))(?::\d*)?", host_header)
    return bool(found and is_loopback(found[1] or found[2] or ""))
