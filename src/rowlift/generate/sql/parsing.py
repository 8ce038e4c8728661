"""Spark SQL as SQLGlot's tree, with each call left as a name and its arguments."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.spark import SparkParser
from sqlglot.tokenizer_core import Token, TokenType

from rowlift.generate.sql.values import array_of, decimal, struct_of
from rowlift.model.errors import PipelineError
from rowlift.model.types import Type

ONE_EXPRESSION = "write one expression over the fields of the record"

_NEVER_NAMES = (TokenType.STRING, TokenType.NUMBER, TokenType.IDENTIFIER, TokenType.END)
_KINDS = {
    "TINYINT": "byte",
    "SMALLINT": "short",
    "INT": "int",
    "BIGINT": "long",
    "FLOAT": "float",
    "DOUBLE": "double",
    "BOOLEAN": "boolean",
    "DATE": "date",
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), "string"),
    **dict.fromkeys(("BINARY", "VARBINARY"), "bytes"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMPLTZ", "TIMESTAMPNTZ"), "datetime"),
}


class _Parser(SparkParser):
    """Keeps calls as names.

    SQLGlot would merge some that differ, such as `size` and `array_size`.
    """

    FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Callable[..., Any]]] = {
        **{it: SparkParser.FUNCTION_PARSERS[it] for it in ("TRIM", "POSITION", "SUBSTRING")},
        "EXTRACT": SparkParser.FUNCTION_PARSERS["EXTRACT"],
        "CAST": lambda self: self._parse_cast(True),
        "TRY_CAST": lambda self: self._parse_cast(False, safe=True),
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Callable[..., Any]]] = {
        "CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]
    }
    # Otherwise `array(1, 2)[0]` would be read as the array `[0]`.
    ARRAY_CONSTRUCTORS: ClassVar[dict[str, type[exp.Func]]] = {}
    EXTRACT_FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}


class _Tokenizer(Spark.Tokenizer):
    COMMANDS: ClassVar[set[TokenType]] = set()


def parse(sql: str, names: Container[str]) -> exp.Expr:
    """Parse an expression. `names` are the fields in lower case, which may be keywords in Spark."""
    try:
        tokens = _Tokenizer(Spark()).tokenize(sql)
    except TokenError:
        raise PipelineError("a quote or a comment is never closed", ONE_EXPRESSION) from None
    try:
        return _expression(tokens, sql)
    except PipelineError:
        for token in tokens:
            if token.text.lower() in names and token.token_type not in _NEVER_NAMES:
                token.token_type = TokenType.VAR
        return _expression(tokens, sql)


def _expression(tokens: list[Token], sql: str) -> exp.Expr:
    try:
        trees = _Parser(dialect=Spark()).parse_into(exp.Condition, tokens, sql)
    except ParseError as error:
        if any(token.token_type == TokenType.SELECT for token in tokens):
            raise PipelineError("a query is not supported", ONE_EXPRESSION) from None
        near = error.errors[0].get("highlight") if error.errors else None
        cause = f'syntax error near "{near}"' if near else "syntax error"
        raise PipelineError(cause, ONE_EXPRESSION) from None
    if len(trees) != 1 or trees[0] is None:
        raise PipelineError("this is not one expression", ONE_EXPRESSION)
    return trees[0]


def type_of(node: exp.Expr) -> Type:
    name, inner = getattr(node.this, "name", ""), node.expressions
    match name, len(inner):
        case "DECIMAL", 0 | 1 | 2 if all(it.name.isdecimal() for it in inner):
            precision, scale = [*(int(it.name) for it in inner), *(10, 0)[len(inner) :]]
            if 0 < precision <= 38 and scale <= precision:
                return decimal(precision, scale)
        case "ARRAY", 1:
            return array_of(type_of(inner[0]))
        case "MAP", 2:
            return Type("map", key=type_of(inner[0]), item=type_of(inner[1]))
        case "STRUCT", size if size and all(it.args.get("kind") for it in inner):
            return struct_of((it.name, type_of(it.args["kind"])) for it in inner)
        case _ if name in _KINDS:
            return Type(_KINDS[name])
    raise PipelineError(f"the type {node.sql('spark')} is not supported")
