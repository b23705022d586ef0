"""Lists the fields of a Protobuf schema, from the text that a registry gives."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from antlr4.error.ErrorListener import ErrorListener
from proto_schema_parser import ast
from proto_schema_parser.parser import Parser

from streamlineage.harvest.findings import FoundColumn
from streamlineage.harvest.kafka.fields import RecordField, UnreadableSchemaError, flattened


class _Strict(ErrorListener):  # type: ignore[misc]
    """The parser would print an error and go on with part of the schema."""

    def syntaxError(self, recognizer: Any, symbol: Any, line: int, *_: Any) -> None:
        raise UnreadableSchemaError(f"it is not valid Protobuf, at line {line}")

    def watch(self, recognizer: Any) -> None:
        recognizer.removeErrorListeners()
        recognizer.addErrorListener(self)


def protobuf_fields(text: str, references: Mapping[str, str]) -> list[FoundColumn]:
    """Returns the fields of the file's first message, which is a record's type unless the record says otherwise."""
    strict = _Strict()
    parser = Parser(setup_lexer=strict.watch, setup_parser=strict.watch)
    files = [parser.parse(each).file_elements for each in (text, *references.values())]
    named: dict[str, ast.Message] = {}
    scopes: dict[int, str] = {}

    def define(elements: Iterable[Any], scope: str) -> None:
        for message in (each for each in elements if isinstance(each, ast.Message)):
            scopes[id(message)] = name = f"{scope}.{message.name}"
            named[name] = message
            define(message.elements, name)

    def resolve(kind: str, scope: str) -> list[ast.Message]:
        levels = [""] if kind.startswith(".") else scope.split(".")
        names = (".".join([*levels[:count], kind.lstrip(".")]) for count in range(len(levels), 0, -1))
        return [named[name] for name in names if name in named][:1]

    def members(message: ast.Message) -> Iterator[RecordField]:
        scope = scopes[id(message)]
        for element in message.elements:
            for field in element.elements if isinstance(element, ast.OneOf) else [element]:
                if isinstance(field, ast.MapField):
                    kind = f"map<{field.key_type}, {field.value_type}>"
                    yield RecordField(FoundColumn(field.name, kind), resolve(field.value_type, scope))
                elif isinstance(field, ast.Field):
                    kind = (
                        f"repeated {field.type}" if field.cardinality == ast.FieldCardinality.REPEATED else field.type
                    )
                    yield RecordField(FoundColumn(field.name, kind), resolve(field.type, scope))

    for elements in files:
        define(elements, next((f".{each.name}" for each in elements if isinstance(each, ast.Package)), ""))
    return flattened([each for each in files[0] if isinstance(each, ast.Message)][:1], members)
