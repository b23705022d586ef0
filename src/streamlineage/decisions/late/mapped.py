"""What the failed instances of a mapped task should have written, where they name no output.

A round is a job's runs under one parent run. The instances of a round each write a table of their own, so one's failure
says nothing of the job's other outputs.
"""

from collections.abc import Iterable, Sequence

from streamlineage.decisions.late.attempts import LoadAttempt
from streamlineage.records.decoded import Name


def outputs_of_failures(newest_first: Iterable[LoadAttempt]) -> dict[str, set[Name]]:
    """By run id, for each such failure that stands in a job's newest round. The set is empty if nothing tells.

    An instance is taken to write what the one with the same inputs wrote in the round before.
    """
    latest, before = _last_two_rounds(newest_first)
    done, done_before = _writing(latest), _writing(before)
    written, written_before = ({name for run in runs for name in run.outputs} for runs in (done, done_before))
    has_instances = any(run.outputs != runs[0].outputs for runs in (done, done_before) for run in runs)
    found = {}
    for failure in (run for run in latest if run.outcome == "failed" and not run.outputs):
        # A success that began after the failure may be its retry. One that began before is another instance.
        later = [run for run in done if run.began >= failure.time]
        if not has_instances and len(later) == len(done):
            continue
        inputs = set(failure.inputs)
        alike = {frozenset(run.outputs) for run in done_before if inputs and set(run.inputs) == inputs}
        guess = set(alike.pop()) if len(alike) == 1 else set()
        is_made_good = guess <= written if guess else later and written_before and written_before <= written
        if not is_made_good:
            found[failure.run_id] = guess
    return found


def _last_two_rounds(newest_first: Iterable[LoadAttempt]) -> tuple[list[LoadAttempt], list[LoadAttempt]]:
    rounds: dict[str, list[LoadAttempt]] = {}
    for run in newest_first:
        if run.parent is None or (run.parent not in rounds and len(rounds) == 2):
            break
        rounds.setdefault(run.parent, []).append(run)
    found = iter(rounds.values())
    return next(found, []), next(found, [])


def _writing(runs: Sequence[LoadAttempt]) -> list[LoadAttempt]:
    return [run for run in runs if run.outcome == "succeeded" and run.outputs]
