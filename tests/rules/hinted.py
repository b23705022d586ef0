"""Random histories with hints, a fold that delivers signals in any order, and the plain rules for the whole set."""

from collections import defaultdict
from random import Random

from xxhash import xxh3_64_intdigest

from streamlineage.records.keys import encode_key
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules.datasets.merge import merge
from streamlineage.rules.datasets.reports import Reporter
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.events.observation import COMPLETE, FAIL, RUNNING, START, DeclaredBy, Observation
from streamlineage.rules.events.signals import (
    ChildPairs,
    InputFilter,
    ParentOverride,
    RosterListing,
    RosterMember,
    Signal,
    VersionSeen,
)
from streamlineage.rules.fold import Folded, fold, fold_signal
from streamlineage.rules.storage.entries import Entries, encode

FEATURES = ["rulings", "judgements", "partial", "snapshots", "pairs", "labels", "children", "scopes"]
FEATURES += ["rosters", "versions", "steps", "idle", "parents", "wide", "retirement", "declarations", "claims"]
FEATURES += ["sites"]
JOBS = [("ns", "a"), ("ns", "b")]
DATASETS = [("db", name) for name in "uvwxyz"]
SKIPPED, FAILED = ("skipped", "said so"), ("failed", "broke")
DAG = ("ns", "dag")


def history(seed):
    dice = Random(seed)
    features = set(dice.sample(FEATURES, dice.choice([2, 3, 5, 8, len(FEATURES)])))
    runs, times, pool = dice.choice([3, 6, 14]), dice.choice([4, 12, 30]), DATASETS[: dice.choice([2, 3, 6])]
    usual = dice.sample(pool, 1), dice.sample(pool, 1)

    def chance(feature, probability):
        return feature in features and dice.random() < probability

    def side(which):
        if dice.random() < 0.4:
            return {name: {} for name in usual[which]}
        most = len(pool) if chance("wide", 0.4) else 2
        return {name: {} for name in sorted(dice.sample(pool, dice.randint(0, most)))}

    def pairs(outputs, inputs):
        return {name: sorted(dice.sample(list(inputs), dice.randint(0, len(inputs)))) for name in outputs}

    def event():
        number, time = dice.randrange(runs), dice.randrange(times)
        job, run_id = JOBS[number % 3 == 2], f"r{number}"
        made = Observation(job, time, side(0), side(1), {"reported_job": job[1]}, hints=(hints := Hints()))
        if chance("pairs", 0.4):
            hints.feeds = pairs(dice.sample(list(made.outputs), dice.randint(0, len(made.outputs))), made.inputs)
        if chance("retirement", 0.05):
            return Observation(job, time, {}, {}, made.facts, declares=DeclaredBy("job-event"), retires=True)
        if chance("declarations", 0.2):
            made.declares = DeclaredBy("sql")
            return made
        made.run_id, made.rank = run_id, dice.choice([START, RUNNING, FAIL, *[COMPLETE] * 5])
        made.streaming = chance("idle", 0.5)
        hints.is_idle, hints.counts_early = chance("idle", 0.5), chance("idle", 0.2)
        hints.is_retried = "idle" in features and time % 2 == 0
        if chance("parents", 0.7) or "steps" in features:
            made.parents = (f"p{dice.randrange(2) if dice.random() < 0.1 else number % 2}",)
        hints.override = FAILED if chance("rulings", 0.12) else None
        hints.presumed_override = ("moved_nothing", "no sign") if chance("rulings", 0.25) else None
        hints.shows_work = chance("rulings", 0.3)
        hints.is_partial, hints.is_snapshot = chance("partial", 0.3), chance("snapshots", 0.6)
        hints.site = dice.choice("st") if chance("sites", 0.6) else ""
        if chance("labels", 0.6):
            hints.input_labels = {name: dice.choice("kl") for name in made.inputs}
            hints.output_labels = {name: dice.choice("kl") for name in made.outputs}
        if chance("scopes", 0.8):
            hints.listed_as = {name: name[1] for name in made.inputs}
        if chance("scopes", 0.3):
            hints.signals.append(
                InputFilter(job, time, dice.choice([(), ("u|v",), ("[v-z]",)]), dice.choice([(), ("w",)]))
            )
        if chance("judgements", 0.6):
            hints.overridden_by = f"p{number % 3}"
        if chance("judgements", 0.15):
            judged = dice.choice(JOBS)
            hints.signals.append(ParentOverride(judged, f"p{dice.randrange(3)}", judged[1], SKIPPED))
        if chance("children", 0.4):
            other = dice.randrange(runs)
            hints.signals.append(ChildPairs(JOBS[other % 3 == 2], f"r{other}", pairs(made.outputs, made.inputs)))
        if "rosters" in features:
            hints.signals.append(RosterMember(DAG, job, time))
        if chance("rosters", 0.25):
            hints.signals.append(
                RosterListing(DAG, time + dice.randrange(times), dice.sample(JOBS, dice.randint(0, 2)))
            )
        if chance("versions", 0.7):
            hints.ends_on = {name: dice.choice("12") for name in made.outputs}
            hints.signals += [VersionSeen(*seen, time, (job, run_id)) for seen in hints.ends_on.items()]
        if "claims" in features:
            hints.is_revocable = number % 4 > 0
            made.output_metadata = {name: {"description": b'"%d"' % dice.randrange(3)} for name in made.outputs}
            made.drops = [name for name in pool if name not in made.outputs and dice.random() < 0.1]
            made.renames = [(pool[0], name) for name in made.outputs if name != pool[0] and dice.random() < 0.1]
        if "steps" in features:
            hints.is_step, hints.temporary = True, DATASETS[:1]
            hints.is_wrapper, hints.is_lender, hints.is_borrower = (dice.random() < 0.5 for _ in range(3))
            if number % 4 < 2:
                (made.inputs if number % 4 else made.outputs).clear()
        return made

    return [event() for _ in range(dice.randint(1, 30))]


class Folds:
    """Every key's fold. Signals and reports wait until `settle`, or are let through at random."""

    def __init__(self, keep=0, dice=None):
        self.keep, self.dice = keep, dice or Random(0)
        self.states, self.waiting = defaultdict(dict), []
        self.topics = defaultdict(dict)

    def send(self, *events, hurry=0.0):
        for event in events:
            folded = self._apply(event.job, fold, [(event, hash(encode(event)))])
            self.waiting += [report for _, report in Reporter().reports([event], folded.run)]
            while self.waiting and self.dice.random() < hurry:
                self._deliver()
        return self

    def settle(self):
        while self.waiting:
            self._deliver()
        return self

    def edges(self):
        return {
            (edge["kind"], *_ends(edge)): (
                edge["observed"] and (edge["observed"]["run_id"], _names(edge["observed"]["fed_by"])),
                {claim["method"]: (claim["event_time"], _names(claim["fed_by"])) for claim in edge["declared"]},
            )
            for edge in self.topics["edges"].values()
        }

    def outcomes(self):
        return {run["run_id"]: run["outcome"] for run in self.topics["runs"].values()}

    def _deliver(self):
        item = self.waiting.pop(self.dice.randrange(len(self.waiting)))
        if isinstance(item, Signal):
            self._apply(item.key(), fold_signal, item)
        else:
            self._apply(item.dataset, lambda report, entries, *_: Folded(merge([(report, 0)], entries)[0]), item)

    def _apply(self, key, how, what):
        state = self.states[encode_key(*key)]
        entries = Entries(lambda name: state.get(name, [None])[0])
        folded = how(what, entries, 0, lambda _: self.keep)
        state.update(entries.writes)
        self.waiting += folded.forwarded
        for output in (each for each in folded.outputs if each.topic != "changes"):
            held = self.topics[output.topic].pop(output.key, None)
            if output.change:
                assert output.change == ("removed" if output.value is None else "updated" if held else "added")
                assert held != output.decoded()
            if output.value is not None:
                self.topics[output.topic][output.key] = output.decoded()
        return folded


def _ends(edge):
    job, dataset = (edge["target"], edge["source"]) if edge["kind"] == "read" else (edge["source"], edge["target"])
    return job["name"], dataset["name"]


def _names(named):
    return None if named is None else [each["name"] for each in named]


class PlainRun:
    def __init__(self, events, signals):
        self.events, self.job, self.id = events, events[0].job, events[0].run_id
        self.hints = [event.hints for event in events]
        snapshots = [event for event in events if event.hints.is_snapshot and (event.inputs or event.outputs)]
        self.steady = [event for event in events if not event.hints.is_snapshot]
        self.saying = self.steady + sorted(snapshots, key=_snapshot_order)[-1:]
        self.inputs = {name for event in self.saying for name in event.inputs}
        self.outputs = {name for event in self.saying for name in event.outputs}
        self.parents = {parent for event in events for parent in event.parents}
        working = [event.time for event in events if event.rank == RUNNING and not event.hints.is_idle]
        counts_early = self.has("counts_early") or any(event.streaming for event in events)
        self.time = max(self.times(COMPLETE) + working * counts_early, default=None)
        self.is_partial, self.site = self.has("is_partial"), max(hints.site for hints in self.hints)
        own = [hints.override or (not self.has("shows_work") and hints.presumed_override) for hints in self.hints]
        self.own = min((ruling[0] for ruling in own if ruling), default=None)
        self.rulings = {self.own} - {None}
        for signal in signals[ParentOverride]:
            if signal.job == self.job and any(hints.overridden_by == signal.parent for hints in self.hints):
                self.rulings.add("skipped")
        self.pairings = [signal for signal in signals[ChildPairs] if signal.run_id == self.id]
        self.is_stale = self._is_stale(signals[VersionSeen])
        self.inferred = set()

    def times(self, rank):
        return [event.time for event in self.events if event.rank == rank]

    def has(self, hint):
        return any(getattr(hints, hint) for hints in self.hints)

    def merged(self, hint):
        return dict(sorted(item for hints in self.hints for item in getattr(hints, hint).items()))

    def outcome(self):
        ends = sorted((event.time, event.rank) for event in self.events if event.rank in (COMPLETE, FAIL))
        if ends and ends[-1][1] == COMPLETE:
            return min(self.rulings, default="moved_nothing" if self.is_stale else "succeeded")
        retries = self.times(START) + self.times(RUNNING) * self.has("is_retried")
        if ends and ends[-1][0] >= max(retries, default=NEVER):
            return "failed"
        return "skipped" if min(self.rulings, default=None) == "skipped" else None

    def pairs(self):
        labels, output_labels, pairs = self.merged("input_labels"), self.merged("output_labels"), {}
        accounted = {name for signal in self.pairings for names in signal.feeds.values() for name in names}
        for output in self.outputs:
            if own := [event.hints.feeds[output] for event in self.saying if output in event.hints.feeds]:
                pairs[output] = set().union(*own) & self.inputs
            elif output in output_labels:
                pairs[output] = {name for name in self.inputs if labels.get(name) == output_labels[output]}
            elif told := [signal.feeds[output] for signal in self.pairings if output in signal.feeds]:
                pairs[output] = set().union(*told, self.inputs - accounted) & self.inputs
        return {} if self.inputs and all(names == self.inputs for names in pairs.values()) else pairs

    def _is_stale(self, sightings):
        versions, started = self.merged("ends_on"), min(self.times(START), default=None)

        def is_old(name):
            same = [each for each in sightings if (each.dataset, each.version) == (name, versions.get(name))]
            own = max((each.time for each in same if each.writer[1] == self.id), default=NEVER)
            return any(each.time <= started and each.time < own for each in same)

        outputs = {name for event in self.steady for name in event.outputs}
        return bool(versions and outputs) and started is not None and all(map(is_old, outputs))


def _snapshot_order(event):
    datasets = Observation(event.job, 0, event.inputs, event.outputs, {}, hints=Hints(feeds=event.hints.feeds))
    return event.time, event.rank, encode(datasets)


class PlainStep:
    def __init__(self, run):
        self.run, self.start = run, min(event.time for event in run.events)
        self.end = max(run.times(FAIL) or run.times(COMPLETE))
        self.inputs = {name for event in run.steady for name in event.inputs}
        self.outputs = {name for event in run.steady for name in event.outputs}
        self.has_failed = run.own == "failed" if run.own else not run.times(COMPLETE)

    def holds(self, other):
        return self.start <= other.start and other.end <= self.end


def _compare_steps(runs, order):
    steps = [PlainStep(run) for run in runs if run.has("is_step") and (run.times(FAIL) or run.times(COMPLETE))]
    for step in steps:
        others = [other for other in steps if other is not step]
        # These histories last microseconds, so a failure is never too late.
        inner = [each for each in others if step.holds(each) or step.start <= each.start < step.end]
        inner = [each for each in inner if each.has_failed and each.inputs == step.inputs]
        if step.run.has("is_wrapper") and any(each.outputs <= step.outputs for each in inner):
            step.run.rulings.add("failed")
        if step.inputs or not (step.outputs and step.run.has("is_borrower")):
            continue
        lenders = [each for each in others if each.run.has("is_lender") and each.inputs and not each.outputs]
        lenders = [each for each in lenders if each.holds(step)]
        writers = [each for each in others if each.outputs and not each.has_failed and each.end <= step.start]
        last = max(writers, key=lambda each: (each.end, order(each.run)), default=None)
        if lenders:
            first_end = min(each.end for each in lenders)
            step.run.inferred.update(*(each.inputs for each in lenders if each.end == first_end))
        elif last and last.outputs == {DATASETS[0]} and not any(DATASETS[0] in each.inputs for each in steps):
            step.run.inferred |= last.inputs


def plain(events, keep, order):
    """The edges and outcomes that the whole set gives. `order` breaks a tie between two steps."""
    signals, by_run = defaultdict(list), defaultdict(list)
    for event in events:
        for signal in event.hints.signals if event.hints else ():
            signals[type(signal)].append(signal)
        if event.run_id:
            by_run[event.run_id].append(event)
    runs = [PlainRun(same, signals) for same in by_run.values()]
    for parent in {parent for run in runs for parent in run.parents}:
        _compare_steps([run for run in runs if parent in run.parents], order)
    edges = {}
    for job in JOBS:
        retired = max((event.time for event in events if event.job == job and event.retires), default=NEVER)
        floor = max(retired, _unlisted(job, signals))
        proving = [run for run in runs if run.job == job and run.time is not None and run.time > floor]
        lineages = [_scoped(run, signals) for run in proving if not (run.rulings or run.is_stale)]
        declaring = [event for event in events if event.job == job and event.declares and event.time > retired]
        edges |= _edges(job, lineages, declaring, keep)
    return edges, {run.id: run.outcome() for run in runs}


def _unlisted(job, signals):
    newest = max(
        signals[RosterListing], key=lambda s: (s.time, xxh3_64_intdigest(encode(sorted(s.jobs)))), default=None
    )
    active = max((signal.time for signal in signals[RosterMember] if signal.job == job), default=NEVER)
    return active if newest and job not in newest.jobs and active <= newest.time else NEVER


def _scoped(run, signals):
    """The run, its inputs, its pairs, and the feeds of each output."""
    scopes = [(each.time, each.include, each.exclude) for each in signals[InputFilter] if each.job == run.job]
    _, include, exclude = max(scopes, default=(0, (), ()))
    allowed = set({(): "uvwxyz", ("u|v",): "uv", ("[v-z]",): "vwxyz"}[include]) - set(exclude)
    inputs = {name for name in run.inputs if name not in run.merged("listed_as") or name[1] in allowed}
    pairs = run.pairs()
    feeds = {output: pairs.get(output, run.inputs) for output in run.outputs}
    return (
        run,
        inputs,
        pairs,
        {output: names & inputs for output, names in feeds.items() if names & inputs or not names},
    )


def _counting(lineages, side, keep):
    named = sorted(
        (lineage for lineage in lineages if lineage[side]), key=lambda lineage: (lineage[0].time, lineage[0].id)
    )
    decider = next((lineage[0] for lineage in reversed(named) if not lineage[0].is_partial), None)
    newest = {lineage[0].site: lineage[0] for lineage in named if lineage[0].site and not lineage[0].is_partial}

    def counts(run):
        in_window = (keep or run.is_partial) and run.time >= decider.time - keep
        return run in (decider, newest.get(run.site)) or run.parents & decider.parents or in_window

    return [lineage for lineage in named if not decider or counts(lineage[0])]


def _edges(job, lineages, declaring, keep):
    edges = defaultdict(lambda: [None, {}])
    readers, writers = _counting(lineages, 1, keep), _counting(lineages, 3, keep)
    reads = {name: run.id for run, inputs, _, _ in readers for name in inputs}
    for name, run_id in reads.items():
        edges["read", job[1], name[1]][0] = run_id, None
    for output in {name for lineage in writers for name in lineage[3]}:
        own = [lineage for lineage in writers if output in lineage[3]]
        feeding = {name for lineage in own for name in lineage[3][output]} & set(reads)
        is_listed = any(output in lineage[2] for lineage in own) or (feeding and feeding != set(reads))
        edge = edges["write", job[1], output[1]]
        edge[0] = own[-1][0].id, sorted(name[1] for name in feeding) if is_listed else None
        if guessed := [lineage[0] for lineage in own if lineage[0].inferred and not lineage[0].inputs]:
            names = sorted({name[1] for run in guessed for name in run.inferred})
            edge[1]["inferred"] = format_time(guessed[-1].time), names
    for run, *_ in writers:
        for name in run.inferred if not run.inputs else ():
            edges["read", job[1], name[1]][1]["inferred"] = format_time(run.time), None
    for kind, side in ("read", "inputs"), ("write", "outputs"):
        time = max((event.time for event in declaring if getattr(event, side)), default=None)
        for name in {name for event in declaring if event.time == time for name in getattr(event, side)}:
            given = [event.hints.feeds.get(name) for event in declaring if event.time == time and name in event.outputs]
            pairs = None if kind == "read" or None in given else sorted({each[1] for names in given for each in names})
            edges[kind, job[1], name[1]][1]["sql"] = format_time(time), pairs
    return {key: tuple(edge) for key, edge in edges.items()}
