"""Sorts a script's statements: those that move no data, those to be traced, and those that cannot be."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from streamlineage.sql.bodies import INTO_VARIABLE, NOT_FOLLOWED, body_of
from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import UnknownSqlError, guarded, spend
from streamlineage.sql.parsing import UNPARSED, parse, parse_text
from streamlineage.sql.rewriting import rewritten
from streamlineage.sql.splitting import Piece, split
from streamlineage.sql.tokens import word_of

_MOVES_NO_DATA = re.compile(
    r"(GRANT|REVOKE|DENY|BEGIN|START|END|COMMIT|ROLLBACK|ABORT|SAVEPOINT|RELEASE|VACUUM|ANALY[SZ]E|SHOW|DESC|DESCRIBE"
    r"|COMMENT|EXPLAIN|LOCK|UNLOCK|PRAGMA|OPTIMIZE|MSCK|REINDEX|CLUSTER|CHECKPOINT|PRINT|LISTEN|UNLISTEN|NOTIFY|SET"
    r"|UNSET|RESET|DEALLOCATE|DISCARD|INSTALL|UNCACHE|REFRESH|FETCH|CLOSE|DECLARE|LIST|UPDATE STATISTICS"
    r"|LOAD(?! DATA| XML)|USE (ROLE|WAREHOUSE|SECONDARY)|DROP(?! (\S+ )?(TABLE|VIEW))"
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
_ANOTHER_STATEMENT = re.compile(
    r"\s(INSERT\s++(INTO|OVERWRITE)|MERGE\s++INTO|DELETE\s++FROM|UPDATE\s++\S++\s++SET|TRUNCATE\s++TABLE"
    r"|(?<=\n)CREATE\s++(\w++\s++){0,3}(TABLE|VIEW)\s++(?!TO\b))",
    re.IGNORECASE,
)
_MOVES_TABLES = re.compile(
    r"ALTER (SCHEMA|DATABASE) .*\b(RENAME|SWAP)\b"
    r"|ALTER TABLE .*(?<!NO) (INHERIT|(ATTACH|DETACH|REPLACE|MOVE) PART\w*)\b"
    r"|COPY FROM DATABASE"
)
_STAGE = re.compile(
    r"CREATE\s[\w\s]{0,30}?\bSTAGE\s+(?:IF\s+NOT\s+EXISTS\s+)?(\S++).*?\bURL\s*+=\s*+'([^']*)'", re.I | re.S
)
_TEMPORARY = re.compile(r"CREATE\b[\w\s]*?\b(?:TEMP|TEMPORARY|VOLATILE)\s+\w+\s+(?:IF NOT EXISTS\s+)?(\w+)", re.I)


@dataclass
class Statement:
    """One statement of a script: a syntax tree to trace, a change of the session, a body, or a problem."""

    line: int
    comments: list[str]
    tree: exp.Expr | None = None
    search_path: list[str] | None = None
    """The schemas that it makes the search path. An empty list means the default."""
    problem: str | None = None
    temporary: str | None = None
    """The temporary table that a statement with a problem makes, lest it be taken for a real one."""
    variables: list[str] = field(default_factory=list)
    stage: tuple[str, str] | None = None
    """The name and URL of the stage that it makes."""
    body: "list[Statement] | None" = None
    """The statements of a procedure or block."""
    is_definition: bool = False
    """Whether its body runs at another time, so that the temporary tables that it makes are not the script's."""
    is_conditional: bool = False
    idle_text: str | None = None
    """The text of a statement that is not traced as it moves no data. It may still change a type."""


def statements(sql: str, language: Language, *, follows_bodies: bool = False) -> Iterator[Statement]:
    """Yields a script's statements.

    A procedure's body says what may run some day, so `follows_bodies` is only for a caller that declares lineage.
    """
    for piece in split(sql, language):
        try:
            with guarded():
                found = _read(piece, language, follows_bodies)
        except UnknownSqlError as error:
            start = piece.text[:500] if piece.tokens else ""
            made = _TEMPORARY.match(start)
            name = language.fold(made[1]) if made else None
            found = [
                Statement(piece.line, piece.comments, problem=str(error), temporary=name, variables=_declared(start))
            ]
        yield from found


def _read(piece: Piece, language: Language, follows_bodies: bool) -> list[Statement]:
    if piece.problem:
        raise UnknownSqlError(piece.problem)
    opening, text = piece.opening(), piece.text
    if _has_template_logic(piece):
        raise UnknownSqlError("a template decides what the statement is")
    if (others := rewritten(text, language)) is not None:
        return [Statement(piece.line, piece.comments, _known(parse_text(each, language))) for each in others]
    if piece.is_body:
        if not follows_bodies:
            raise UnknownSqlError(NOT_FOLLOWED)
        return [_with_body(piece, language)]
    if _RUNS_OTHER_SQL.match(opening) or re.match(r"EXPLAIN\b[^;]{0,40}\bANALY[SZ]E", text, re.IGNORECASE):
        raise UnknownSqlError("the statement runs SQL that is dynamic or kept elsewhere")
    if _MOVES_TABLES.match(opening):
        raise UnknownSqlError("the statement moves whole tables or partitions, which is not followed")
    is_idle = _MOVES_NO_DATA.match(opening) or (opening.startswith("ALTER") and not _CHANGES_COLUMNS.search(text))
    if is_idle and not opening.startswith(("EXPLAIN", "DESC", "SHOW")) and _holds_another(piece):
        raise UnknownSqlError("the statement holds another, which is not followed: is a semicolon missing?")
    if path := _SEARCH_PATH.fullmatch(text):
        return [Statement(piece.line, piece.comments, search_path=_schemas("".join(path.groups("")), language))]
    if stage := _STAGE.match(text):
        return [Statement(piece.line, piece.comments, stage=(stage[1], stage[2]))]
    if _MOVES_NO_DATA.match(opening):
        # A variable may be set from a query, and T-SQL needs no semicolon before the next statement.
        is_suspect = opening.startswith(("SET", "DECLARE", "CREATE")) or language.is_a("tsql")
        is_about_rights = re.search(r"^(GRANT|REVOKE|DENY)|POLICY", opening)
        if is_suspect and not is_about_rights and _HIDES_A_STATEMENT.search(re.sub(r"'[^']*'", "", text)):
            raise UnknownSqlError("the statement holds another, which is not followed")
        return [Statement(piece.line, piece.comments, variables=_declared(text), idle_text=text)]
    if is_idle:
        return [Statement(piece.line, piece.comments, idle_text=text)]
    return [Statement(piece.line, piece.comments, _known(parse(piece.tokens, piece.sql, language)))]


def _known(tree: exp.Expr) -> exp.Expr:
    if isinstance(tree, exp.Command):
        raise UnknownSqlError(UNPARSED)
    return tree


def _holds_another(piece: Piece) -> bool:
    lines = [piece.tokens[0].line, *(token.line for token in piece.tokens)]
    words = ("\n" * (token.line > line) + word_of(token) for line, token in zip(lines, piece.tokens, strict=False))
    return _ANOTHER_STATEMENT.search(" ".join(words).replace(" . ", ".")) is not None


def _with_body(piece: Piece, language: Language) -> Statement:
    body, found = body_of(piece.text, language), []
    first = piece.line + body.lines_before
    for inner in body.statements():
        spend(len(body.text) // 100)
        line = first + body.text.count("\n", 0, inner.start)
        if inner.problem:
            found.append(Statement(line, [], problem=inner.problem))
        for each in statements(inner.text, language):
            each.line, each.is_conditional = line + each.line - 1, inner.is_conditional
            # Only in T-SQL does a body's SELECT INTO make a table.
            if each.tree and each.tree.find(exp.Into) and not language.is_a("tsql"):
                each.tree = each.tree.transform(lambda node: None if isinstance(node, exp.Into) else node)
                found.append(Statement(each.line, [], problem=INTO_VARIABLE))
            found.append(each)
    return Statement(
        piece.line,
        piece.comments,
        variables=body.variables,
        body=found,
        is_definition=piece.opening().startswith(("CREATE", "ALTER")),
    )


def _declared(text: str) -> list[str]:
    declared = re.match(r"DECLARE\s+(\w+(?:\s*,\s*\w+)*)", text, re.IGNORECASE)
    return re.findall(r"\w+", declared[1]) if declared else []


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
