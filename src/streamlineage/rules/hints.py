"""What an event means beyond its lists of datasets, in terms that name no engine.

`reading/engines` fills these in. A hint holds for the whole run once any of its events gives it, unless it says
otherwise here.
"""

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.rules.signals import AnySignal, Ruling


class Hints(Struct, omit_defaults=True, gc=False):
    ruled: Ruling | None = None
    """The run moved no data, whatever else its events say."""
    presumed: Ruling | None = None
    """The same, unless an event `shows_work`."""
    shows_work: bool = False
    is_revocable: bool = False
    """What the run says of its outputs counts only while it is evidence. Every event of the run must agree in this."""
    judged_by: str | None = None
    """Of this event: the parent run whose `Judgement` applies to the run."""
    ends_on: dict[Name, str] = {}
    """Each output's version at the end. The run moved nothing if every one had a `Sighting` by the time it started."""
    counts_early: bool = False
    """Its RUNNING events are evidence, as those of a streaming run are."""
    is_idle: bool = False
    """Of this event: though it is a streaming run's RUNNING, it shows no data moving."""
    is_retried: bool = False
    """A RUNNING after its FAIL is a retry, as a START is."""

    is_partial: bool = False
    """The run names only some of its job's datasets. It adds edges and withdraws none."""
    site: str = ""
    """Where the job ran, such as a server. A run replaces only the runs of its own site, and those without one."""
    is_snapshot: bool = False
    """Of this event: its datasets replace those of the run's older snapshots."""
    is_internal: bool = False
    """Of this event: it is the engine's own business. It may be a step, but gives no record and no edge."""
    is_derived: bool = False
    """Of this event: it was made from another, so it is not counted."""
    is_expired: bool = False
    """Of this event: it stands for a whole run that is no longer retained, and gives only that run's edges."""
    gaps: list[str] = []
    """What the events leave unknown of the job's lineage, each in a sentence for a user."""

    feeds: dict[Name, list[Name]] = {}
    """The inputs that feed an output. An output that has no entry is fed by them all."""
    input_labels: dict[Name, str] = {}
    output_labels: dict[Name, str] = {}
    """For pairs that no single event holds: a labelled output is fed by the run's inputs with the same label."""
    inferred: dict[Name, str] = {}
    """What it was found to have probably read, each with the reason."""
    listed_as: dict[Name, str] = {}
    """What the job's `Scope` calls an input."""

    is_step: bool = False
    """The run is compared with the other steps of its parent, by the rules in `steps.py`. The next three need it."""
    is_wrapper: bool = False
    """It does its work through an inner step, and fails if that does."""
    is_lender: bool = False
    """If it only reads, steps within its time may be writing what it read."""
    is_borrower: bool = False
    """If it names no input, another step may have read for it."""
    temporary: list[Name] = []
    """Those of its inputs and outputs that look like a place for staging. A revocable run gives them no record."""

    signals: list[AnySignal] = []
    """Of this event: sent on once the job has accepted it."""

    def absorb(self, other: "Hints") -> None:
        """Takes in what another event says of the run."""
        self.ruled = graver(self.ruled, other.ruled)
        self.presumed = graver(self.presumed, other.presumed)
        self.is_revocable |= other.is_revocable
        self.shows_work |= other.shows_work
        self.counts_early |= other.counts_early
        self.is_retried |= other.is_retried
        self.site = max(self.site, other.site)
        self.is_partial |= other.is_partial
        self.is_step |= other.is_step
        self.is_wrapper |= other.is_wrapper
        self.is_lender |= other.is_lender
        self.is_borrower |= other.is_borrower
        if other.gaps:
            self.gaps = sorted({*self.gaps, *other.gaps})
        if other.temporary:
            self.temporary = sorted({*self.temporary, *other.temporary})
        add_feeds(self.feeds, other.feeds)
        for known, offered in (
            (self.ends_on, other.ends_on),
            (self.input_labels, other.input_labels),
            (self.output_labels, other.output_labels),
            (self.inferred, other.inferred),
            (self.listed_as, other.listed_as),
        ):
            for dataset, text in offered.items():
                known[dataset] = max(text, known.get(dataset, text))


def graver(known: Ruling | None, offered: Ruling | None) -> Ruling | None:
    """Failed outranks the other outcomes, as it comes first in the alphabet."""
    return min(known, offered) if known and offered else known or offered


def add_feeds(known: dict[Name, list[Name]], offered: dict[Name, list[Name]]) -> None:
    for output, inputs in offered.items():
        known[output] = sorted({*known.get(output, ()), *inputs})
