"""Namespaces as people and profiles give them."""

from streamlineage.reading.naming.names import Names, NameSettings


def without_login(namespace: str) -> str:
    """Returns a namespace without credentials.

    It is often a URL that was copied whole, and it reaches the events, the ledger and the names of jobs.
    """
    name = Names(NameSettings(disable=("spelling",))).dataset((namespace, ""))
    return name[0] if name else namespace
