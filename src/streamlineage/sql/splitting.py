"""Splits a script into its statements, so that one that cannot be parsed costs no other."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from streamlineage.sql.bodies import TRANSACTION
from streamlineage.sql.dialects import Language
from streamlineage.sql.names import PLACEHOLDER
from streamlineage.sql.parsing import MAX_STATEMENT_CHARACTERS, TOO_LONG, UNCLOSED
from streamlineage.sql.tokens import word_of

_BATCH_END = ";;"
_COMMENT = re.compile(r"(?:--|/\*|#|//)[ \t]*streamlineage:(.*?)(?:\*/|$)", re.MULTILINE | re.IGNORECASE)
_COPIED_ROWS = re.compile(
    r"^(copy\b(?:(?!\ncopy\b)[^;]){0,20000}?\bfrom stdin\b[^;\n]{0,500};)(.*?)(^\\\.$|\Z)", re.I | re.M | re.S
)
_PSQL = re.compile(r"^[ \t]*\\(c|connect|copy|ir?|include\w*|p?set|unset|q?echo|timing|(?:un)?restrict)\b(.*)", re.M)
_ROUTINE = re.compile(
    r"(CREATE|ALTER)( (?!TABLE |VIEW |AS )\S+){0,8}? (PROCEDURE|PROC|FUNCTION|TRIGGER|PACKAGE|TASK|EVENT|MACRO)\b"
)
_LOOPS = {"IF", "LOOP", "WHILE", "REPEAT", "FOR"}
_OPENERS = {"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "DROP", "TRUNCATE", "EXEC", "EXECUTE", "IF"}
_CONTINUED = {"UNION", "ALL", "EXCEPT", "INTERSECT", "AS", "FOR", "ON"}
_BLOCK = re.compile(r"(IF|ELSE|WHILE|FOR|LOOP|REPEAT|DO) ")
_MYSQL_CODE = re.compile(
    r"/\*!\d*+(\s*+(?:CREATE|DEFINER|VIEW|TRIGGER|INSERT|DROP)\b(?:(?!/\*!|\*/).)*+)\*/", re.I | re.S
)


@dataclass
class Piece:
    """A statement, not yet parsed."""

    line: int
    sql: str
    """The whole script, to which the tokens point."""
    tokens: list[Token]
    comments: list[str] = field(default_factory=list)
    """What follows `streamlineage:` in comments before or within it."""
    problem: str | None = None
    is_body: bool = False
    """Whether it holds other statements."""

    @property
    def text(self) -> str:
        first, last = self.tokens[0], self.tokens[-1]
        if len(self.tokens) == 2 and last.token_type == TokenType.STRING and self.sql[last.end] not in "'\"$":
            # After some first words, Athena's tokenizer makes one string of the rest, placed at its last word.
            return f"{first.text} {last.text}"
        return self.sql[first.start : last.end + 1]

    def opening(self) -> str:
        return _words(self.tokens[:12])


def split(sql: str, language: Language) -> Iterator[Piece]:
    sql = _without_client_commands(sql, language)
    tokenizer, is_cut = language.tokenizer(), False
    try:
        tokens = tokenizer.tokenize(sql)
    except TokenError:
        tokens, is_cut = tokenizer.tokens, True
    starts = [token.start for token in tokens]
    comments = [
        (found.start(), found[1])
        for found in _COMMENT.finditer(sql)
        if not (index := bisect_right(starts, found.start())) or tokens[index - 1].end < found.start()
    ][::-1]
    tokens = _with_placeholders(tokens)
    start = 0
    while start < len(tokens):
        end, is_body = _end(tokens, start, sql, language)
        if is_cut and end == len(tokens):
            break
        if end > start:
            piece = Piece(tokens[start].line, sql, tokens[start:end], is_body=is_body)
            while comments and comments[-1][0] < tokens[end - 1].end:
                piece.comments.append(comments.pop()[1])
            if tokens[end - 1].end - tokens[start].start > MAX_STATEMENT_CHARACTERS:
                piece.problem = TOO_LONG
            yield piece
        start = end + (end == len(tokens) or tokens[end].token_type == TokenType.SEMICOLON)
    if is_cut:
        # Reading on could take the inside of a string for SQL. Each job that is named below keeps what it had.
        line = tokens[min(start, len(tokens) - 1)].line if tokens else 1
        for named in [[], *([text] for _, text in reversed(comments))]:
            yield Piece(line, sql, [], named, f"{UNCLOSED}, so nothing from here on is read")


def _without_client_commands(sql: str, language: Language) -> str:
    """Rewrites what psql, sqlcmd, SQL*Plus or mysql would not send. Every line keeps its number."""
    if language.is_a("postgres"):
        sql = _COPIED_ROWS.sub(lambda found: found[1] + "\n" * found[2].count("\n") if found[3] else found[0], sql)
        return _PSQL.sub(_psql, sql)
    if language.is_a("tsql"):
        return re.sub(r"(?im)^[ \t]*GO([ \t]+\d+)?[ \t]*$", _BATCH_END, sql)
    if language.is_a("oracle"):
        return re.sub(r"(?m)^[ \t]*/[ \t]*$", _BATCH_END, sql)
    if language.is_a("mysql"):
        # The server runs what is in these comments, and mysqldump writes views so.
        sql = _MYSQL_CODE.sub(r"\1", sql)
        first, *rest = re.split(r"(?im)^[ \t]*DELIMITER[ \t]+(\S+)[ \t]*$", sql)
        return first + "".join(text.replace(mark, ";") for mark, text in zip(rest[::2], rest[1::2], strict=True))
    return sql


def _psql(found: re.Match[str]) -> str:
    command, rest = found[1], found[2].strip().rstrip(";")
    if command in ("c", "connect"):
        return f'USE DATABASE "{rest}";' if re.fullmatch(r"\w+", rest) else "USE DATABASE ?;"
    if command == "copy":
        return f"COPY {rest};"
    return "CALL included;" if command.startswith("i") else ""


def _with_placeholders(tokens: list[Token]) -> list[Token]:
    """Makes one name of each `{{ ... }}` or `${ ... }`, with whatever is glued to it."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        last = _placeholder_end(tokens, index)
        is_glued = bool(result) and result[-1].end + 1 == token.start
        if last is not None:
            start = token.start
            while result and result[-1].end + 1 == start and _is_word(result[-1]):
                start = result.pop().start
            result.append(Token(TokenType.VAR, PLACEHOLDER, token.line, token.col, start, tokens[last].end))
            index = last
        elif is_glued and result[-1].text == PLACEHOLDER and _is_word(token):
            result[-1].end = token.end
        else:
            result.append(token)
        index += 1
    return result


def _is_word(token: Token) -> bool:
    is_bare = token.end - token.start + 1 == len(token.text)
    return token.text == PLACEHOLDER or (is_bare and re.fullmatch(r"[\w$]+", token.text) is not None)


def _placeholder_end(tokens: list[Token], index: int) -> int | None:
    if tokens[index].token_type != TokenType.L_BRACE:
        return None
    before, after = tokens[max(index - 1, 0)], tokens[min(index + 1, len(tokens) - 1)]
    is_double = after.token_type == TokenType.L_BRACE and after.start == tokens[index].end + 1
    if not is_double and not (before.text.endswith("$") and before.end + 1 == tokens[index].start):
        return None
    depth = 0
    for at in range(index, min(index + 200, len(tokens))):
        depth += (tokens[at].token_type == TokenType.L_BRACE) - (tokens[at].token_type == TokenType.R_BRACE)
        if not depth:
            return at
    return None


def _words(tokens: list[Token]) -> str:
    return " ".join(map(word_of, tokens))


def _end(tokens: list[Token], start: int, sql: str, language: Language) -> tuple[int, bool]:
    """Returns where the statement at `start` ends, and whether it holds other statements."""
    opening = _words(tokens[start : start + 12]).partition(";")[0]
    is_body = _ROUTINE.match(opening) is not None or (language.is_a("oracle") and opening.startswith("DECLARE"))
    fills_batch = is_body and language.is_a("tsql", "oracle")
    first, is_tsql = opening.partition(" ")[0], language.is_a("tsql")
    is_body = is_body or _BLOCK.match(opening) is not None
    may_nest = is_body or first == "BEGIN"
    # Outside BEGIN, such a block ends at its own END IF or END LOOP.
    block = first if first in _LOOPS and not is_tsql else None
    depth = 0
    unmarked = _unmarked_end(tokens, start) if language.is_a("tsql") and not may_nest else None
    for index in range(start, len(tokens)):
        token = tokens[index]
        if index == unmarked:
            return index, False
        if token.token_type == TokenType.SEMICOLON:
            is_batch_end = sql.startswith(_BATCH_END, token.start) and sql[token.start - 1] == "\n"
            if is_batch_end or (depth <= 0 and not fills_batch):
                return index, is_body
        elif may_nest:
            word = word_of(token)
            following = word_of(tokens[index + 1]) if index + 1 < len(tokens) else ";"
            if word == "BEGIN" and following not in TRANSACTION:
                depth, is_body = depth + 1, True
            elif (word == block and (index == start or word_of(tokens[index - 1]) in (";", "THEN", "ELSE", "DO"))) or (
                word == "CASE" and word_of(tokens[index - 1]) != "END"
            ):
                depth += 1
            elif word == "END" and (following not in _LOOPS or following == block or is_tsql):
                depth -= 1
    return len(tokens), is_body


def _unmarked_end(tokens: list[Token], start: int) -> int | None:
    """Returns where a T-SQL statement ends without a semicolon: before a line that can only begin another."""
    first, depth = word_of(tokens[start]), 0
    if first in ("MERGE", "GRANT", "REVOKE", "DENY", "ALTER", "DECLARE"):
        return None
    awaited = {"WITH": {"SELECT", "INSERT", "UPDATE", "DELETE"}, "INSERT": {"SELECT", "EXEC", "EXECUTE"}}
    expected = awaited.get(first, {"SELECT"} if first in ("CREATE", "(") else set())
    for index in range(start + 1, len(tokens)):
        word, before = word_of(tokens[index]), tokens[index - 1]
        if word == ";" or (word == "MERGE" and first == "WITH"):
            break
        depth += (word == "(") - (word == ")")
        if depth:
            continue
        if word in expected:
            expected = awaited["INSERT"] if word == "INSERT" else set()
        elif word in _OPENERS and tokens[index].line > before.line and word_of(before) not in _CONTINUED:
            return index
    return None
