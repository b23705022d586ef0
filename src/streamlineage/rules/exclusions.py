"""What a job's runs prove and yet does not count. It can change either way, so the archive keeps the runs whole."""

from msgspec import Struct

from streamlineage.records.times import NEVER
from streamlineage.rules.proofs import Proof
from streamlineage.rules.scopes import within
from streamlineage.rules.signals import Scope, Unlisted


class Exclusions(Struct, omit_defaults=True, gc=False):
    rosters: dict[str, tuple[int, int, str]] = {}
    """The revision, time and site of each roster's newest word."""
    scope: Scope | None = None

    @property
    def unlisted(self) -> int:
        """Runs up to this time do not count."""
        return max((until for _, until, _ in self.rosters.values()), default=NEVER)

    def add(self, signal: Scope | Unlisted) -> bool:
        """True if other runs may count now."""
        if isinstance(signal, Unlisted):
            offered = signal.revision, signal.until, signal.site
            before = self.rosters.get(signal.roster)
            self.rosters[signal.roster] = after = max(offered, before or offered)
            return before is None or after[1:] != before[1:]
        known = self.scope
        if known and (known.time, known.include, known.exclude) >= (signal.time, signal.include, signal.exclude):
            return False
        self.scope = signal
        return not known or (known.include, known.exclude) != (signal.include, signal.exclude)

    def view(self, proof: Proof) -> Proof | None:
        for _, until, site in self.rosters.values():
            if proof.time <= until and not (site and proof.site and site != proof.site):
                return None
        return within(self.scope, proof)
