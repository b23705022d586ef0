"""Parses SQL text into syntax trees, within limits, and with errors that quote none of it."""

import logging

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import STEPS_PER_NODE, TOO_DEEP, UnknownSqlError, at_most, spend
from streamlineage.sql.tokens import tidied, word_of

MAX_STATEMENT_CHARACTERS = 1_000_000
MAX_NESTING = 100
MAX_NAME_CHARACTERS = 2_000
TOO_LONG = f"the statement is longer than {MAX_STATEMENT_CHARACTERS:,} characters"
UNPARSED = "the statement cannot be parsed in this dialect"
UNCLOSED = "a quote or comment is not closed"
TOO_INTRICATE = "the statement is nested too deeply, or expands too far, to be parsed"
_BASE_STEPS, _STEPS_PER_TOKEN = 1_000_000, 2_000
"""The steps that parsing may take. Ordinary SQL takes about 60 for each token."""

# sqlglot's warnings quote the statement, literals and all.
logging.getLogger("sqlglot").disabled = True


def parse_text(sql: str, language: Language) -> exp.Expr:
    if len(sql) > MAX_STATEMENT_CHARACTERS:
        raise UnknownSqlError(TOO_LONG)
    try:
        return parse(language.dialect.tokenize(sql), sql, language)
    except TokenError:
        raise UnknownSqlError(UNCLOSED) from None


def _check_size(tokens: list[Token]) -> None:
    """Refuses deep nesting and long names. sqlglot's work on those grows with their square, outside the steps that are
    counted.
    """
    depth = members = pipes = 0
    for index, token in enumerate(tokens):
        kind = token.token_type
        depth += (kind == TokenType.L_PAREN) - (kind == TokenType.R_PAREN)
        pipes += kind == TokenType.PIPE_GT
        if kind == TokenType.DOT:
            members = members + 1 if tokens[max(index - 2, 0)].token_type == TokenType.DOT else 1
        if depth > MAX_NESTING or members > MAX_NESTING:
            raise UnknownSqlError(f"the statement is nested more than {MAX_NESTING} deep")
        if kind in (TokenType.VAR, TokenType.IDENTIFIER) and len(token.text) > MAX_NAME_CHARACTERS:
            raise UnknownSqlError(f"a name is longer than {MAX_NAME_CHARACTERS:,} characters")
    spend((STEPS_PER_NODE + 10 * pipes) * len(tokens))


def parse(tokens: list[Token], sql: str, language: Language) -> exp.Expr:
    """Parses one statement, and gives its identifiers the case that the database gives them."""
    _check_size(tokens)
    try:
        # The parser backtracks, and some nestings double its work at each level. Discarded nodes count too.
        with at_most(_BASE_STEPS + _STEPS_PER_TOKEN * len(tokens), TOO_INTRICATE):
            parsed = language.dialect.parser(max_nodes=20_000 + 10 * len(tokens)).parse(tidied(tokens, language), sql)
    except ParseError as error:
        if str(error).startswith("Maximum number of AST nodes"):
            raise UnknownSqlError(TOO_DEEP) from None
        line = error.errors[0].get("line") if error.errors else None
        near = f", near line {line}" if line and line != tokens[0].line else ""
        raise UnknownSqlError(UNPARSED + near) from None
    trees = [tree for tree in parsed if tree is not None and not isinstance(tree, exp.Semicolon)]
    if len(trees) != 1:
        raise UnknownSqlError(f"expected one statement, found {len(trees)}")
    for identifier in trees[0].find_all(exp.Identifier):
        if identifier.quoted:
            # It may be a file's path, whose case is kept.
            identifier.meta["written"] = identifier.name
        language.dialect.normalize_identifier(identifier)
    if language.is_a("tsql"):
        if isinstance(trees[0], exp.Delete) and word_of(tokens[1]) == "TOP":
            trees[0].set("limit", exp.Limit(expression=exp.Null()))
        for table in trees[0].find_all(exp.Table):
            if isinstance(table.this, exp.Parameter):
                # A table variable is a temporary table by another name.
                table.set("this", exp.Identifier(this=f"@{table.this.name.lower()}", quoted=True, temporary=True))
    return trees[0]
