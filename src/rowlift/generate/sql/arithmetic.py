"""Spark's arithmetic: its result types, its rounding, and null for a division by zero."""

from __future__ import annotations

from rowlift.generate.sql.casts import as_decimal, as_number, cast, unified
from rowlift.generate.sql.values import (
    DOUBLE,
    FLOATS,
    INT,
    INTERVALS,
    LONG,
    MOMENTS,
    TIMESTAMP,
    Value,
    decimal,
    describe,
    fill,
    shared,
    typed,
    whole_constant,
)
from rowlift.model.errors import PipelineError
from rowlift.model.types import INTEGER_BITS, Type

_MONTHS, _DAYS, _TIME = INTERVALS
_MAKERS = {_MONTHS: "to_months($1::INT)", _DAYS: "to_days($1::INT)", _TIME: "to_microseconds($1)"}
_UNITS = {
    "year": (_MONTHS, 12),
    "quarter": (_MONTHS, 3),
    "month": (_MONTHS, 1),
    "week": (_DAYS, 7),
    "day": (_DAYS, 1),
    "hour": (_TIME, 3_600_000_000),
    "minute": (_TIME, 60_000_000),
    "second": (_TIME, 1_000_000),
    "millisecond": (_TIME, 1000),
    "microsecond": (_TIME, 1),
}


def calculate(operator: str, left: Value, right: Value) -> Value:
    if not {left.type.kind, right.type.kind}.isdisjoint((*MOMENTS, *INTERVALS)):
        return _with_time(operator, left, right)
    if "null" in (left.type.kind, right.type.kind):
        left, right = unified(left, right)
    left, right = as_number(left), as_number(right)
    kinds = {left.type.kind, right.type.kind}
    if "decimal" in kinds and kinds.isdisjoint(FLOATS):
        return _with_decimals(operator, _decimal_operand(left), _decimal_operand(right))
    if operator == "/":
        left, right = cast(left, DOUBLE), cast(right, DOUBLE)
    left, right = unified(left, right)
    template = f"$0 {operator} " + ("nullif($1, 0)" if operator in "/%" else "$1")
    return fill(template, left.type, left, right)


def whole_quotient(left: Value, right: Value) -> Value:
    if left.type.kind in INTEGER_BITS and right.type.kind in INTEGER_BITS:
        return fill("$0::BIGINT // nullif($1, 0)", LONG, left, right)
    return cast(calculate("/", left, right), LONG)


def _decimal_operand(value: Value) -> Value:
    if value.type.kind == "decimal":
        return value
    digits = value.constant and len(value.constant.lstrip("-"))
    return typed(value, decimal(digits, 0) if digits else as_decimal(value.type))


def _with_decimals(operator: str, left: Value, right: Value) -> Value:
    p1, s1, p2, s2 = left.type.precision, left.type.scale, right.type.precision, right.type.scale
    scale = {"*": s1 + s2, "/": max(6, s1 + p2 + 1)}.get(operator, max(s1, s2))
    whole = {"*": p1 - s1 + p2 - s2 + 1, "/": p1 - s1 + s2, "%": min(p1 - s1, p2 - s2)}.get(
        operator, max(p1 - s1, p2 - s2) + 1
    )
    # Past 38 digits Spark gives up decimal places, but keeps at least six.
    type = decimal(whole + scale, min(scale, max(38 - whole, 6)))
    if operator == "/":
        return shared(lambda a, b: _quotient(a, b, type), left, right)
    if whole + scale > 18:
        # DuckDB keeps a result of two 64-bit decimals in 64 bits.
        left, right = typed(left, decimal(38, s1)), typed(right, decimal(38, s2))
    if scale > 37:
        return _through_doubles(operator, left, right, type)
    template = "$0 % nullif($1, 0)" if operator == "%" else f"$0 {operator} $1"
    return typed(fill(template, type, left, right), type)


def _quotient(left: Value, right: Value, type: Type) -> Value:
    """DuckDB divides decimals as doubles, so divide their digits as whole numbers."""
    shift = type.scale + right.type.scale
    rough = _through_doubles("/", left, right, type)
    if not left.type.scale <= shift < 37:
        return rough
    top = fill(f"$0 * {10 ** (shift - left.type.scale)}::HUGEINT", LONG, _digits(left))
    digits = fill("(2 * $0 + sign($0) * abs($1)) // nullif(2 * $1, 0)", LONG, top, _digits(right))
    unit = f"'{10**-type.scale:.{type.scale}f}'::DECIMAL(38, {type.scale})"
    exact = typed(fill(f"$0::DECIMAL(38, 0) * {unit}", type, digits), type)
    fits = f"abs($0::DOUBLE) < 1e{37 - shift}"
    return fill(f"CASE WHEN {fits} THEN $1 ELSE $2 END", type, left, exact, rough)


def _digits(value: Value) -> Value:
    return fill("replace($0::VARCHAR, '.', '')::HUGEINT", LONG, value)


def _through_doubles(operator: str, left: Value, right: Value, type: Type) -> Value:
    return cast(calculate(operator, cast(left, DOUBLE), cast(right, DOUBLE)), type)


def interval(amount: Value, unit: str) -> Value:
    if (found := _UNITS.get(unit.lower().removesuffix("s"))) is None:
        raise PipelineError(f'"{unit}" is not a unit of time', f"use one of: {', '.join(_UNITS)}")
    kind, size = found
    return fill(f"round($0 * {size}::BIGINT)::BIGINT", Type(kind), as_number(amount))


def _with_time(operator: str, left: Value, right: Value) -> Value:
    one, other = left.type.kind, right.type.kind
    if operator in "+*" and one not in MOMENTS and (other in MOMENTS or one in INTERVALS):
        left, right, one, other = right, left, other, one
    if operator == "*" and other in INTERVALS:
        right = right if other == _MONTHS else _as_time(right)
        return fill("round($0 * $1)::BIGINT", right.type, as_number(left), right)
    if operator in "+-":
        if one in INTERVALS and one == other:
            return fill(f"$0 {operator} $1", left.type, left, right)
        if {one, other} == {_DAYS, _TIME}:
            return _with_time(operator, _as_time(left), _as_time(right))
        if one in (*MOMENTS, "string") and other in INTERVALS:
            moved = fill(f"$0 {operator} {_MAKERS[other]}", TIMESTAMP, cast(left, TIMESTAMP), right)
            return moved if one == "date" and other == _TIME else cast(moved, left.type)
        if one == "date" and other in (*INTEGER_BITS, "null"):
            return fill(f"$0 {operator} $1", left.type, left, cast(right, INT))
    if operator == "-" and {one, other} <= {*MOMENTS, "string"}:
        if "datetime" not in (one, other):
            return fill("$0::DATE - $1::DATE", Type(_DAYS), left, right)
        ends = cast(left, TIMESTAMP), cast(right, TIMESTAMP)
        return fill("epoch_us($0) - epoch_us($1)", Type(_TIME), *ends)
    raise PipelineError(f"{describe(left.type)} {operator} {describe(right.type)} has no meaning")


def _as_time(value: Value) -> Value:
    days = value.type.kind == _DAYS
    return fill("$0 * 86400000000", Type(_TIME), value) if days else value


def rounded(value: Value, places: Value | None = None) -> Value:
    """Round as Spark does, with halves going away from zero."""
    value = as_number(value)
    type = value.type
    digits = whole_constant(places, "the number of places") if places else 0
    if type.kind in FLOATS and 0 <= digits <= 18:
        short, long = (cast(Value("$0", type), decimal(it, digits)).sql for it in (18, 38))
        template = f"coalesce({short}::DOUBLE, {long}::DOUBLE, $0)"
        return typed(fill(template, type, value), type)
    if type.kind == "decimal":
        scale = max(min(digits, type.scale), 0)
        type = decimal(max(type.precision - type.scale + 1 + scale, 1 - digits), scale)
    return typed(fill(f"round($0, {digits})", type, value), type)


def to_whole(function: str, value: Value) -> Value:
    """Apply `function`, which is `floor` or `ceil`."""
    value = as_number(value)
    type = value.type
    if type.kind in INTEGER_BITS:
        return cast(value, LONG)
    result = fill(f"{function}($0)", type, value)
    if type.kind == "decimal":
        return typed(result, decimal(type.precision - type.scale + bool(type.scale), 0))
    return cast(result, LONG)
