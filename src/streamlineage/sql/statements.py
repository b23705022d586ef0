"""Sorts a script's statements: those that move no data, those to be traced, and those that cannot be."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import UnknownSqlError, guarded
from streamlineage.sql.parsing import UNPARSED, parse, parse_text
from streamlineage.sql.splitting import Piece, split

_MOVES_NO_DATA = re.compile(
    r"(GRANT|REVOKE|DENY|BEGIN|START|END|COMMIT|ROLLBACK|ABORT|SAVEPOINT|RELEASE|VACUUM|ANALY[SZ]E|SHOW|DESC|DESCRIBE"
    r"|COMMENT|EXPLAIN|LOCK|UNLOCK|PRAGMA|OPTIMIZE|MSCK|REINDEX|CLUSTER|CHECKPOINT|PRINT|LISTEN|UNLISTEN|NOTIFY|SET"
    r"|UNSET|RESET|DEALLOCATE|DISCARD|INSTALL|UNCACHE|REFRESH|FETCH|CLOSE|DECLARE|LIST|UPDATE STATISTICS"
    r"|LOAD(?! DATA)|USE (ROLE|WAREHOUSE|SECONDARY)|DROP(?! (\S+ )?(TABLE|VIEW))"
    r"|(CREATE|ALTER)( (?!TABLE |VIEW )\S+){0,4}? (INDEX|SCHEMA|DATABASE|SEQUENCE|ROLE|USER|TYPE|DOMAIN|EXTENSION"
    r"|POLICY|WAREHOUSE|SESSION|SYSTEM|STAGE|FORMAT|PRIVILEGES|STATISTICS|SECRET|TAG|SERVER))\b"
)
_HIDES_A_STATEMENT = re.compile(r"\b(INSERT|MERGE|SELECT|UPDATE(?! STATISTICS)|DELETE|EXEC|EXECUTE|CLONE)\b", re.I)
_RUNS_OTHER_SQL = re.compile(r"(EXEC|EXECUTE|CALL|DO|PREPARE)\b")
_CHANGES_COLUMNS = re.compile(
    r"\b(RENAME|SWAP|SWITCH|EXCHANGE|APPEND|SET\s+SCHEMA|CHANGE|TYPE\s.{1,200}?\sUSING|AS\s+(SELECT|WITH)"
    r"|(ADD|DROP)\s++(?!(CONSTRAINT|PRIMARY|FOREIGN|UNIQUE|CHECK|GENERATED|INDEX|KEY|DEFAULT|NOT)\b"
    r"|(IF (NOT )?EXISTS\s+)?PARTITION\b))",
    re.IGNORECASE | re.DOTALL,
)
_SEARCH_PATH = re.compile(
    r"SET\s+(?:SESSION\s+|LOCAL\s+)?(?:search_path|schema)\b\s*(?:=|TO\b)?(.*)|(?:RESET\s+search_path)\b()"
    r"|ALTER\s+SESSION\s+SET\s+current_schema\s*=(.*)|SELECT\s+(?:pg_catalog\.)?set_config\('search_path',(.*),.*",
    re.IGNORECASE | re.DOTALL,
)
_ENDS_A_VALUE = (TokenType.STRING, TokenType.NUMBER, TokenType.VAR, TokenType.R_PAREN)
_TEMPORARY = re.compile(r"CREATE\b[\w\s]*?\b(?:TEMP|TEMPORARY|VOLATILE)\s+\w+\s+(?:IF NOT EXISTS\s+)?(\w+)", re.I)


@dataclass
class Statement:
    line: int
    comments: list[str]
    tree: exp.Expr | None = None
    search_path: list[str] | None = None
    """The schemas that it sets. None of them means the default."""
    problem: str | None = None
    temporary: str | None = None
    """The temporary table that a statement with a problem makes, lest it be taken for a real one."""
    variables: list[str] = field(default_factory=list)


def statements(sql: str, language: Language) -> Iterator[Statement]:
    for piece in split(sql, language):
        try:
            with guarded():
                found = _read(piece, language)
        except UnknownSqlError as error:
            start = piece.text[:500] if piece.tokens else ""
            made = _TEMPORARY.match(start)
            name = language.fold(made[1]) if made else None
            found = [
                Statement(piece.line, piece.comments, problem=str(error), temporary=name, variables=_declared(start))
            ]
        yield from found


def _read(piece: Piece, language: Language) -> list[Statement]:
    if piece.problem:
        raise UnknownSqlError(piece.problem)
    opening, text = piece.opening(), piece.text
    if _has_template_logic(piece):
        raise UnknownSqlError("a template decides what the statement is")
    if _RUNS_OTHER_SQL.match(opening) or re.match(r"EXPLAIN\b[^;]{0,40}\bANALY[SZ]E", text, re.IGNORECASE):
        raise UnknownSqlError("the statement runs SQL that is dynamic or kept elsewhere")
    if path := _SEARCH_PATH.fullmatch(text):
        return [Statement(piece.line, piece.comments, search_path=_schemas("".join(path.groups("")), language))]
    if (rewritten := _rewritten(text, language)) is not None:
        return [Statement(piece.line, piece.comments, parse_text(each, language)) for each in rewritten]
    if _MOVES_NO_DATA.match(opening):
        # A variable may be set from a query, and T-SQL needs no semicolon before the next statement.
        is_suspect = opening.startswith(("SET", "DECLARE", "CREATE")) or language.is_a("tsql")
        is_about_rights = re.search(r"^(GRANT|REVOKE|DENY)|POLICY", opening)
        if is_suspect and not is_about_rights and _HIDES_A_STATEMENT.search(re.sub(r"'[^']*'", "", text)):
            raise UnknownSqlError("the statement holds another, which is not followed")
        return [Statement(piece.line, piece.comments, variables=_declared(text))]
    if opening.startswith("ALTER") and not _CHANGES_COLUMNS.search(text):
        return [Statement(piece.line, piece.comments)]
    tokens = _without_psql_quoting(piece.tokens) if language.is_a("postgres") else piece.tokens
    tree = parse(tokens, piece.sql, language)
    if isinstance(tree, exp.Command):
        raise UnknownSqlError(UNPARSED)
    return [Statement(piece.line, piece.comments, tree)]


def _declared(text: str) -> list[str]:
    declared = re.match(r"DECLARE\s+(\w+(?:\s*,\s*\w+)*)", text, re.IGNORECASE)
    return re.findall(r"\w+", declared[1]) if declared else []


def _without_psql_quoting(tokens: list[Token]) -> list[Token]:
    """psql's `:'day'` is a value, so a plain string has the same lineage."""
    kinds = [None, *(token.token_type for token in tokens), None]
    return [
        token
        for before, token, after in zip(kinds, tokens, kinds[2:], strict=False)
        if (token.token_type, after) != (TokenType.COLON, TokenType.STRING) or before in _ENDS_A_VALUE
    ]


def _rewritten(text: str, language: Language) -> list[str] | None:
    """Forms that sqlglot does not parse, as statements that have the same lineage."""

    def match(pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL)

    if found := match(r"RENAME\s+(?:TABLE\s+)?(.*)"):
        return ["ALTER TABLE " + re.sub(r"(?i)\sTO\s", " RENAME TO ", pair) for pair in found[1].split(",")]
    if found := match(r"(ALTER\s+(?:TABLE|VIEW)\s+(?:\S+\.)?([^\s.]+))\s+SET\s+SCHEMA\s+(\S+)"):
        return [f"{found[1]} RENAME TO {found[3]}.{found[2]}"]
    if found := match(r"(CREATE\s+MATERIALIZED\s+VIEW\s.*)\sWITH\s+(?:NO\s+)?DATA"):
        return [found[1]]
    if found := match(r"(CREATE\s[\w\s]{0,30}?\bVIEW\s.*)\sWITH\s+(?:(?:LOCAL|CASCADED)\s+)?CHECK\s+OPTION"):
        return [found[1]]
    if found := match(r"(?:REPLACE|UPSERT)(\s+INTO\b.*)"):
        return [f"INSERT{found[1]}"]
    if found := match(r"UNLOAD\s*\(\s*'((?:[^']|'')*+)'\s*\)\s*TO\s+('[^']*').*"):
        query = found[1].replace("''", "'")
        return [f"COPY ({query}) TO {found[2]}"]
    if found := match(r"IF\s+OBJECT_ID\s*\([^)]*\)\s+IS\s+NOT\s+NULL\s+(DROP\s+(?:TABLE|VIEW)\s.*)"):
        return [found[1]]
    if language.is_a("tsql") and (found := match(r"DECLARE\s+@(\w+)\s+(?:AS\s+)?TABLE\b(.*)")):
        return [f"CREATE TABLE @{found[1]} {found[2]}"]
    return None


def _has_template_logic(piece: Piece) -> bool:
    return any(token.token_type == TokenType.BLOCK_START for token in piece.tokens)


def _schemas(value: str, language: Language) -> list[str]:
    schemas = []
    for part in value.replace("'", "").split(","):
        name = part.strip().strip('"')
        if name.lower() not in ("", "default", "$user", "pg_catalog", "pg_temp"):
            is_name = re.fullmatch(r"\w+", name) or re.fullmatch(r'"[\w -]+"', part.strip())
            schemas.append(language.fold(name, quoted='"' in part) if is_name else "{}")
    return schemas
