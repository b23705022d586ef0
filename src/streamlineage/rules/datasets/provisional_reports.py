"""Makes the reports of a *provisional write*: one that its dataset can take back if the run stops being evidence.

Some engines report a write before it is known to have worked, and their runs have `Hints.is_revocable`. So a write that
failed invents no table, column, drop or rename, however late the failure is learnt.
"""

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.datasets.reports import DatasetReport, Reports
from streamlineage.rules.events.observation import COMPLETE
from streamlineage.rules.metadata.merging import WRITER
from streamlineage.rules.runs.merging import MergedRun
from streamlineage.rules.stamps import stamp_of
from streamlineage.rules.storage.entries import encode


def provisional_reports(run: MergedRun, job: Name, run_id: str, again: bool = False) -> list[DatasetReport]:
    """Returns the reports that bring the datasets up to date with the run. `again` repeats unchanged ones too."""
    if not (run.hints and run.hints.is_revocable):
        return []
    time, reports = run.evidence_time(), Reports()
    if time != NEVER:
        for dataset in sorted({*run.outputs, *run.drops}.difference(run.hints.temporary)):
            metadata = {name: value for name, (_, value) in sorted(run.metadata.get(dataset, {}).items())}
            reports.add_metadata(dataset, WRITER, stamp_of(time, COMPLETE), metadata)
            reports[dataset].written = time if dataset in run.outputs else NEVER
            reports[dataset].dropped = run.drops.get(dataset, NEVER)
        for former, dataset in run.renames:
            reports.rename(former, dataset, time)
    revision, before = run.signal_state.provisional_writes if run.signal_state else (0, {})
    writes = {name: report for name, report in reports.items() if not report.is_bookkeeping}
    digests = {name: xxh3_64_intdigest(encode(report)) for name, report in writes.items()}
    if digests != before:
        run.signals().provisional_writes = (revision := revision + 1), digests
    elif not again:
        return []
    sent = [report for name, report in writes.items() if again or digests[name] != before.get(name)]
    sent += [DatasetReport(name, is_bookkeeping=True) for name in before if name not in writes]
    provisional = xxh3_128_hexdigest(encode((job, run_id))), revision, time
    links = [replace(report, references=0) for report in reports.values() if report.is_bookkeeping]
    return [replace(report, references=0, provisional=provisional) for report in sent] + links
