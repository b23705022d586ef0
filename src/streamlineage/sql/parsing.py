"""SQL text to syntax trees, within limits, and with errors that quote none of it."""

import logging

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import STEPS_PER_NODE, TOO_DEEP, UnknownSqlError, spend

MAX_STATEMENT_CHARACTERS = 1_000_000
MAX_NESTING = 100
TOO_LONG = f"the statement is longer than {MAX_STATEMENT_CHARACTERS:,} characters"
UNPARSED = "the statement cannot be parsed in this dialect"
UNCLOSED = "a quote or comment is not closed"

# sqlglot's warnings quote the statement, literals and all.
logging.getLogger("sqlglot").disabled = True


def parse_text(sql: str, language: Language) -> exp.Expr:
    if len(sql) > MAX_STATEMENT_CHARACTERS:
        raise UnknownSqlError(TOO_LONG)
    try:
        return parse(language.dialect.tokenize(sql), sql, language)
    except TokenError:
        raise UnknownSqlError(UNCLOSED) from None


def parse(tokens: list[Token], sql: str, language: Language) -> exp.Expr:
    """One statement, with its identifiers in the case that the database gives them."""
    spend(STEPS_PER_NODE * len(tokens))
    depth = 0
    for token in tokens:
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if depth > MAX_NESTING:
            raise UnknownSqlError(f"the statement is nested more than {MAX_NESTING} deep")
    try:
        # The parser backtracks, and some nestings double its work at each level. Discarded nodes count too.
        parsed = language.dialect.parser(max_nodes=20_000 + 10 * len(tokens)).parse(tokens, sql)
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
        for table in trees[0].find_all(exp.Table):
            if isinstance(table.this, exp.Parameter):
                # A table variable is a temporary table by another name.
                table.set("this", exp.Identifier(this=f"@{table.this.name.lower()}", quoted=True, temporary=True))
    return trees[0]
