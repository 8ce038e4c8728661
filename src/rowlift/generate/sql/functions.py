"""Every supported Spark function, by name. A function that is not here cannot reach DuckDB."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from rowlift.generate.sql import arithmetic, moments, nested
from rowlift.generate.sql.arithmetic import calculate
from rowlift.generate.sql.casts import as_number, cast, comparable, unified
from rowlift.generate.sql.database import check_regex
from rowlift.generate.sql.texts import as_json
from rowlift.generate.sql.values import (
    BOOLEAN,
    DOUBLE,
    INT,
    LONG,
    NESTED,
    STRING,
    Value,
    array_of,
    constant,
    decimal,
    describe,
    element_type,
    fill,
    listed,
    shared,
    text,
    whole_constant,
)
from rowlift.model.errors import PipelineError
from rowlift.model.tasks import DataType

_START = "(CASE WHEN $1 > 0 THEN $1 - 1 WHEN $1 < 0 THEN length($0) + $1 WHEN $1 = 0 THEN 0 END)"
_PAD = "CASE WHEN $2 = '' THEN left($0, greatest($1, 0)) ELSE {}($0, $1, $2) END"
_MONTHS = "(year($0) - year($1)) * 12 + month($0) - month($1)"
_ENDS = "$0::DATE = last_day($0) AND $1::DATE = last_day($1)"
_INTO_MONTH = (
    "(epoch($0) - epoch(date_trunc('month', $0)) - epoch($1) + epoch(date_trunc('month', $1)))"
)

# Names: the parameters, each with any default; the result; the DuckDB expression.
# Arguments are cast to their parameter's type. `array` takes any array, `same` gives the first
# argument's type and `item` that of its elements.
_TEMPLATES = {
    "upper ucase": ("string", "string", "upper(replace($0, 'ß', 'SS'))"),
    "lower lcase": ("string", "string", "lower($0)"),
    "initcap": (
        "string",
        "string",
        "array_to_string([upper(w[:1]) || lower(w[2:]) FOR w IN string_split($0, ' ')], ' ')",
    ),
    "length len char_length character_length": ("string", "int", "length($0)"),
    "octet_length": ("binary", "int", "octet_length($0)"),
    "trim btrim": ("string, string=' '", "string", "trim($0, $1)"),
    "ltrim": ("string, string=' '", "string", "ltrim($0, $1)"),
    "rtrim": ("string, string=' '", "string", "rtrim($0, $1)"),
    "lpad": ("string, int, string=' '", "string", _PAD.format("lpad")),
    "rpad": ("string, int, string=' '", "string", _PAD.format("rpad")),
    "left": ("string, int", "string", "left($0, if($1 < 0, 0, $1))"),
    "right": ("string, int", "string", "right($0, if($1 < 0, 0, $1))"),
    "substring substr": (
        "string, long, long=2147483647",
        "string",
        f"$0[greatest({_START}, 0) + 1 : if({_START} + $2 < 0, 0, {_START} + $2)]",
    ),
    "substring_index": (
        "string, string, int",
        "string",
        "if($1 = '', left($0, 0), array_to_string(if($2 < 0,"
        " string_split($0, $1)[$2:], string_split($0, $1)[:$2]), $1))",
    ),
    "split_part": ("string, string, int", "string", "split_part($0, $1, $2)"),
    "replace": ("string, string, string=''", "string", "replace($0, $1, $2)"),
    "translate": ("string, string, string", "string", "translate($0, $1, $2)"),
    "repeat": ("string, int", "string", "repeat($0, $1)"),
    "space": ("int", "string", "repeat(' ', $0)"),
    "instr": ("string, string", "int", "instr($0, $1)"),
    "locate position": (
        "string, string, int=1",
        "int",
        "if($2 < 1 OR instr($1[$2:], $0) = 0, 0, instr($1[$2:], $0) + $2 - 1)",
    ),
    "contains": ("string, string", "boolean", "contains($0, $1)"),
    "startswith": ("string, string", "boolean", "starts_with($0, $1)"),
    "endswith": ("string, string", "boolean", "ends_with($0, $1)"),
    "like": (r"string, string, string='\'", "boolean", "$0 LIKE $1 ESCAPE $2"),
    "ilike": (r"string, string, string='\'", "boolean", "$0 ILIKE $1 ESCAPE $2"),
    "rlike regexp regexp_like": ("string, regex", "boolean", "regexp_matches($0, $1)"),
    "regexp_extract": ("string, regex, int=1", "string", "regexp_extract($0, $1, $2)"),
    "regexp_extract_all": ("string, regex, int=1", "strings", "regexp_extract_all($0, $1, $2)"),
    "split": ("string, regex", "strings", "string_split_regex($0, $1)"),
    "ascii": ("string", "int", "ascii($0)"),
    "char chr": ("long", "string", "if($0 < 0, '', chr(($0 & 255)::INTEGER))"),
    "md5": ("binary", "string", "md5($0)"),
    "sha sha1": ("binary", "string", "sha1($0)"),
    "base64": (
        "binary",
        "string",
        r"regexp_replace(to_base64($0), '(.{76})', E'\\1\r\n', 'g').rtrim(E'\r\n')",
    ),
    "unbase64": ("string", "binary", r"from_base64(regexp_replace($0, '\s', '', 'g'))"),
    "unhex": ("string", "binary", "if(regexp_full_match($0, '[[:xdigit:]]*'), unhex($0), NULL)"),
    "get_json_object": ("string, string", "string", "if(json_valid($0), $0, NULL) ->> $1"),
    "raise_error": ("string", "null", "error($0)"),
    "pi": ("", "double", "pi()"),
    "e": ("", "double", "exp(1)"),
    "pow power": ("double, double", "double", "pow($0, $1)"),
    "sqrt": ("double", "double", "if($0 < 0, 'NaN'::DOUBLE, sqrt($0))"),
    "sign signum": ("double", "double", "if(isnan($0), $0, sign($0))"),
    "isnan": ("double", "boolean", "coalesce(isnan($0), false)"),
    **{name: ("double", "double", f"{name}($0)") for name in ("exp", "cbrt", "sin", "cos", "tan")},
    **{it: ("double", "double", f"{it}(if($0 > 0, $0, NULL))") for it in ("ln", "log10", "log2")},
    **{name: ("date", "int", f"{name}($0)") for name in ("year", "quarter", "month", "dayofyear")},
    **{name: ("timestamp", "int", f"{name}($0)") for name in ("hour", "minute", "second")},
    "day dayofmonth": ("date", "int", "day($0)"),
    "dayofweek": ("date", "int", "dayofweek($0) + 1"),
    "weekday": ("date", "int", "isodow($0) - 1"),
    "weekofyear": ("date", "int", "weekofyear($0)"),
    "last_day": ("date", "date", "last_day($0)"),
    "date_add dateadd": ("date, int", "date", "$0 + $1"),
    "date_sub": ("date, int", "date", "$0 - $1"),
    "datediff date_diff": ("date, date", "int", "$0 - $1"),
    "add_months": ("date, int", "date", "$0 + to_months($1)"),
    "months_between": (
        "timestamp, timestamp",
        "double",
        f"round({_MONTHS} + if(day($0) = day($1) OR {_ENDS}, 0, {_INTO_MONTH} / 2678400), 8)",
    ),
    "make_date": ("int, int, int", "date", "TRY_CAST(printf('%04d-%d-%d', $0, $1, $2) AS DATE)"),
    "timestamp_seconds": ("timestamp", "timestamp", "$0"),
    "timestamp_millis": ("long", "timestamp", "make_timestamp($0 * 1000)"),
    "unix_seconds": ("timestamp", "long", "epoch_us(date_trunc('second', $0)) // 1000000"),
    "unix_millis": ("timestamp", "long", "epoch_ms(date_trunc('millisecond', $0))"),
    "from_utc_timestamp": ("timestamp, string", "timestamp", "timezone($1, $0::TIMESTAMPTZ)"),
    "to_utc_timestamp": ("timestamp, string", "timestamp", "timezone($1, $0)"),
    "array_min": ("array", "item", "list_min($0)"),
    "array_max": ("array", "item", "list_max($0)"),
    "array_sort": ("array", "same", "list_sort($0, 'ASC', 'NULLS LAST')"),
    "array_compact": ("array", "same", "list_filter($0, lambda e: e IS NOT NULL)"),
    "array_distinct": ("array", "same", "list_filter($0, lambda e, i: list_position($0, e) = i)"),
    "slice": (
        "array, long, long",
        "same",
        "if($1 = 0 OR $2 < 0, error('slice needs a start other than 0, and a length from 0'),"
        f" $0[{_START} + 1 : if({_START} < 0, 0, {_START} + $2)])",
    ),
}


def _from_template(parameters: str, result: str, template: str, *given: Value) -> Value:
    declared = [it.partition("=") for it in parameters.split(", ") if it]
    if not sum(not default for _, _, default in declared) <= len(given) <= len(declared):
        raise PipelineError(f"it takes ({parameters}), not {len(given)} arguments")
    values = [_argument(value, kind) for value, (kind, _, _) in zip(given, declared, strict=False)]
    values += [Value(default) for _, _, default in declared[len(given) :]]
    if result in ("same", "item"):
        type = values[0].type if result == "same" else element_type(values[0].type)
        return fill(template, type, *values)
    type = array_of(STRING) if result == "strings" else DataType(result)
    exact = {"int": "INTEGER", "date": "DATE", "double": "DOUBLE", "timestamp": "TIMESTAMP"}
    return fill(f"({template})::{exact[result]}" if result in exact else template, type, *values)


def _argument(value: Value, kind: str) -> Value:
    if (value.type.kind in NESTED) != (kind == "array") or value.type.kind == "map":
        raise PipelineError(f"{kind} is needed, not {describe(value.type)}")
    if kind == "regex" and value.constant is not None:
        check_regex(value.constant)
    if kind == "regex" or (kind == "binary" and value.type.kind != "binary"):
        value = cast(value, STRING)
    return value if kind in ("array", "regex") else cast(value, DataType(kind))


def compare(operator: str, left: Value, right: Value) -> Value:
    return fill(f"$0 {operator} $1", BOOLEAN, *comparable(left, right))


def choose(conditions: list[Value], results: list[Value]) -> Value:
    """The last result is for when no condition holds."""
    *chosen, otherwise = unified(*results)
    pairs = zip(map(nested.condition, conditions), chosen, strict=True)
    branches = " ".join(f"WHEN {test.sql} THEN {result.sql}" for test, result in pairs)
    return Value(f"(CASE {branches} ELSE {otherwise.sql} END)", otherwise.type)


def _alike(function: str, first: Value, *more: Value) -> Value:
    values = unified(first, *more)
    return fill(f"{function}($0)", values[0].type, listed(values))


def _concat(first: Value, *more: Value) -> Value:
    """Null if any part is."""
    values = [first, *more]
    kinds = {value.type.kind for value in values}
    alike = "array" in kinds or kinds == {"binary"}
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
    return _from_template("string, regex, string", "string", template, value, pattern, replacement)


def _format_number(value: Value, places: Value) -> Value:
    pattern = text(f"%,.{whole_constant(places, 'the number of places')}f")
    return fill("printf($0, $1)", STRING, pattern, cast(value, DOUBLE))


def _to_binary(value: Value, format: Value | None = None) -> Value:
    readers = {"hex": "unhex", "base64": "unbase64", "utf-8": "binary", "utf8": "binary"}
    written = constant(format, "the format").lower() if format else "hex"
    if written not in readers:
        raise PipelineError(f'"{written}" is not a format', "use hex, base64 or utf-8")
    return FUNCTIONS[readers[written]](_argument(value, "string"))


def _sha2(value: Value, bits: Value) -> Value:
    if constant(bits, "the number of bits") not in ("0", "256"):
        raise PipelineError("only 256 bits are supported")
    return fill("sha256($0)", STRING, _argument(value, "binary"))


def _hex(value: Value) -> Value:
    textual = value.type.kind in ("string", "binary")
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
        return fill(template, decimal(8, 6), _argument(moment, "timestamp"))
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
_CASTS = {"tinyint": "byte", "smallint": "short", "bigint": "long"} | {
    kind: kind
    for kind in (
        "int",
        "float",
        "double",
        "decimal",
        "string",
        "boolean",
        "binary",
        "date",
        "timestamp",
    )
}
_BY_NAMES: dict[str, Callable[..., Value]] = {
    **{names: partial(_from_template, *entry) for names, entry in _TEMPLATES.items()},
    **{name: partial(lambda to, it: cast(it, to), DataType(kind)) for name, kind in _CASTS.items()},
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
