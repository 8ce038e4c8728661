"""DuckDB expressions that carry their Spark type, and the templates that combine them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import count

from msgspec import Struct

from rowlift.model.errors import PipelineError
from rowlift.model.tasks import spark_name
from rowlift.model.types import INTEGER_BITS, Type

Path = tuple[str, ...]

NULL, STRING, BOOLEAN = Type("null"), Type("string"), Type("boolean")
INT, LONG, DOUBLE = Type("int"), Type("long"), Type("double")
DATE, TIMESTAMP = Type("date"), Type("datetime")

FLOATS = ("float", "double")
NUMBERS = (*INTEGER_BITS, "decimal", *FLOATS)
"""The numeric kinds, from the narrowest to the widest."""
MOMENTS = ("date", "datetime")
INTERVALS = ("month interval", "day interval", "time interval")
"""The kinds of interval. Each is a count: of months, days or microseconds."""
NESTED = ("array", "map", "record")

# Timestamps have no zone inside DuckDB, so nothing depends on the machine's.
_DUCKDB_TYPES = {
    "null": "INTEGER",
    "string": "VARCHAR",
    "bytes": "BLOB",
    "datetime": "TIMESTAMP",
    "byte": "TINYINT",
    "short": "SMALLINT",
    "int": "INTEGER",
    "long": "BIGINT",
    **dict.fromkeys(INTERVALS, "BIGINT"),
}
_LONGEST = 4 << 20
_LONGEST_REPEATED = 100
_REPEATING_MACROS = ("nullif(", "array_to_string(", "split_part(")
"""Macros whose arguments DuckDB evaluates more than once."""
_PLACEHOLDER = re.compile(r"\$(\d+)")
_numbers = count()


class Value(Struct, frozen=True):
    sql: str
    type: Type = NULL
    constant: str | None = None
    """The text of the value, if it is a literal."""
    origin: Path | None = None
    """The field that this value is, or whose elements it is taken from."""


def text(content: str) -> Value:
    quoted = "'" + content.replace("'", "''") + "'"
    if "\0" in content:
        quoted = "(" + quoted.replace("\0", "' || chr(0) || '") + ")"
    return Value(quoted, STRING, content)


def variable(type: Type, origin: Path | None = None) -> Value:
    return Value(f"v{next(_numbers)}", type, origin=origin)


def shared(use: Callable[..., Value], *values: Value) -> Value:
    """Bind long expressions to names for `use`, or nested calls would grow exponentially."""
    names = [
        it if len(it.sql) <= _LONGEST_REPEATED or it.constant else variable(it.type)
        for it in values
    ]
    body = use(*names)
    if not (named := [pair for pair in zip(names, values, strict=True) if pair[0] is not pair[1]]):
        return body
    parameters, arguments = (listed(side).sql for side in zip(*named, strict=True))
    return Value(f"invoke(lambda {parameters}: {body.sql}, {arguments})", body.type)


def fill(template: str, type: Type, *values: Value) -> Value:
    """Put the values in for `$0`, `$1` and so on. A user's text must never be in the template."""

    def filled(*given: Value) -> Value:
        sql = _PLACEHOLDER.sub(lambda it: given[int(it[1])].sql, template)
        if len(sql) > _LONGEST:
            raise PipelineError("it is too large", "split it into several fields")
        return Value(f"({sql})", type)

    used = _PLACEHOLDER.findall(template)
    repeats = len(set(used)) < len(used) or any(it in template for it in _REPEATING_MACROS)
    return shared(filled, *values) if repeats else filled(*values)


def listed(values: Iterable[Value], separator: str = ", ") -> Value:
    return Value(separator.join(value.sql for value in values))


def unless_null(value: Value, use: Callable[[Value], Value]) -> Value:
    def guarded(name: Value) -> Value:
        body = use(name)
        return fill("CASE WHEN $0 IS NOT NULL THEN $1 END", body.type, name, body)

    return shared(guarded, value)


def constant(value: Value, what: str) -> str:
    if value.constant is None:
        raise PipelineError(f"{what} must be a literal", "write it out in the expression")
    return value.constant


def whole_constant(value: Value, what: str) -> int:
    if value.type.kind != "int":
        raise PipelineError(f"{what} must be an int, not {describe(value.type)}")
    return int(constant(value, what))


def decimal(precision: int, scale: int) -> Type:
    return Type("decimal", precision=min(precision, 38), scale=scale)


def array_of(item: Type) -> Type:
    return Type("array", item=item)


def struct_of(members: Iterable[tuple[str, Type]]) -> Type:
    return Type("record", fields=tuple(members))


def element_type(type: Type) -> Type:
    """The element type of an array, or of a map, which is held as a list of entries."""
    if type.kind == "map":
        return struct_of([("key", type.key or STRING), ("value", type.item or STRING)])
    if type.kind != "array":
        raise PipelineError(f"an array is needed, not {describe(type)}")
    return type.item or STRING


def each(array: Value, use: Callable[[Value, Value], Value], by: str = "list_transform") -> Value:
    """The array of what `use` makes of each element and its position, which counts from 1."""
    element, position = variable(element_type(array.type), array.origin), variable(LONG)
    body = use(element, position)
    sql = f"{by}({array.sql}, lambda {element.sql}, {position.sql}: {body.sql})"
    return Value(sql, array_of(body.type))


def member(struct: Value, name: str, type: Type) -> Value:
    return Value(f"struct_extract({struct.sql}, {text(name).sql})", type)


def members(struct: Value) -> list[Value]:
    return [member(struct, *field) for field in struct.type.fields]


def pack(named: list[tuple[str, Value]]) -> Value:
    pairs = ", ".join(f"{identifier(name)} := {value.sql}" for name, value in named)
    return Value(f"struct_pack({pairs})", struct_of((name, value.type) for name, value in named))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def duckdb_type(type: Type) -> str:
    match type.kind:
        case "decimal":
            return f"DECIMAL({type.precision}, {type.scale})"
        case "array" | "map":
            return duckdb_type(element_type(type)) + "[]"
        case "record":
            inner = (f"{identifier(name)} {duckdb_type(it)}" for name, it in type.fields)
            return f"STRUCT({', '.join(inner)})"
    return _DUCKDB_TYPES.get(type.kind, type.kind.upper())


def typed(value: Value, type: Type) -> Value:
    """DuckDB's own cast, for a value that is known to fit."""
    return Value(f"CAST({value.sql} AS {duckdb_type(type)})", type)


def describe(type: Type) -> str:
    match type.kind:
        case "decimal":
            return f"decimal({type.precision},{type.scale})"
        case "array":
            return f"array<{describe(element_type(type))}>"
        case "map":
            return f"map<{','.join(describe(it) for _, it in element_type(type).fields)}>"
        case "record":
            return f"struct<{','.join(f'{name}:{describe(it)}' for name, it in type.fields)}>"
    return spark_name(type.kind)
