"""Small changes to a statement's tokens that keep its lineage, where sqlglot would misread or refuse them."""

import re

from sqlglot.tokenizer_core import Token, TokenType

from streamlineage.sql.dialects import Language

_CHANGES = ("INSERT", "UPDATE", "DELETE", "MERGE")
_PRIORITIES = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE")
_ENDS_A_VALUE = (TokenType.STRING, TokenType.NUMBER, TokenType.VAR, TokenType.R_PAREN)
_PART = r'(?:[^\W\d][\w$]*+|"[^"]++"|`[^`]++`)'
_NAME = re.compile(rf"{_PART}(\.{_PART}){{0,2}}")


def word_of(token: Token) -> str:
    """Returns a token in upper case, or `?` for a string or a quoted name."""
    is_quoted = token.token_type == TokenType.IDENTIFIER or token.token_type.name.endswith("STRING")
    return "?" if is_quoted else token.text.upper()


def tidied(tokens: list[Token], language: Language) -> list[Token]:
    words = [*map(word_of, tokens), "", "", "", ""]
    is_tsql, is_mysql, is_postgres = (language.is_a(name) for name in ("tsql", "mysql", "postgres"))
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token, word, after = tokens[index], words[index], words[index + 1]
        before, skipped = word_of(result[-1]) if result else "", 1
        if (word == "TABLE" and after not in ("(", "", "SET", "WHERE") and _names_a_target(words, index)) or (
            is_mysql and word in _PRIORITIES and before in _CHANGES
        ):
            pass
        elif is_tsql and (word, after) == ("TOP", "(") and before in _CHANGES and words[index + 3] == ")":
            skipped = 4 + (words[index + 4] == "PERCENT")
        elif word == "OVERRIDING" and words[index + 2] == "VALUE":
            skipped = 3
        elif is_tsql and word in tuple("+-*/%&|^") and after == "=" and (column := _last_name(result)):
            result += [tokens[index + 1], *column, token]
            skipped = 2
        elif (after, words[index + 3]) == ("(", ")") and (name := _spelled_out(tokens, index, before, language)):
            result += name
            skipped = 4
        elif is_postgres and word == ":" and after == "?" and _is_psql_value(result, tokens[index + 1]):
            pass
        else:
            result.append(token)
        index += skipped
    return result


def _names_a_target(words: list[str], index: int) -> bool:
    return words[index - 1] == "UPDATE" or words[max(index - 2, 0) : index] == ["DELETE", "FROM"]


def _last_name(tokens: list[Token]) -> list[Token]:
    """Returns the tokens of the column that an assignment such as `t.a += 1` begins with."""
    size = 3 if len(tokens) > 3 and tokens[-2].token_type == TokenType.DOT else 1
    return tokens[-size:] if len(tokens) > size and word_of(tokens[-size - 1]) in ("SET", ",") else []


def _spelled_out(tokens: list[Token], index: int, before: str, language: Language) -> list[Token]:
    """Returns the tokens of the name in `IDENTIFIER('a.b')`, or in Snowflake's `FROM TABLE('a.b')`."""
    word, text = word_of(tokens[index]), tokens[index + 2]
    is_name = word == "IDENTIFIER" or (word == "TABLE" and before in ("FROM", "JOIN", ","))
    if not is_name or not language.is_a("snowflake", "spark") or text.token_type != TokenType.STRING:
        return []
    if not _NAME.fullmatch(text.text):
        return []
    kinds = {".": TokenType.DOT, '"': TokenType.IDENTIFIER, "`": TokenType.IDENTIFIER}
    return [
        Token(kinds.get(part[0], TokenType.VAR), part.strip('"`'), text.line, text.col, text.start, text.end)
        for part in re.findall(rf"{_PART}|\.", text.text)
    ]


def _is_psql_value(before: list[Token], after: Token) -> bool:
    """Whether a colon begins psql's `:'day'`. That is a value, so a plain string has the same lineage."""
    return after.token_type == TokenType.STRING and not (before and before[-1].token_type in _ENDS_A_VALUE)
