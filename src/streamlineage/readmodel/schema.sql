-- How far each topic has been read. These two change in the same transaction as the records.
CREATE TABLE topics (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    current_at REAL NOT NULL,    -- when the database last held all that the topic did, in seconds
    run_retention REAL NOT NULL  -- in seconds: older runs have been deleted
);
CREATE TABLE positions (topic TEXT, number INTEGER, next_offset INTEGER NOT NULL, PRIMARY KEY (topic, number));

-- Each name of a dataset or job that some record uses. An id is never used again, so readers may cache by it.
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    type TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    document INTEGER  -- where search finds its text, if that is not under its own id
);
CREATE INDEX nodes_in_order ON nodes (type, namespace, name, document);
CREATE INDEX nodes_by_name ON nodes (name, namespace, type);
CREATE INDEX nodes_by_document ON nodes (document) WHERE document IS NOT NULL;

-- The datasets and jobs topics. Every `value` below is the record as JSON, with each field of this release.
CREATE TABLE descriptions (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE INDEX descriptions_expected ON descriptions (id) WHERE instr(value, CAST('"expect_every":"' AS BLOB));
CREATE INDEX descriptions_by_pipeline ON descriptions (json_extract(CAST(value AS TEXT), '$.pipeline'))
    WHERE instr(value, '"pipeline":{');
-- For a dataset record with a symlink, a rename or a DROP: each name that it mentions, its own too. `has_end`
-- says that it has a rename or a DROP.
CREATE TABLE aliases (node INTEGER, record INTEGER, has_end INTEGER NOT NULL, PRIMARY KEY (node, record)) WITHOUT ROWID;
CREATE INDEX aliases_by_record ON aliases (record);

CREATE TABLE edges (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL, target INTEGER NOT NULL, is_declared INTEGER, value BLOB NOT NULL
);
CREATE UNIQUE INDEX edges_by_source ON edges (source, target);
CREATE INDEX edges_by_target ON edges (target, source);
CREATE INDEX edges_declared ON edges (source, target) WHERE is_declared;
-- What a walk needs of each edge: a JSON array of its two ends and its decoding.EdgeDetails. Either way round, a node's
-- edges stand together.
CREATE TABLE edge_details (
    source INTEGER, target INTEGER, details BLOB NOT NULL, PRIMARY KEY (source, target)
) WITHOUT ROWID;
CREATE INDEX edge_details_by_target ON edge_details (target, source, details);

CREATE TABLE columns (
    id INTEGER PRIMARY KEY, job INTEGER NOT NULL, output INTEGER NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL
);
CREATE UNIQUE INDEX columns_by_job ON columns (job, output, name);
CREATE INDEX columns_by_output ON columns (output);
-- Column lineage turned round: from an input's column to the records that cite it.
CREATE TABLE column_inputs (
    dataset INTEGER, name TEXT, job INTEGER, output INTEGER, output_column TEXT,
    PRIMARY KEY (dataset, name, job, output, output_column)
) WITHOUT ROWID;
-- What a walk needs of a write's column records: see summaries.py. It holds the bits of qualities.py, so change
-- this comment if they change: that makes every file anew.
CREATE TABLE column_summaries (id INTEGER PRIMARY KEY, job INTEGER NOT NULL, output INTEGER NOT NULL, summary BLOB NOT NULL);
CREATE UNIQUE INDEX column_summaries_by_job ON column_summaries (job, output);
-- The lineages that have a dataset as an input, and the columns that any names in it. A row goes with its last use.
CREATE TABLE citations (
    dataset INTEGER, job INTEGER, output INTEGER, uses INTEGER NOT NULL, PRIMARY KEY (dataset, job, output)
) WITHOUT ROWID;
CREATE TABLE named_columns (
    dataset INTEGER, name TEXT, uses INTEGER NOT NULL, PRIMARY KEY (dataset, name)
) WITHOUT ROWID;
-- The names in a dataset's schema, as a JSON array. `width` is their number if they include all its named_columns and
-- none has a dot, and else 0.
CREATE TABLE schemas (dataset INTEGER PRIMARY KEY, width INTEGER NOT NULL, names TEXT NOT NULL);

-- Times are microseconds since 1970.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    run_id TEXT NOT NULL,
    began INTEGER NOT NULL,
    ended INTEGER NOT NULL,     -- its last event
    observed INTEGER NOT NULL,  -- when a worker last had news of it
    progress INTEGER NOT NULL,  -- bits: started, ended, streaming
    state TEXT,
    outcome TEXT,
    value BLOB NOT NULL
);
CREATE UNIQUE INDEX runs_by_id ON runs (job, run_id);
CREATE INDEX runs_by_end ON runs (job, ended);
CREATE INDEX runs_by_start ON runs (began, job);
CREATE INDEX runs_by_age ON runs (observed, job, progress);
CREATE INDEX runs_failed ON runs (job, ended) WHERE outcome = 'failed';
-- Each dataset that a run names. `kind` and `flags` are UseKind and UseFlag, and `time` is as UseKind says.
CREATE TABLE run_datasets (
    dataset INTEGER, kind INTEGER, time INTEGER, run INTEGER, ended INTEGER, flags INTEGER, version TEXT,
    PRIMARY KEY (dataset, kind, time, run)
) WITHOUT ROWID;
CREATE INDEX run_datasets_by_end ON run_datasets (dataset, ended);
CREATE INDEX run_datasets_by_version ON run_datasets (dataset, kind, version, time) WHERE version IS NOT NULL;
-- The flags: streaming, failed check, rename, failed run.
CREATE INDEX run_datasets_flagged ON run_datasets (dataset, kind, time, run, flags) WHERE flags != 0;
-- The writes again, with all that lateness needs, so that one short pass covers them. `time` is the run's evidence time.
CREATE TABLE writes (
    dataset INTEGER, time INTEGER, run INTEGER, job INTEGER NOT NULL, began INTEGER NOT NULL, is_stream INTEGER NOT NULL,
    PRIMARY KEY (dataset, time, run)
) WITHOUT ROWID;
-- So that a scrape counts a million runs without visiting them.
CREATE TABLE run_counts (
    hour INTEGER, namespace TEXT, progress INTEGER, runs INTEGER NOT NULL, PRIMARY KEY (hour, namespace, progress)
) WITHOUT ROWID;

-- The changes topic: see changes.py. `job` and `dataset` are 0 where they do not apply, and `name` is a column's.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,  -- the offset
    job INTEGER NOT NULL,
    dataset INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    time INTEGER NOT NULL,   -- from when it counts
    run_id TEXT,
    is_undone INTEGER NOT NULL,
    value BLOB NOT NULL
);
CREATE INDEX changes_by_aspect ON changes (job, dataset, kind, name, time);
CREATE INDEX changes_by_dataset ON changes (dataset, kind, time);
CREATE INDEX changes_by_time ON changes (time);
CREATE INDEX changes_by_run ON changes (run_id) WHERE run_id IS NOT NULL;
-- Each dataset that a change names as a column's source, or as another name.
CREATE TABLE change_mentions (node INTEGER, change INTEGER, PRIMARY KEY (node, change)) WITHOUT ROWID;

-- Search: see search_index.py. The text is as folding.py leaves it.
CREATE TABLE unindexed (id INTEGER PRIMARY KEY);
CREATE TABLE documents (id INTEGER PRIMARY KEY, names TEXT NOT NULL, words TEXT NOT NULL);
CREATE VIRTUAL TABLE names_index USING fts5 (
    names, content='', tokenize='trigram case_sensitive 1', detail=none, columnsize=0
);
CREATE VIRTUAL TABLE words_index USING fts5 (
    words, content='', tokenize='trigram case_sensitive 1', detail=none, columnsize=0
);
