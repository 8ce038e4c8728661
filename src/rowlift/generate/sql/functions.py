"""Every supported Spark function, by name. A function that is not here cannot reach DuckDB."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from rowlift.generate.sql import arithmetic, moments, nested
from rowlift.generate.sql.arithmetic import calculate
from rowlift.generate.sql.casts import as_number, cast, comparable, unified
from rowlift.generate.sql.templates import TEMPLATES, argument, from_template
from rowlift.generate.sql.texts import as_json
from rowlift.generate.sql.values import (
    BOOLEAN,
    DOUBLE,
    INT,
    LONG,
    STRING,
    Value,
    array_of,
    constant,
    decimal,
    describe,
    fill,
    listed,
    shared,
    text,
    whole_constant,
)
from rowlift.model.errors import PipelineError
from rowlift.model.tasks import spark_name
from rowlift.model.types import Type


def compare(operator: str, left: Value, right: Value) -> Value:
    return fill(f"$0 {operator} $1", BOOLEAN, *comparable(left, right))


def choose(conditions: list[Value], results: list[Value]) -> Value:
    """A CASE expression. The last result is for when no condition holds."""
    *chosen, otherwise = unified(*results)
    pairs = zip(map(nested.condition, conditions), chosen, strict=True)
    branches = " ".join(f"WHEN {test.sql} THEN {result.sql}" for test, result in pairs)
    return Value(f"(CASE {branches} ELSE {otherwise.sql} END)", otherwise.type)


def _alike(function: str, first: Value, *more: Value) -> Value:
    values = unified(first, *more)
    return fill(f"{function}($0)", values[0].type, listed(values))


def _sql_name(kind: re.Match[str]) -> str:
    return {"long": "bigint", "short": "smallint", "byte": "tinyint", "null": "void"}[kind[0]]


def _luhn_check(number: Value) -> Value:
    digit = "if(n % 2 = 1, unicode(it) - 48, [0, 2, 4, 6, 8, 1, 3, 5, 7, 9][unicode(it) - 47])"
    total = f"list_sum(list_transform(string_split(reverse($0), ''), lambda it, n: {digit}))"
    template = f"regexp_full_match($0, '[0-9]+') AND ($0 IS NULL OR {total} % 10 = 0)"
    return fill(template, BOOLEAN, cast(number, STRING))


def _concat(first: Value, *more: Value) -> Value:
    """Concatenate values. The result is null if any of them is."""
    values = [first, *more]
    kinds = {value.type.kind for value in values}
    alike = "array" in kinds or kinds == {"bytes"}
    values = unified(*values) if alike else [cast(value, STRING) for value in values]
    return fill("$0", values[0].type, listed(values, " || "))


def _concat_ws(separator: Value, first: Value, *more: Value) -> Value:
    parts = (
        cast(it, array_of(STRING) if it.type.kind == "array" else STRING) for it in (first, *more)
    )
    return fill("concat_ws($0, $1)", STRING, cast(separator, STRING), listed(parts))


def _format_string(pattern: Value, *values: Value) -> Value:
    written = constant(pattern, "the format")
    pieces = re.split(r"(%[-+0, ]*\d*(?:\.\d+)?[a-zA-Z%])", written)
    waiting, parts = list(values), []
    for index, piece in enumerate(pieces):
        if index % 2 == 0 or piece == "%%":
            parts.append(text(piece.replace("%%", "%")))
        elif piece[-1] not in "sdfxX" or not waiting:
            raise PipelineError(
                f'"{piece}" cannot be filled', "give a value to each %s, %d, %f or %x"
            )
        else:
            value = cast(waiting.pop(0), {"s": STRING, "f": DOUBLE}.get(piece[-1], LONG))
            if piece[-1] == "f":
                places = piece[:-1].partition(".")[2] or "6"
                value = arithmetic.rounded(value, Value(places, INT, places))
            null = text(re.sub(r",|\.\d+", "", f"{piece[:-1]}s") % "null")
            parts.append(fill("coalesce(printf($0, $1), $2)", STRING, text(piece), value, null))
    return _concat(*parts)


def _regexp_replace(value: Value, pattern: Value, replacement: Value) -> Value:
    def for_re2(found: re.Match[str]) -> str:
        return f"\\{found[1]}" if found[1] else found[2].replace("\\", "\\\\")

    if replacement.constant is not None:
        replacement = text(re.sub(r"\$(\d)|\\(.)", for_re2, replacement.constant))
    else:
        replacement = FUNCTIONS["replace"](replacement, text("\\"), text("\\\\"))
    template = "regexp_replace($0, $1, $2, 'g')"
    return from_template("string, regex, string", "string", template, value, pattern, replacement)


def _format_number(value: Value, places: Value) -> Value:
    pattern = text(f"%,.{whole_constant(places, 'the number of places')}f")
    return fill("printf($0, $1)", STRING, pattern, cast(value, DOUBLE))


def _to_binary(value: Value, format: Value | None = None) -> Value:
    readers = {"hex": "unhex", "base64": "unbase64", "utf-8": "binary", "utf8": "binary"}
    written = constant(format, "the format").lower() if format else "hex"
    if written not in readers:
        raise PipelineError(f'"{written}" is not a format', "use hex, base64 or utf-8")
    return FUNCTIONS[readers[written]](argument(value, "string"))


def _sha2(value: Value, bits: Value) -> Value:
    if constant(bits, "the number of bits") not in ("0", "256"):
        raise PipelineError("only 256 bits are supported")
    return fill("sha256($0)", STRING, argument(value, "bytes"))


def _hex(value: Value) -> Value:
    textual = value.type.kind in ("string", "bytes")
    return fill("hex($0)", STRING, value if textual else cast(value, LONG))


def _keeping_type(template: str, value: Value) -> Value:
    number = as_number(value)
    return fill(template, number.type, number)


def _pmod(left: Value, right: Value) -> Value:
    def positive(rest: Value, divisor: Value) -> Value:
        raised = calculate("%", calculate("+", rest, divisor), divisor)
        return choose([fill("$0 < 0", BOOLEAN, rest)], [cast(raised, rest.type), rest])

    return shared(lambda a, b: shared(positive, calculate("%", a, b), b), left, right)


def _reverse(value: Value) -> Value:
    if value.type.kind == "array":
        return fill("list_reverse($0)", value.type, value)
    return fill("reverse($0)", STRING, cast(value, STRING))


def _log(first: Value, second: Value | None = None) -> Value:
    ln = FUNCTIONS["ln"]
    return calculate("/", ln(second), ln(first)) if second else ln(first)


def _date_part(part: Value, moment: Value) -> Value:
    name = constant(part, "the part").lower().removesuffix("s")
    name = {"week": "weekofyear", "dow": "dayofweek", "doy": "dayofyear"}.get(name, name)
    if name == "second":
        template = "(microsecond($0) * 0.000001)::DECIMAL(8, 6)"
        return fill(template, decimal(8, 6), argument(moment, "datetime"))
    if name not in _PARTS:
        raise PipelineError(f'"{name}" is not a part of a date', f"use one of: {', '.join(_PARTS)}")
    return FUNCTIONS[name](moment)


_PARTS = (
    "year",
    "quarter",
    "month",
    "weekofyear",
    "day",
    "dayofweek",
    "dayofyear",
    "hour",
    "minute",
)
_CAST_KINDS = ("int", "float", "double", "string", "boolean", "bytes", "date", "datetime")
_CASTS = {
    **{spark_name(kind): Type(kind) for kind in _CAST_KINDS},
    "tinyint": Type("byte"),
    "smallint": Type("short"),
    "bigint": LONG,
    "decimal": decimal(10, 0),
}
_BY_NAMES: dict[str, Callable[..., Value]] = {
    **{names: partial(from_template, *entry) for names, entry in TEMPLATES.items()},
    **{name: partial(lambda to, it: cast(it, to), type) for name, type in _CASTS.items()},
    "if": lambda test, then, otherwise: choose([test], [then, otherwise]),
    "coalesce nvl ifnull": partial(_alike, "coalesce"),
    "nvl2": lambda it, then, otherwise: choose([FUNCTIONS["isnotnull"](it)], [then, otherwise]),
    "nullif": lambda value, other: shared(
        lambda it, its: choose([compare("=", it, its)], [Value("NULL"), it]), value, other
    ),
    "isnull": lambda it: fill("$0 IS NULL", BOOLEAN, it),
    "isnotnull": lambda it: fill("$0 IS NOT NULL", BOOLEAN, it),
    "greatest": partial(_alike, "greatest"),
    "least": partial(_alike, "least"),
    "concat": _concat,
    "concat_ws": _concat_ws,
    "format_string printf": _format_string,
    "regexp_replace": _regexp_replace,
    "format_number": _format_number,
    "reverse": _reverse,
    "to_binary": _to_binary,
    "to_json": as_json,
    "sha2": _sha2,
    "hex": _hex,
    "typeof": lambda it: text(
        re.sub(r"\b(long|short|byte|null)\b(?!:)", _sql_name, describe(it.type))
    ),
    "luhn_check": _luhn_check,
    "abs": partial(_keeping_type, "abs($0)"),
    "negative": partial(_keeping_type, "-($0)"),
    "round": arithmetic.rounded,
    "floor": partial(arithmetic.to_whole, "floor"),
    "ceil ceiling": partial(arithmetic.to_whole, "ceil"),
    "mod": partial(calculate, "%"),
    "try_divide": partial(calculate, "/"),
    "pmod": _pmod,
    "log": _log,
    "date_format": moments.date_format,
    "to_date": moments.to_date,
    "to_timestamp try_to_timestamp": moments.to_timestamp,
    "unix_timestamp to_unix_timestamp": moments.unix_timestamp,
    "from_unixtime": moments.from_unixtime,
    "date_trunc": moments.date_trunc,
    "trunc": moments.trunc,
    "date_part datepart": _date_part,
    "timestampadd": moments.timestampadd,
    "timestampdiff": moments.timestampdiff,
    "array": nested.array,
    "named_struct": nested.named_struct,
    "map": nested.map_of,
    "map_from_arrays": nested.map_from_arrays,
    "map_keys": partial(nested.map_side, 0),
    "map_values": partial(nested.map_side, 1),
    "get": nested.subscript,
    "element_at try_element_at": nested.element_at,
    "size cardinality": nested.size,
    "array_size": nested.array_size,
    "sort_array": nested.sort_array,
    "array_join": nested.array_join,
    "flatten": nested.flatten,
    "sequence": nested.sequence,
    "array_repeat": lambda it, times: fill(
        "repeat([$0], $1)", array_of(it.type), it, cast(times, LONG)
    ),
    "array_contains": partial(
        nested.with_element,
        "CASE WHEN list_contains($0, $1) THEN true"
        " WHEN $1 IS NOT NULL AND list_count($0) = len($0) THEN false END",
        BOOLEAN,
    ),
    "array_position": partial(
        nested.with_element,
        "if($0 IS NULL OR $1 IS NULL, NULL, coalesce(list_position($0, $1), 0)::BIGINT)",
        LONG,
    ),
    "array_append": partial(nested.with_element, "$0 || [$1]", None),
    "array_remove": partial(
        nested.with_element,
        "if($1 IS NULL, NULL, list_filter($0, lambda e: e IS DISTINCT FROM $1))",
        None,
    ),
    "transform": nested.transform,
    "filter": nested.filter_by,
    "exists": partial(nested.any_is, "true"),
    "forall": partial(nested.any_is, "false"),
    "aggregate reduce": nested.aggregate,
}
FUNCTIONS: dict[str, Callable[..., Value]] = {
    name: build for names, build in _BY_NAMES.items() for name in names.split()
}
