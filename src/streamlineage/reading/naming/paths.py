"""Recognises the parts of a path that mark a partition or a file of a dataset, and names that look temporary."""

import re

DATE = "{date}"
"""Stands for date folders in the middle of a path."""

_YEAR, _MONTH, _DAY = r"(?:19[7-9]|20\d)\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_TIME = r"(?:[T_ -]?(?:[01]\d|2[0-3])(?:[:_-]?[0-5]\d){0,2}(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)"
_STAMP = rf"{_YEAR}(?:[-_.]{_MONTH}[-_.]{_DAY}{_TIME}?|{_MONTH}{_DAY}{_TIME}?|-{_MONTH})"
_UUID = r"[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12}"
_PACKED = r"(?:\.(?:gz|bz2|zst|zstd|lz4|snappy|deflate))?"
_FORMAT = rf"{_PACKED}\.(?:parquet|orc|avro|csv|tsv|json|jsonl|ndjson|txt){_PACKED}"

_year = re.compile(_YEAR).fullmatch
_month = re.compile(r"0?[1-9]|1[0-2]").fullmatch
_small_number = re.compile(r"[0-5]?\d").fullmatch
_stamp = re.compile(rf"(?:\w+=)?{_STAMP}|year={_YEAR}", re.IGNORECASE).fullmatch
_smaller_unit = re.compile(r"(?:month|day|hour|hr|minute)=.+", re.IGNORECASE).fullmatch
_wildcard = re.compile(r"[*?]|\[[^\[\]]+\]|\{[\d,.-]+\}")
# A glob with a stem, such as `orders_*.csv`, picks one dataset out of several in a folder.
_stemless = re.compile(r"(?:part)?[\d_.Tt-]*(?:\.[a-z0-9{},]+)*").fullmatch
_part_file = re.compile(
    rf"""part-(?:[mr]-)?\d{{5}}(?:-[\w-]+)?(?:\.c\d+)?(?:{_FORMAT}|{_PACKED})  # Spark and Hadoop
    | (?: part[-._]\d+ | \d{{12}} | data_\d+_\d+_\d+ | {_STAMP} ){_FORMAT}     # Arrow, BigQuery, Snowflake, a day
    | (?: \d{{6}}_\d+(?:_copy_\d+)? | \d{{4}}_part_\d+ )(?:{_FORMAT}|{_PACKED})  # Hive and Redshift
    | [\d_-]{{0,30}}{_UUID}[\d_-]{{0,30}}{_PACKED}\.(?:parquet|orc|avro)        # Iceberg and others
    | [\w.-]+\+\d+\+\d{{10}}{_FORMAT}                                          # Kafka Connect
    | _SUCCESS | _(?:common_)?metadata""",
    re.IGNORECASE | re.VERBOSE,
).fullmatch
_unnamed_file = re.compile(rf"(?:data(?:[-_]\d+)?|\d+){_FORMAT}").fullmatch
_LOGS = ("_delta_log", "_spark_metadata")

_scratch_folder = re.compile(
    r"""[._]*(?:tmp|temp|temporary|scratch)(?:[-_.]?\d.*)? | [._]+(?:tmp|temp|staging)(?:[-_.].*)?
    | (?:tmp|temp)[-_].+ | .+[-_.](?:tmp|temp)(?:[-_]?\d+)? | \.(?:spark|hive)-?staging.* | \.spark-bigquery-.*""",
    re.IGNORECASE | re.VERBOSE,
).fullmatch
_scratch_table = re.compile(
    r"\#.+ | _*(?:tmp|temp)(?:[_\d].*)? | .+_(?:tmp|temp)(?:_?\d+)? | .+__dbt_(?:tmp|backup).*",
    re.IGNORECASE | re.VERBOSE,
).fullmatch
_has_uuid = re.compile(_UUID, re.IGNORECASE).search
_MANAGED = {"tables", "__unitystorage"}
"""The folders under which a catalog keeps lasting tables with random names."""


def whole_of(path: str) -> str:
    """Returns the path of the dataset that a glob, a part file or a date's folder belongs to."""
    folders = path.split("/")
    folders = folders[: next((at for at, folder in enumerate(folders) if at and folder in _LOGS), None)]
    dated = _dated(folders)
    end = len(folders)
    if end > 1 and _unnamed_file(folders[-1]) and (dated[-2] or folders[-2].find("=") > 0):
        end -= 1
    while end and (dated[end - 1] or _is_part(folders[end - 1])):
        end -= 1
    if not any(folders[:end]):
        # Nothing says that the dates at the top of a bucket or a disk are all one dataset.
        return path if any(dated) else "/"
    kept = (at for at in range(end) if not (at and dated[at] and dated[at - 1]))
    return "/".join(DATE if dated[at] else folders[at] for at in kept)


def before_year(path: str) -> str:
    """Returns a path up to the first folder that begins with a year.

    A pattern may hold too little of a date for `whole_of`.
    """
    return re.split(rf"/(?:\w+=)?{_YEAR}", path, maxsplit=1)[0]


def is_temporary_path(path: str) -> bool:
    folders = path.strip("/").split("/")
    # Lasting data is kept under /tmp too, in trials and on some clusters, so that alone proves nothing.
    own = folders[1:] if path.startswith("/tmp/") and len(folders) > 2 else folders
    return any(map(_scratch_folder, own)) or (bool(_has_uuid(path)) and _MANAGED.isdisjoint(folders))


def is_temporary_table(levels: list[str]) -> bool:
    return any(map(_scratch_table, levels[-2:])) or bool(_has_uuid(levels[-1]))


def _is_part(folder: str) -> bool:
    return not folder or folder.find("=") > 0 or _is_glob(folder) or bool(_part_file(folder))


def _is_glob(folder: str) -> bool:
    rest, wildcards = _wildcard.subn("", folder)
    return bool(wildcards and _stemless(rest))


def _dated(folders: list[str]) -> list[bool]:
    """Returns for each folder whether it spells a time.

    A year alone may be any number, so it needs a month after it.
    """
    dated: list[bool] = []
    for at, folder in enumerate(folders):
        after = folders[at + 1 : at + 3]
        if at and dated[-1] and (_small_number(folder) or _smaller_unit(folder) or _is_glob(folder)):
            dated.append(True)
        elif _year(folder) and after:
            dated.append(bool(_month(after[0])) or (len(after) == 2 and all(map(_is_glob, after))))
        else:
            dated.append(bool(_stamp(folder)))
    return dated
