"""Values as Spark writes them: in a cast to string, and in JSON."""

from __future__ import annotations

import json

from rowlift.generate.sql.values import (
    BOOLEAN,
    FLOATS,
    INTERVALS,
    STRING,
    Value,
    each,
    fill,
    listed,
    members,
    shared,
    text,
    typed,
    unless_null,
)
from rowlift.model.errors import PipelineError


def as_text(value: Value) -> Value:
    match kind := value.type.kind:
        case "string":
            return value
        case "float" | "double":
            return shared(_float_text, value)
        case "decimal" if value.type.precision == value.type.scale:
            # DuckDB leaves out the zero before the point where the type has no room for it.
            return fill(r"regexp_replace($0::VARCHAR, '^(-?)\.', '\10.')", STRING, value)
        case "bytes":
            return fill("decode($0)", STRING, value)
        case "array":
            return _joined("[", each(value, lambda it, _: _or_null(as_text(it))), ", ", "]")
        case "map":
            return _joined("{", each(value, lambda it, _: _members_text(it, " -> ")), ", ", "}")
        case "record":
            return unless_null(
                value, lambda it: fill("'{' || $0 || '}'", STRING, _members_text(it, ", "))
            )
    if kind in INTERVALS:
        raise PipelineError("an interval cannot be written", "use datediff, or cast it to long")
    return typed(value, STRING)


def as_json(value: Value) -> Value:
    """A value's JSON text. Null gives null, so that a struct can leave the member out."""
    match kind := value.type.kind:
        case "string" | "date":
            return fill("to_json($0)::VARCHAR", STRING, value)
        case "datetime":
            return fill("""strftime($0, '"%Y-%m-%dT%H:%M:%S.%gZ"')""", STRING, value)
        case "bytes":
            return fill("""'"' || to_base64($0) || '"'""", STRING, value)
        case "array":
            return _joined("[", each(value, lambda it, _: _or_null(as_json(it))), ",", "]")
        case "map":
            return _joined("{", each(value, lambda it, _: _entry_json(it)), ",", "}")
        case "record":
            return unless_null(value, _struct_json)
    if kind in FLOATS:
        # NaN and Infinity are written as text.
        template = "CASE WHEN right($0, 1) IN ('N', 'y') THEN to_json($0)::VARCHAR ELSE $0 END"
        return fill(template, STRING, as_text(value))
    return as_text(value)


def _float_text(value: Value) -> Value:
    """Java's spelling, which has an exponent below 0.001 and from ten million."""
    plain = fill("abs($0)::VARCHAR", STRING, value)
    digits = "replace(split_part($0, 'e', 1), '.', '')"
    scientific = fill(
        rf"regexp_replace(regexp_replace(trim({digits}, '0'), '^(.)', '\1.'), '\.$', '.0') || 'E'"
        " || (coalesce(TRY_CAST(split_part($0, 'e', 2) AS INTEGER), 0)"
        " + length(regexp_extract($0, '^[0-9]+')) - 1"
        f" - length(regexp_extract({digits}, '^0*')))",
        STRING,
        plain,
    )
    rare = fill(
        "CASE WHEN $0 = 0 THEN $0::VARCHAR WHEN isnan($0) THEN 'NaN'"
        " ELSE if($0 < 0, '-', '') || if(isinf($0), 'Infinity', $1) END",
        STRING,
        value,
        scientific,
    )
    # A template that repeats a value computes all of its values first, for every row.
    usual = fill("abs($0) >= 1e-3 AND abs($0) < 1e7", BOOLEAN, value)
    return fill("CASE WHEN $0 THEN $1::VARCHAR ELSE $2 END", STRING, usual, value, rare)


def _or_null(written: Value) -> Value:
    return fill("coalesce($0, 'null')", STRING, written)


def _joined(start: str, parts: Value, separator: str, end: str) -> Value:
    return fill(f"'{start}' || array_to_string($0, '{separator}') || '{end}'", STRING, parts)


def _members_text(struct: Value, separator: str) -> Value:
    return listed((_or_null(as_text(it)) for it in members(struct)), f" || '{separator}' || ")


def _entry_json(entry: Value) -> Value:
    key, value = members(entry)
    return fill("$0 || ':' || $1", STRING, as_json(as_text(key)), _or_null(as_json(value)))


def _struct_json(struct: Value) -> Value:
    named = zip(struct.type.fields, map(as_json, members(struct)), strict=True)
    pairs = (
        fill("$0 || $1", STRING, text(json.dumps(name, ensure_ascii=False) + ":"), written)
        for (name, _), written in named
    )
    return fill("'{' || concat_ws(',', $0) || '}'", STRING, listed(pairs))
