"""Finds the jobs that have left a source that lists all that exist, so that their runs must stop counting."""

from typing import NamedTuple

from streamlineage.harvest.findings import Roster
from streamlineage.harvest.ledger import Ledger, LedgerKey
from streamlineage.harvest.round import Round

_MOST_LEAVING = 5
"""At most one job in this many may leave at once.

More is likelier to be the wrong branch or variables than a removal.
"""


class Leaving(NamedTuple):
    allowed: dict[LedgerKey, Roster]
    refused: dict[str, tuple[int, int]]
    """The sources that too many have left, with how many did, and of how many."""


def leaving_jobs(found: Round, ledger: Ledger, allow_empty: bool) -> Leaving:
    leaving = Leaving({}, {})
    for source, roster in found.rosters.items():
        held = [key for key, entry in ledger.items() if key[:3] == (*source, "job") and not entry.is_unlisted]
        absent = {key for key in held if found.subject(key) not in found.by_subject}
        left = sorted(key for key in absent if key[3:] not in roster.spellings)
        had = len({*left, *(key for key in held if not ledger[key].gone)})
        if len(left) * _MOST_LEAVING <= had or roster.allows_many or (allow_empty and len(absent) == len(held)):
            leaving.allowed.update(dict.fromkeys(left, roster))
        else:
            leaving.refused[source[1]] = len(left), had
    return leaving
