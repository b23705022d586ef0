"""Rewrites statements that sqlglot does not parse as others that have the same lineage."""

import re

from streamlineage.sql.dialects import Language

_PART = r'(?:[\w$#@]++|"[^"]*+"|`[^`]*+`|\[[^\]]*+\])'
_NAME = rf"({_PART}(?:\.{{1,2}}{_PART}){{0,3}})"
_ALTER = rf"ALTER TABLE (?:IF EXISTS )?(?:ONLY )?{_NAME}(?: ON CLUSTER \S+)?"
_PARTITION = r"(?:SUB)?PARTITION\b.{1,500}?"
_PATH = r"N?('[^']*')"
_INTO_FIRST = r"INSERT INTO \1 BY NAME SELECT * FROM \2"
_INTO_SECOND = r"INSERT INTO \2 BY NAME SELECT * FROM \1"
_SWAP = [r"INSERT INTO \1 SELECT * FROM \2", r"INSERT INTO \2 SELECT * FROM \1"]
_CHANGES_ROWS = r"DELETE FROM \1 WHERE 1 = 1"

# The dialects in which it holds, or all; the form, where a space is any white space; and what stands for it.
_FORMS: list[tuple[str, str, list[str]]] = [
    ("", r"(ALTER (?:TABLE|VIEW) (?:[^\s.]++\.){0,2}([^\s.]+)) SET SCHEMA (\S+)", [r"\1 RENAME TO \3.\2"]),
    ("", r"(CREATE MATERIALIZED VIEW\s.*)\sWITH (?:NO )?DATA", [r"\1"]),
    ("", r"(CREATE\s[\w\s]{0,30}?\bVIEW\s.*)\sWITH (?:(?:LOCAL|CASCADED) )?CHECK OPTION", [r"\1"]),
    ("", r"(?:REPLACE|UPSERT)( INTO\b.*)", [r"INSERT\1"]),
    ("", r"REPLACE (TABLE|VIEW) (.*)", [r"CREATE OR REPLACE \1 \2"]),
    ("mysql", r"REPLACE (.*)", [r"INSERT \1"]),
    ("", r"IF OBJECT_ID\s*\([^)]*\) IS NOT NULL (DROP (?:TABLE|VIEW) \S+)", [r"\1"]),
    ("tsql", r"DECLARE @(\w+) (?:AS )?TABLE\b(.*)", [r"CREATE TABLE @\1 \2"]),
    ("", rf"REFRESH MATERIALIZED VIEW (?:CONCURRENTLY )?{_NAME}(?: WITH (?:NO )?DATA)?", [_CHANGES_ROWS]),
    ("", rf"{_ALTER} TRUNCATE {_PARTITION}", [_CHANGES_ROWS]),
    # Hive moves a partition one way. The others swap it with the table.
    ("hive", rf"{_ALTER} EXCHANGE {_PARTITION}\bWITH TABLE {_NAME}", [_INTO_FIRST]),
    ("", rf"{_ALTER} EXCHANGE {_PARTITION}\bWITH TABLE {_NAME}[\w\s]*", _SWAP),
    ("tsql", rf"{_ALTER} SWITCH (?:{_PARTITION}\s)?TO {_NAME}(?: PARTITION\b[^\n]*)?", [_INTO_SECOND]),
    ("redshift", rf"{_ALTER} APPEND FROM {_NAME}(?: IGNOREEXTRA| FILLTARGET)?", [_INTO_FIRST]),
    ("postgres", rf"{_ALTER} ATTACH PARTITION {_NAME} (?:FOR VALUES|DEFAULT)\b.*", [_INTO_FIRST]),
    ("clickhouse", rf"{_ALTER} (?:ATTACH|REPLACE) {_PARTITION}\sFROM {_NAME}", [_INTO_FIRST]),
    ("clickhouse", rf"{_ALTER} MOVE {_PARTITION}\sTO TABLE {_NAME}", [_INTO_SECOND]),
    ("clickhouse", rf"{_ALTER} UPDATE (.*)", [r"UPDATE \1 SET \2"]),
    ("clickhouse", rf"{_ALTER} DELETE (WHERE\b.*)", [r"DELETE FROM \1 \2"]),
    ("clickhouse", rf"EXCHANGE TABLES {_NAME} AND {_NAME}(?: ON CLUSTER \S+)?", [r"ALTER TABLE \1 SWAP WITH \2"]),
    ("", rf"(CREATE (?:OR REPLACE )?TABLE (?:IF NOT EXISTS )?{_NAME}) DEEP (CLONE\b.*)", [r"\1 \3"]),
    ("bigquery", r"CREATE SNAPSHOT (TABLE\b.*)", [r"CREATE \1"]),
    ("tsql", rf"BULK INSERT {_NAME} FROM {_PATH}(?:\s*WITH\s*\([^\0]*\))?", [r"COPY INTO \1 FROM \2"]),
    (
        "mysql",
        rf"LOAD (?:DATA|XML) (?:\w+ ){{0,2}}INFILE {_PATH} (?:\w+ )?INTO TABLE {_NAME}(?!.*\bSELECT\b).*",
        [r"COPY \2 FROM \1"],
    ),
    ("hive", rf"IMPORT (?:EXTERNAL )?TABLE {_NAME} FROM {_PATH}", [r"COPY \1 FROM \2"]),
    ("hive", rf"EXPORT TABLE {_NAME} TO {_PATH}", [r"COPY \1 TO \2"]),
    ("athena", rf"UNLOAD\s*(\(.*\))\s*+TO {_PATH}.*", [r"COPY \1 TO \2"]),
]
_FLAGS = re.IGNORECASE | re.DOTALL
_COMPILED = [(dialect, re.compile(form.replace(" ", r"\s++"), _FLAGS), others) for dialect, form, others in _FORMS]


def rewritten(text: str, language: Language) -> list[str] | None:
    """Returns the statements that stand for this one, or None if it needs no rewriting."""
    if found := re.fullmatch(r"RENAME\s+(?:TABLE\s+)?(.*)", text, _FLAGS):
        return ["ALTER TABLE " + re.sub(r"(?i)\sTO\s", " RENAME TO ", pair) for pair in found[1].split(",")]
    if found := re.fullmatch(r"UNLOAD\s*\(\s*'((?:[^']|'')*+)'\s*\)\s*TO\s+('[^']*').*", text, _FLAGS):
        query = found[1].replace("''", "'")
        return [f"COPY ({query}) TO {found[2]}"]
    for dialect, form, others in _COMPILED:
        if (not dialect or language.is_a(dialect)) and (found := form.fullmatch(text)):
            return [found.expand(each) for each in others]
    return None
