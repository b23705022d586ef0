"""Finds the statements inside a procedure or a block. Every branch counts, since any of them may run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from sqlglot.tokenizer_core import Token

from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import UnknownSqlError
from streamlineage.sql.tokens import word_of

NOT_FOLLOWED = "the body of a procedure, function or block is not followed"
INTO_VARIABLE = "what a query puts into a variable is not followed"
TRANSACTION = {";", "TRANSACTION", "TRAN", "WORK", "ISOLATION", "READ", "DEFERRED", "IMMEDIATE", "EXCLUSIVE", "NAME"}
_RUNNABLE = re.compile(r"(?:(?!FUNCTION |TRIGGER |PACKAGE |EVENT |MACRO )\S+ ){1,9}(PROCEDURE|PROC|TASK) ")
_MOVES_NO_DATA = {"NULL", "RETURN", "RAISE", "RAISERROR", "THROW", "SIGNAL", "RESIGNAL", "EXIT", "LEAVE", "BREAK"}
_MOVES_NO_DATA |= {"CONTINUE", "ITERATE", "GOTO", "GET", "LET", "OPEN", "UNTIL", "WAITFOR", "DBMS_OUTPUT"}
_MOVES_NO_DATA |= {"RAISE_APPLICATION_ERROR"}
_TSQL_FLOW = {"BEGIN", "END", "ELSE", "IF", "WHILE", "DECLARE", "RETURN", "PRINT", "THROW", "RAISERROR", "COMMIT"}
_TSQL_FLOW |= {"ROLLBACK", "BREAK", "CONTINUE", "GOTO", "OPEN", "CLOSE", "DEALLOCATE", "WAITFOR"}
_TSQL_DATA = {"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "DROP", "TRUNCATE", "EXEC", "EXECUTE"}
_TSQL_DATA |= {"ALTER", "BULK"}


@dataclass
class Inner:
    """One or more statements of a body, or why a part of it is unknown."""

    start: int
    """Where it is in the body's text."""
    text: str = ""
    is_conditional: bool = False
    problem: str | None = None


@dataclass
class RoutineBody:
    """The body of a procedure or a block, as tokens."""

    text: str
    tokens: list[Token]
    language: Language
    variables: list[str] = field(default_factory=list)
    lines_before: int = 0
    """How many lines of the statement that holds it come before it."""

    def __post_init__(self) -> None:
        self._words = [*map(word_of, self.tokens), ";", ";", ";"]
        self._is_tsql = self.language.is_a("tsql")

    def statements(self) -> Iterator[Inner]:
        words, index = self._words, 0
        blocks: list[bool] = []
        """For each open block, whether it may be skipped."""
        awaits = False
        """Whether a T-SQL IF, ELSE or WHILE has just come, which governs the one statement or block that follows."""
        has_section = self.language.is_a("oracle", "postgres", "snowflake")
        while index < len(self.tokens):
            word, after, end = words[index], words[index + 1], index + 1
            is_conditional = awaits or any(blocks)
            if word == ";":
                pass
            elif word == "DECLARE" and has_section:
                end = self._find(index, {"BEGIN"})
                yield from self._declarations(index + 1, end)
            elif word == "BEGIN" and after not in TRANSACTION:
                blocks.append(awaits or after == "CATCH")
                awaits, end = False, end + (after in ("TRY", "CATCH", "ATOMIC"))
            elif word == "END":
                del blocks[-1:]
                end = end + (after in ("TRY", "CATCH")) if self._is_tsql else self._find(end + (after == "CASE"), {";"})
            elif word in ("IF", "ELSIF", "ELSEIF", "WHEN", "WHILE", "FOR", "FOREACH", "CASE"):
                marks = _TSQL_FLOW | _TSQL_DATA | {"SET", "WITH"} if self._is_tsql else {"THEN", "DO", "LOOP", "WHEN"}
                end = self._find(end, marks | {";"})
                yield from self._condition(index, end)
                if self._is_tsql:
                    awaits = True
                elif word not in ("ELSIF", "ELSEIF", "WHEN"):
                    blocks.append(True)
                end += not self._is_tsql and words[end] != "WHEN"
            elif word in ("LOOP", "REPEAT"):
                blocks.append(True)
            elif word in ("ELSE", "EXCEPTION"):
                awaits, blocks[-1:] = self._is_tsql, blocks[-1:] if self._is_tsql else [True]
            elif after == ":" and words[index + 2] != "=":
                end += 1
            else:
                end, awaits = self._statement_end(index), False
                if word not in _MOVES_NO_DATA and after not in (":=", "="):
                    yield Inner(self.tokens[index].start, self._text(index, end), is_conditional)
                elif not {"SELECT", "EXECUTE"}.isdisjoint(words[index:end]):
                    yield Inner(self.tokens[index].start, problem=INTO_VARIABLE)
                if word == "LET":
                    self.variables.append(after)
            index = end

    def _text(self, start: int, end: int) -> str:
        return self.text[self.tokens[start].start : self.tokens[end - 1].end + 1]

    def _find(self, start: int, wanted: set[str]) -> int:
        """Returns the index of the next of these words outside parentheses and CASE, or else the end."""
        depth = 0
        for index in range(start, len(self.tokens)):
            word = self._words[index]
            if word in wanted and (depth <= 0 or word == ";") and self._words[index - 1] not in (".", "@"):
                return index
            depth += (word in ("(", "CASE")) - (word in (")", "END"))
        return len(self.tokens)

    def _statement_end(self, start: int) -> int:
        words = self._words
        if not self._is_tsql:
            return self._find(start + 1, {";"})
        is_simple = words[start] not in _TSQL_DATA | {"WITH"} and "CURSOR" not in words[start : start + 4]
        marks = _TSQL_FLOW | {";", "SET", "UPDATE"} | (_TSQL_DATA if is_simple else set())
        end, is_updating = start, words[start] == "UPDATE"
        while True:
            end = self._find(end + 1, marks)
            if words[end] == "UPDATE" and not is_simple:
                is_updating = True
            elif words[end] == "SET" and is_updating:
                is_updating = False
            elif words[end : end + 2] != ["IF", "EXISTS"] or words[end + 2] == "(":
                return end

    def _declarations(self, start: int, end: int) -> Iterator[Inner]:
        words = self._words[start:end]
        if "PROCEDURE" in words or "FUNCTION" in words:
            raise UnknownSqlError(NOT_FOLLOWED)
        self.variables += [word for before, word in zip([";", *words], words, strict=False) if before == ";"]
        if "SELECT" in words:
            yield Inner(self.tokens[start + words.index("SELECT")].start, problem=INTO_VARIABLE)

    def _condition(self, start: int, end: int) -> Iterator[Inner]:
        """Yields the queries in a condition, which are reads. A loop over one also hands its rows on, in a variable."""
        if self._words[start].startswith("FOR"):
            self.variables.append(self._words[start + 1])
            if "SELECT" in self._words[start:end] or "EXECUTE" in self._words[start:end]:
                yield Inner(self.tokens[start].start, problem=INTO_VARIABLE)
        index = start
        while (index := index + 1) < end:
            if self._words[index] == "(" and self._words[index + 1] in ("SELECT", "WITH"):
                close = self._find(index + 1, {")", ";"})
                yield Inner(self.tokens[index].start, self._text(index + 1, close))
                index = close


def body_of(text: str, language: Language) -> RoutineBody:
    """Returns the body of a procedure, a task, a function that returns nothing, or a block.

    It raises UnknownSqlError for any other routine, whose body needs its caller's rows.
    """
    tokens = language.tokenizer().tokenize(text)
    words = [*map(word_of, tokens), ";"]
    if words[0] not in ("CREATE", "ALTER", "DO"):
        return RoutineBody(text, tokens, language)
    start = 1 if words[0] == "DO" else _after_header(words)
    is_quoted = words[start] == "?"
    outside = " ".join(token.text.upper() for token in (tokens[:start] + tokens[start + 1 :] * is_quoted))
    is_foreign = is_quoted and re.search(r"(?<![(,]) LANGUAGE (?!SQL\b|PLPGSQL\b)", outside)
    is_runnable = words[0] == "DO" or _RUNNABLE.match(outside + " ") or " RETURNS VOID" in outside
    if not is_runnable or start == len(tokens) or is_foreign:
        raise UnknownSqlError(NOT_FOLLOWED)
    variables = _parameters(words[:start])
    if is_quoted:
        inner, lines = tokens[start].text, text.count("\n", 0, tokens[start].start)
        return RoutineBody(inner, language.tokenizer().tokenize(inner), language, variables, lines)
    if language.is_a("oracle") and words[start] != "BEGIN":
        # Its declarations follow AS with no word of their own.
        start -= 1
        tokens[start].text = "DECLARE"
    return RoutineBody(text, tokens[start:], language, variables)


def _after_header(words: list[str]) -> int:
    depth = 0
    for index, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if not depth and word == "BEGIN":
            return index
        if (
            not depth
            and word in ("AS", "IS")
            and words[index - 1] not in ("EXECUTE", "EXEC")
            and words[index - 2] != "@"
        ):
            return index + 1
    return len(words) - 1


def _parameters(header: list[str]) -> list[str]:
    words = [word for word in header if word not in ("IN", "OUT", "INOUT")]
    names, depth = [], 0
    for word, after in pairwise(words):
        depth += (word == "(") - (word == ")")
        if depth == 1 and word in ("(", ","):
            names.append(after)
        elif word == ")" and not depth:
            break
    return names
