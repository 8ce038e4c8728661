"""Spark's casts, written and implied, as they are with ANSI mode off."""

from __future__ import annotations

from functools import reduce
from typing import Literal

from rowlift.generate.sql.texts import as_text
from rowlift.generate.sql.values import (
    DOUBLE,
    FLOATS,
    INT,
    LONG,
    MOMENTS,
    NESTED,
    NULL,
    NUMBERS,
    STRING,
    TIMESTAMP,
    Value,
    decimal,
    describe,
    duckdb_type,
    each,
    element_type,
    fill,
    members,
    pack,
    shared,
    struct_of,
    text,
    typed,
    unless_null,
)
from rowlift.model.errors import PipelineError
from rowlift.model.types import INTEGER_BITS, Type

Misfit = Literal["wrap", "null", "fail"]
"""What becomes of a value that does not fit: as in `cast`, as in `try_cast`, or an error."""

_DIGITS = {"byte": 3, "short": 5, "int": 10, "long": 20}
_TRIMMED = r"trim($0, E' \t\r\n')"
_NUMBER = r"(?i)^\s*([+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan))"
# A year, or a year and a month, stands for its first day.
_FULL_DATE = (
    rf"regexp_replace(regexp_replace({_TRIMMED}, '^\d{{4}}$', '\0-1'), '^\d{{4}}-\d\d?$', '\0-1')"
)
_DAY = r"^(\d{4}-\d\d?-\d\d?)(?:[ T].*)?$"
_FROM_TEXT = {
    "bytes": "encode($0)",
    "boolean": f"CASE WHEN lower({_TRIMMED}) IN ('t', 'true', 'y', 'yes', '1') THEN true"
    f" WHEN lower({_TRIMMED}) IN ('f', 'false', 'n', 'no', '0') THEN false END",
    "date": f"TRY_CAST(regexp_extract({_FULL_DATE}, '{_DAY}', 1) AS DATE)",
    "datetime": f"TRY_CAST(regexp_extract({_FULL_DATE}, '{_DAY}') AS TIMESTAMPTZ)::TIMESTAMP",
}


def cast(value: Value, to: Type, misfit: Misfit = "wrap") -> Value:
    source = value.type
    if source.kind == "null":
        return typed(value, to)
    if describe(source) == describe(to):
        return value
    if to.kind == "string":
        return as_text(value)
    if source.kind == to.kind and to.kind in NESTED:
        return _nested(value, to, misfit)
    if misfit != "fail":
        return _scalar(value, to, misfit)

    def checked(it: Value) -> Value:
        return fill(
            "coalesce($1, CASE WHEN $0 IS NOT NULL THEN error('\"' || $2 || $3) END)",
            to,
            *(it, _scalar(it, to, misfit), as_text(it)),
            text(f'" does not fit the type {describe(to)}'),
        )

    return shared(checked, value)


def _nested(value: Value, to: Type, misfit: Misfit) -> Value:
    if to.kind != "record":
        return Value(each(value, lambda it, _: cast(it, element_type(to), misfit)).sql, to)
    if len(value.type.fields) != len(to.fields):
        raise _impossible(value.type, to)
    names = [name.lower() for name, _ in value.type.fields]
    wanted = [name.lower() for name, _ in to.fields]
    # Spark pairs members by position, which would mix up a field's members listed in another order.
    by_name = misfit == "fail" and sorted(names) == sorted(wanted)
    order = [names.index(name) for name in wanted] if by_name else range(len(names))

    def rebuilt(struct: Value) -> Value:
        given = members(struct)
        pairs = zip(to.fields, order, strict=True)
        return pack([(name, cast(given[at], type, misfit)) for (name, type), at in pairs])

    return unless_null(value, rebuilt)


def _scalar(value: Value, to: Type, misfit: Misfit) -> Value:
    source, target = value.type.kind, to.kind
    if source == "string" and target in _FROM_TEXT:
        return fill(_FROM_TEXT[target], to, value)
    if source in MOMENTS and target in MOMENTS:
        return typed(value, to)
    if source in NUMBERS and target == "boolean":
        return fill("$0 <> 0", to, value)
    if source in NUMBERS and target == "datetime":
        wide = "::HUGEINT" if source in INTEGER_BITS else ""
        micros = f"TRY_CAST(trunc($0{wide} * 1000000) AS BIGINT)"
        return fill(f"make_timestamp({micros})", to, value)
    if target not in NUMBERS:
        raise _impossible(value.type, to)
    match source:
        case "string":
            return _parsed_number(value, to, misfit)
        case "boolean" | "day interval":
            value = typed(value, INT)
        case "time interval":
            value = fill("$0 // 1000000", LONG, value)
        case "datetime" if target in INTEGER_BITS:
            value = fill("epoch_us(date_trunc('second', $0)) // 1000000", LONG, value)
        case "datetime":
            value = fill("epoch_us($0) / 1e6", DOUBLE, value)
        case _ if source not in NUMBERS:
            raise _impossible(value.type, to)
    return _number(value, to, misfit)


def _parsed_number(value: Value, to: Type, misfit: Misfit) -> Value:
    if to.kind in INTEGER_BITS:
        fraction = r"(?:\.\d*)?" if misfit == "wrap" else r"(?:\.0*)?" if misfit == "fail" else ""
        shape = rf"^\s*([+-]?\d+){fraction}\s*$"
    else:
        shape = _NUMBER + (r"[df]?\s*$" if to.kind in FLOATS else r"\s*$")
    return fill(f"TRY_CAST(regexp_extract($0, '{shape}', 1) AS {duckdb_type(to)})", to, value)


def _number(value: Value, to: Type, misfit: Misfit) -> Value:
    source, name = value.type.kind, duckdb_type(to)
    if to.kind in FLOATS:
        return typed(value, to)
    if to.kind == "decimal":
        # Spark rounds the shortest spelling of a float, not its binary value.
        return fill(f"TRY_CAST($0{'::VARCHAR' if source in FLOATS else ''} AS {name})", to, value)
    bits = INTEGER_BITS[to.kind]
    if INTEGER_BITS.get(source, 128) <= bits:
        return typed(value, to)
    whole = "$0" if source in INTEGER_BITS else "trunc($0)"
    if misfit != "wrap":
        return fill(f"TRY_CAST({whole} AS {name})", to, value)
    half = 2 ** (bits - 1)
    if source not in FLOATS:
        beyond = f"(({whole}::HUGEINT + {half}) & {2 * half - 1}) - {half}"
    elif bits < 32:
        return _number(_number(value, INT, misfit), to, misfit)
    else:
        beyond = (
            f"CASE WHEN isnan($0) THEN 0 WHEN $0 > 0 THEN {half - 1} WHEN $0 < 0 THEN {-half} END"
        )
    return fill(f"coalesce(TRY_CAST({whole} AS {name}), ({beyond})::{name})", to, value)


def _impossible(source: Type, to: Type) -> PipelineError:
    return PipelineError(f"{describe(source)} cannot be cast to {describe(to)}")


def as_decimal(type: Type) -> Type:
    return decimal(_DIGITS[type.kind], 0) if type.kind in INTEGER_BITS else type


def as_number(value: Value) -> Value:
    if value.type.kind in ("string", "null"):
        return cast(value, DOUBLE)
    if value.type.kind not in NUMBERS:
        raise PipelineError(f"a number is needed, not {describe(value.type)}")
    return value


def wider(one: Type, other: Type) -> Type:
    """The type that holds both, as for the branches of a CASE."""
    kinds = {one.kind, other.kind}
    if other.kind == "null" or describe(one) == describe(other):
        return one
    if one.kind == "null":
        return other
    if kinds <= set(NUMBERS):
        if "decimal" not in kinds:
            return Type(max(kinds, key=NUMBERS.index))
        if kinds & set(FLOATS):
            return DOUBLE
        both = as_decimal(one), as_decimal(other)
        scale = max(it.scale for it in both)
        return decimal(max(it.precision - it.scale for it in both) + scale, scale)
    if kinds == set(MOMENTS):
        return TIMESTAMP
    if "string" in kinds and kinds.isdisjoint(NESTED):
        return STRING
    if kinds in ({"array"}, {"map"}):
        key = wider(one.key, other.key) if one.key and other.key else None
        return Type(one.kind, item=wider(one.item or STRING, other.item or STRING), key=key)
    if kinds == {"record"} and len(one.fields) == len(other.fields):
        pairs = zip(one.fields, other.fields, strict=True)
        return struct_of((name, wider(left, right)) for (name, left), (_, right) in pairs)
    raise PipelineError(f"{describe(one)} and {describe(other)} do not mix", "cast one of them")


def unified(*values: Value) -> list[Value]:
    type = reduce(wider, (value.type for value in values), NULL)
    return [cast(value, type) for value in values]


def comparable(left: Value, right: Value) -> list[Value]:
    """Cast two values for a comparison. Text is read as the other value's type."""
    for one, other in (left.type, right.type), (right.type, left.type):
        if one.kind == "string" and other.kind in (*NUMBERS, *MOMENTS, "boolean"):
            type = DOUBLE if other.kind == "decimal" else other
            return [cast(left, type), cast(right, type)]
        if one.kind == "boolean" and other.kind in NUMBERS:
            return [cast(left, other), cast(right, other)]
    return unified(left, right)
