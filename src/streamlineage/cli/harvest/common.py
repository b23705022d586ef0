"""What every harvest command shares: its flags, its rounds, and what it says of each."""

import logging
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import wraps
from typing import Any, get_args

import click

from streamlineage.cli.logs import logs_are_json, without_secrets
from streamlineage.cli.options import KAFKA, NEW_TOPICS, Length, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines
from streamlineage.durations import format_duration
from streamlineage.errors import MissingExtraError, StreamlineageError
from streamlineage.harvest.findings import Findings
from streamlineage.harvest.namespaces import without_login
from streamlineage.harvest.plan import RoundOutcome, RoundPlan
from streamlineage.harvest.publishing import publish_round
from streamlineage.harvest.round import Round, gather
from streamlineage.kafka.meta import for_live_graph
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings

Read = Callable[..., Findings | Sequence[Findings]]

_MOST_NAMED = 5

log = logging.getLogger(__name__)


def harvester(read: Read, more_settings: Sequence[str] = ()) -> Callable[..., None]:
    """Makes the body of a command from a function that reads a source. It is called anew at each round.

        @click.command()
        @click.argument("file")
        @option("--namespace", help="...")
        @harvester
        def example(settings: Settings, file: str, namespace: str | None) -> Findings: ...

    It returns one `Findings` for each source, and raises StreamlineageError if it cannot read one.
    """

    @option("--every", type=Length(), help="Keep running, and harvest this often. A failed round is only logged.")
    @option("--dry-run", is_flag=True, help="Print the events as JSON Lines, with no broker and no withdrawals.")
    @option("--source", metavar="NAME", help="Take all that is read as one source, remembered by this name.")
    @option("--strict", is_flag=True, help="Exit with 1 if any lineage is unknown. What is known is still published.")
    @option("--force", is_flag=True, help="Publish everything, changed or not, until a round has succeeded.")
    @option("--allow-empty", is_flag=True, help="Withdraw all of a source that now holds nothing.")
    @with_settings(*KAFKA, *more_settings, *NEW_TOPICS, log_level="info")
    @wraps(read)
    def run(
        settings: Settings,
        every: timedelta | None,
        dry_run: bool,
        source: str | None,
        strict: bool,
        force: bool,
        allow_empty: bool,
        **own: Any,
    ) -> None:
        own |= {flag: without_login(text) for flag, text in own.items() if flag.endswith("namespace") and text}

        def one_round() -> None:
            nonlocal force
            live = settings if dry_run else for_live_graph(settings)
            found = _gather(read(live, **own), source, live)
            if dry_run:
                print_json_lines(found.events(now_micros()))
            else:
                plan = publish_round(settings, found, force=force, allow_empty=allow_empty)
                force = False
                _report(found, plan)
            if found.unknown and strict:
                raise StreamlineageError(f"lineage is unknown in {counted(len(found.unknown), 'place')}")

        if every is None:
            one_round()
        elif every:
            _repeat(one_round, every.total_seconds())
        else:
            raise click.UsageError("--every needs a time above 0, such as 15m")

    return run


def _gather(given: Findings | Sequence[Findings], source: str | None, settings: Settings) -> Round:
    sources = [given] if isinstance(given, Findings) else given
    found = gather([replace(each, source=source or each.source) for each in sources], settings.names)
    for where, reason in dict.fromkeys(found.unknown):
        _say(f"unknown: {where}: {reason}", logging.WARNING)
    return found


def _repeat(one_round: Callable[[], None], seconds: float) -> None:
    is_stopping = False

    def stop(*_: object) -> None:
        # A round may be cut short anywhere. The flag is for a driver that turns the interrupt into its own error.
        nonlocal is_stopping
        is_stopping = True
        raise KeyboardInterrupt

    before = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        with suppress(KeyboardInterrupt):
            while True:
                due = time.monotonic() + seconds
                try:
                    one_round()
                except (click.ClickException, MissingExtraError, BrokenPipeError):
                    raise
                except Exception as error:
                    is_our_fault = not isinstance(error, StreamlineageError)
                    log.error("%s (harvesting again every %s)", error, format_duration(seconds), exc_info=is_our_fault)
                if is_stopping:
                    return
                time.sleep(max(0.0, due - time.monotonic()))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _report(found: Round, plan: RoundPlan) -> None:
    for subject, source in list(plan.rivals.items())[:_MOST_NAMED]:
        job = "/".join(subject.name)
        _say(f"the job {job} replaces another of that name from the source {source}", logging.WARNING)
    if plan.keepers:
        _say(f"what has gone from here is kept, as {_listed(plan.keepers)} held it too; --force withdraws it")
    for source, (left, had) in plan.not_removed.items():
        _say(
            f"{left:,} of the {had:,} jobs of {source} have left it, which is more than a fifth, so what their runs "
            "showed stays: check the branch and the variables, or give --allow-removals if they are meant to go",
            logging.WARNING,
        )
    sources = _listed({source for _, source in found.sources})
    outcomes = {outcome: _amounts(plan, outcome) for outcome in get_args(RoundOutcome)}
    shown = [outcome for outcome in outcomes if outcomes[outcome] or outcome not in ("renewed", "kept", "removed")]
    seen = [f"{counted(len(plan.sightings), 'read')} seen"] if plan.sightings else []
    _say(f"{sources}: " + ", ".join([*(f"{outcomes[outcome] or 0} {outcome}" for outcome in shown), *seen]))
    if plan.emptied:
        raise StreamlineageError(
            f"{_listed(set(plan.emptied))} holds nothing, and held {plan.emptied.total():,} jobs and datasets, so none "
            "was withdrawn: check the source and any filters, or give --allow-empty if it is meant to be empty"
        )


def _amounts(plan: RoundPlan, outcome: RoundOutcome) -> str:
    counts = {kind: plan.outcomes[outcome, kind] for kind in ("job", "dataset")}
    return " and ".join(counted(count, kind) for kind, count in counts.items() if count)


def _listed(sources: set[str]) -> str:
    return ", ".join(sorted(sources)) if 0 < len(sources) <= _MOST_NAMED else counted(len(sources), "source")


def _say(text: str, level: int = logging.INFO) -> None:
    if logs_are_json():
        log.log(level, "%s", text)
    else:
        note(without_secrets(text))
