"""What a job's runs prove and yet does not count. It can change either way, so the archive keeps the runs whole."""

from msgspec import Struct

from streamlineage.records.times import NEVER
from streamlineage.rules.proofs import Proof
from streamlineage.rules.scopes import within
from streamlineage.rules.signals import Scope, Unlisted


class Exclusions(Struct, omit_defaults=True, gc=False):
    rosters: dict[str, tuple[int, int]] = {}
    """The revision and time of each roster's newest word."""
    scope: Scope | None = None

    @property
    def unlisted(self) -> int:
        """Runs up to this time do not count."""
        return max((until for _, until in self.rosters.values()), default=NEVER)

    def add(self, signal: Scope | Unlisted) -> bool:
        """True if other runs may count now."""
        if isinstance(signal, Unlisted):
            before, offered = self.unlisted, (signal.revision, signal.until)
            self.rosters[signal.roster] = max(offered, self.rosters.get(signal.roster, offered))
            return self.unlisted != before
        known = self.scope
        if known and (known.time, known.include, known.exclude) >= (signal.time, signal.include, signal.exclude):
            return False
        self.scope = signal
        return not known or (known.include, known.exclude) != (signal.include, signal.exclude)

    def view(self, proof: Proof) -> Proof | None:
        return within(self.scope, proof) if proof.time > self.unlisted else None
