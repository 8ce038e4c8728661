"""The Spark functions that are one DuckDB expression of their arguments."""

from __future__ import annotations

import re

from rowlift.generate.sql.casts import cast
from rowlift.generate.sql.database import check_regex
from rowlift.generate.sql.values import (
    NESTED,
    STRING,
    Value,
    array_of,
    describe,
    element_type,
    fill,
)
from rowlift.model.errors import PipelineError
from rowlift.model.tasks import spark_name
from rowlift.model.types import Type

_START = "(CASE WHEN $1 > 0 THEN $1 - 1 WHEN $1 < 0 THEN length($0) + $1 WHEN $1 = 0 THEN 0 END)"
_PAD = "CASE WHEN $2 = '' THEN left($0, greatest($1, 0)) ELSE {}($0, $1, $2) END"
_MONTHS = "(year($0) - year($1)) * 12 + month($0) - month($1)"
_ENDS = "$0::DATE = last_day($0) AND $1::DATE = last_day($1)"
_INTO_MONTH = (
    "(epoch($0) - epoch(date_trunc('month', $0)) - epoch($1) + epoch(date_trunc('month', $1)))"
)

# Function names map to the parameters (each with any default), the result type and the DuckDB
# expression. Arguments are cast to their parameter's type. `array` takes any array, `same` gives
# the first argument's type and `item` that of its elements.
TEMPLATES = {
    "upper ucase": ("string", "string", "upper(replace($0, 'ß', 'SS'))"),
    "lower lcase": ("string", "string", "lower($0)"),
    "initcap": (
        "string",
        "string",
        "array_to_string([upper(w[:1]) || lower(w[2:]) FOR w IN string_split($0, ' ')], ' ')",
    ),
    "length len char_length character_length": ("string", "int", "length($0)"),
    "octet_length": ("bytes", "int", "octet_length($0)"),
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
    "md5": ("bytes", "string", "md5($0)"),
    "sha sha1": ("bytes", "string", "sha1($0)"),
    "base64": (
        "bytes",
        "string",
        r"regexp_replace(to_base64($0), '(.{76})', E'\\1\r\n', 'g').rtrim(E'\r\n')",
    ),
    "unbase64": ("string", "bytes", r"from_base64(regexp_replace($0, '\s', '', 'g'))"),
    "unhex": ("string", "bytes", "if(regexp_full_match($0, '[[:xdigit:]]*'), unhex($0), NULL)"),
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
    **{name: ("datetime", "int", f"{name}($0)") for name in ("hour", "minute", "second")},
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
        "datetime, datetime",
        "double",
        f"round({_MONTHS} + if(day($0) = day($1) OR {_ENDS}, 0, {_INTO_MONTH} / 2678400), 8)",
    ),
    "make_date": ("int, int, int", "date", "TRY_CAST(printf('%04d-%d-%d', $0, $1, $2) AS DATE)"),
    "timestamp_seconds": ("datetime", "datetime", "$0"),
    "timestamp_millis": ("long", "datetime", "make_timestamp($0 * 1000)"),
    "unix_seconds": ("datetime", "long", "epoch_us(date_trunc('second', $0)) // 1000000"),
    "unix_millis": ("datetime", "long", "epoch_ms(date_trunc('millisecond', $0))"),
    "from_utc_timestamp": ("datetime, string", "datetime", "timezone($1, $0::TIMESTAMPTZ)"),
    "to_utc_timestamp": ("datetime, string", "datetime", "timezone($1, $0)"),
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


def from_template(parameters: str, result: str, template: str, *given: Value) -> Value:
    declared = [it.partition("=") for it in parameters.split(", ") if it]
    if not sum(not default for _, _, default in declared) <= len(given) <= len(declared):
        wanted = re.sub(r"\w+", lambda it: spark_name(it[0]), parameters)
        raise PipelineError(f"it takes ({wanted}), not {len(given)} arguments")
    values = [argument(value, kind) for value, (kind, _, _) in zip(given, declared, strict=False)]
    values += [Value(default) for _, _, default in declared[len(given) :]]
    if result in ("same", "item"):
        type = values[0].type if result == "same" else element_type(values[0].type)
        return fill(template, type, *values)
    type = array_of(STRING) if result == "strings" else Type(result)
    exact = {"int": "INTEGER", "date": "DATE", "double": "DOUBLE", "datetime": "TIMESTAMP"}
    return fill(f"({template})::{exact[result]}" if result in exact else template, type, *values)


def argument(value: Value, kind: str) -> Value:
    if (value.type.kind in NESTED) != (kind == "array") or value.type.kind == "map":
        raise PipelineError(f"{spark_name(kind)} is needed, not {describe(value.type)}")
    if kind == "regex" and value.constant is not None:
        check_regex(value.constant)
    if kind == "regex" or (kind == "bytes" and value.type.kind != "bytes"):
        value = cast(value, STRING)
    return value if kind in ("array", "regex") else cast(value, Type(kind))
