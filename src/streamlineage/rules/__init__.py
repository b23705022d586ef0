"""The lineage rules: how events become the graph. Nothing here touches Kafka, a file or a clock.

Start at `fold.py`, which applies an event to its job, and `datasets/merge.py`, which applies reports to a dataset. Each
folder imports only from those below it:

    jobs/         a job's state and record, and what is excluded from its lineage
    edges/        which runs and declarations give a job's edges, and the edge and column records
    datasets/     a dataset's state and record, merged from reports
    runs/         a run, merged from its events, and the lineage that it gives
    correlation/  folds that compare the events of several jobs or runs, and send signals to the jobs
    events/       what the rules are given: observations, hints and signals
    metadata/     descriptions, owners, tags and schemas, and whose value wins
    storage/      state entries, and sorted tables that are stored in pages

docs/architecture.md defines the words that they share.
"""
