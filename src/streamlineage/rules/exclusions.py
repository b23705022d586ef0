"""What a job's events prove and yet does not count. It can be undone, so runs and declarations are kept whole."""

from msgspec import Struct

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules import limits
from streamlineage.rules.entries import encode
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.proofs import Proof
from streamlineage.rules.retractions import Retractions
from streamlineage.rules.scopes import within
from streamlineage.rules.signals import Denials, Excluding, Retraction, Scope, Unlisted, Unretirement


class Exclusions(Struct, omit_defaults=True, gc=False):
    rosters: dict[str, tuple[int, int, str]] = {}
    """The revision, time and site of each roster's newest word."""
    scope: Scope | None = None
    retractions: dict[bytes, Retraction] = {}
    """The newest word on each subject."""
    denials: Denials | None = None
    unretired: int = NEVER
    """Retirements up to this time are undone."""

    @property
    def unlisted(self) -> int:
        """Runs up to this time do not count."""
        return max((until for _, until, _ in self.rosters.values()), default=NEVER)

    def standing(self) -> list[Retraction]:
        kept = [self.retractions[key] for key in sorted(self.retractions) if not self.retractions[key].is_undone]
        return kept + (self.denials.denied if self.denials else [])

    def add(self, signal: Excluding) -> bool:
        """True if something else may count now."""
        before = self._effect()
        if isinstance(signal, Unlisted):
            offered = signal.revision, signal.until, signal.site
            self.rosters[signal.roster] = max(offered, self.rosters.get(signal.roster, offered))
        elif isinstance(signal, Scope):
            self.scope = max(signal, self.scope or signal, key=_recency)
        elif isinstance(signal, Denials):
            self.denials = max(signal, self.denials or signal, key=_recency)
        elif isinstance(signal, Unretirement):
            self.unretired = max(self.unretired, signal.time)
        else:
            key = encode(signal.subject)
            self.retractions[key] = max(signal, self.retractions.get(key, signal), key=_recency)
        if (count := len(self.retractions) + len(self.denials.denied if self.denials else ())) > limits.RETRACTIONS:
            raise TooLargeError("retractions and denials of the job", count, limits.RETRACTIONS)
        return self._effect() != before

    def view(self, proof: Proof) -> Proof | None:
        for _, until, site in self.rosters.values():
            if proof.time <= until and not (site and proof.site and site != proof.site):
                return None
        proof = within(self.scope, proof)
        if (self.retractions or self.denials) and (proof.inputs or proof.outputs):
            return self.at(proof.time).of_run(proof)
        return proof

    def at(self, time: int, method: str | None = None) -> Retractions:
        """A person's own declarations are not denied: the person can take those out."""
        standing = self.standing() if method != "manual" else [each for each in self.standing() if not _denies(each)]
        return Retractions((each.subject for each in standing), time)

    def voids_runs(self) -> bool:
        return any(_kind(each) == "void" for each in self.standing())

    def records(self) -> list[structs.Retraction]:
        return list(map(_record, self.standing()))

    def _effect(self) -> object:
        scope = self.scope and (self.scope.include, self.scope.exclude)
        unlisted = {said[1:] for said in self.rosters.values()}
        return unlisted, scope, [each.subject for each in self.standing()], self.unretired


def _recency(signal: Scope | Denials | Retraction) -> tuple[int, object]:
    return signal.time, (signal.include, signal.exclude) if isinstance(signal, Scope) else encode(signal)


def _denies(retraction: Retraction) -> bool:
    return bool(retraction.subject.read or retraction.subject.write)


def _kind(retraction: Retraction) -> str:
    return "deny" if _denies(retraction) else "forget" if retraction.subject.dataset else "void"


def _record(retraction: Retraction) -> structs.Retraction:
    subject = retraction.subject
    return structs.Retraction(
        kind=_kind(retraction),
        event_time=format_time(retraction.time),
        by=retraction.by,
        reason=retraction.reason,
        run_id=subject.run_id,
        producer=subject.producer,
        since=None if subject.since is None else format_time(subject.since),
        until=None if subject.until is None else format_time(subject.until),
        dataset=_named(subject.dataset),
        read=_named(subject.read),
        write=_named(subject.write),
        column=subject.column,
        source_column=subject.source_column,
    )


def _named(name: Name | None) -> structs.Named | None:
    return structs.Named(namespace=name[0], name=name[1]) if name else None
