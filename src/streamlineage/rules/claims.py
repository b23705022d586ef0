"""What a revocable run tells the datasets that it writes: said once it is evidence, and taken back if it stops.

So a write that failed invents no table, column, drop or rename, however late the failure is learnt.
"""

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.entries import encode
from streamlineage.rules.observation import COMPLETE
from streamlineage.rules.reports import Report, Reports
from streamlineage.rules.runs import Run
from streamlineage.rules.stamps import stamp_of
from streamlineage.rules.statements import WRITER


def claims_of(run: Run, job: Name, run_id: str, again: bool = False) -> list[Report]:
    """The reports that bring the datasets up to date with the run. `again` repeats those that have not changed."""
    if not (run.hints and run.hints.is_revocable):
        return []
    time, reports = run.evidence_time(), Reports()
    if time != NEVER:
        for dataset in sorted({*run.outputs, *run.drops}.difference(run.hints.temporary)):
            said = {name: value for name, (_, value) in sorted(run.said.get(dataset, {}).items())}
            reports.say(dataset, WRITER, stamp_of(time, COMPLETE), said)
            reports[dataset].written = time if dataset in run.outputs else NEVER
            reports[dataset].dropped = run.drops.get(dataset, NEVER)
        for former, dataset in run.renames:
            reports.rename(former, dataset, time)
    revision, before = run.signalled.claims if run.signalled else (0, {})
    claims = {name: report for name, report in reports.items() if not report.is_aside}
    digests = {name: xxh3_64_intdigest(encode(report)) for name, report in claims.items()}
    if digests != before:
        run.signals().claims = (revision := revision + 1), digests
    elif not again:
        return []
    sent = [report for name, report in claims.items() if again or digests[name] != before.get(name)]
    sent += [Report(name, is_aside=True) for name in before if name not in claims]
    claim = xxh3_128_hexdigest(encode((job, run_id))), revision, time
    links = [replace(report, mentions=0) for report in reports.values() if report.is_aside]
    return [replace(report, mentions=0, claim=claim) for report in sent] + links
