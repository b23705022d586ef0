"""Hints: what an event means beyond its lists of datasets, in terms that name no engine.

`reading/engines` fills these in. A hint holds for the whole run once any of its events gives it, unless it says
otherwise here.
"""

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.rules.events.signals import AnySignal, OutcomeOverride


class Hints(Struct, omit_defaults=True, gc=False):
    """The hints of one event, or of a run as merged from its events. It is stored by field name."""

    override: OutcomeOverride | None = None
    """Set if the run moved no data, whatever else its events say."""
    presumed_override: OutcomeOverride | None = None
    """The same, but it applies only if no event of the run has `shows_work`."""
    shows_work: bool = False
    is_revocable: bool = False
    """The run's writes are provisional: what it reports of its outputs counts only while it is evidence.

    Every event of the run must agree in this.
    """
    overridden_by: str | None = None
    """For this event only: the id of the parent run whose `ParentOverride` applies to the run."""
    ends_on: dict[Name, str] = {}
    """Each output's version when the run ended. The run moved nothing if all of them were seen before it started."""
    counts_early: bool = False
    """Its RUNNING events are evidence, as those of a streaming run are."""
    is_idle: bool = False
    """For this event only: though it is a streaming run's RUNNING, it shows no data moving."""
    is_retried: bool = False
    """A RUNNING after its FAIL is a retry, as a START is."""

    is_partial: bool = False
    """The run names only some of its job's datasets. It adds edges and withdraws none."""
    site: str = ""
    """Where the job ran, such as a server. A run replaces only the runs of its own site, and those without one."""
    is_snapshot: bool = False
    """For this event only: its datasets replace those of the run's older snapshots."""
    is_internal: bool = False
    """For this event only: its run is internal to the engine. It may be a step, but gives no record and no edge."""
    is_derived: bool = False
    """For this event only: it was made from another event, so metrics do not count it."""
    is_expired: bool = False
    """For this event only: it stands for a whole run that is no longer retained, and gives only that run's edges."""
    gaps: list[str] = []
    """What the events leave unknown of the job's lineage, each in a sentence for a user."""

    feeds: dict[Name, list[Name]] = {}
    """The inputs that feed an output. An output that has no entry is fed by them all."""
    input_labels: dict[Name, str] = {}
    output_labels: dict[Name, str] = {}
    """Labels give pairs that no single event holds: an output is fed by the run's inputs with the same label."""
    inferred: dict[Name, str] = {}
    """The datasets that the run probably read, each with the reason."""
    listed_as: dict[Name, str] = {}
    """For each input, the text that the job's `InputFilter` is matched against."""

    is_step: bool = False
    """The run is compared with the other steps of its parent, by `correlation/steps.py`. The next three need this."""
    is_wrapper: bool = False
    """A *wrapper* does its work through an inner step, and fails if that does."""
    is_lender: bool = False
    """A *lender*, if it only reads, may be reading for steps that write within its time."""
    is_borrower: bool = False
    """A *borrower*, if it names no input, may be writing what another step read."""
    temporary: list[Name] = []
    """Those of its inputs and outputs that look like a place for staging. A revocable run gives them no record."""

    signals: list[AnySignal] = []
    """For this event only: the signals to send once the job has accepted it."""
    states_gaps: bool = False
    """For a job event only: `gaps` replaces the job's earlier ones even if it is empty."""

    def absorb(self, other: "Hints") -> None:
        """Merges in the hints of another event of the run."""
        self.override = worse_override(self.override, other.override)
        self.presumed_override = worse_override(self.presumed_override, other.presumed_override)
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


def worse_override(known: OutcomeOverride | None, offered: OutcomeOverride | None) -> OutcomeOverride | None:
    """Returns the override that wins. `failed` outranks the other outcomes, as it comes first in the alphabet."""
    return min(known, offered) if known and offered else known or offered


def add_feeds(known: dict[Name, list[Name]], offered: dict[Name, list[Name]]) -> None:
    """Adds the offered pairs of an output and its inputs to the known ones."""
    for output, inputs in offered.items():
        known[output] = sorted({*known.get(output, ()), *inputs})
