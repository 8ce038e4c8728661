"""Functions on dates and timestamps that take a pattern or a unit."""

from __future__ import annotations

from rowlift.generate.sql.arithmetic import calculate, interval
from rowlift.generate.sql.casts import cast
from rowlift.generate.sql.values import (
    DATE,
    LONG,
    MOMENTS,
    STRING,
    TIMESTAMP,
    Value,
    constant,
    fill,
    listed,
    text,
    unless_null,
)
from rowlift.model.errors import PipelineError
from rowlift.model.spelling.patterns import Token, tokens_of

_CODES = {
    "y": "%Y",
    "yy": "%y",
    "yyy": "%Y",
    "yyyy": "%Y",
    "D": "%-j",
    "DDD": "%j",
    "M": "%-m",
    "MM": "%m",
    "MMM": "%b",
    "MMMM": "%B",
    "d": "%-d",
    "dd": "%d",
    "E": "%a",
    "EE": "%a",
    "EEE": "%a",
    "EEEE": "%A",
    "a": "%p",
    "H": "%-H",
    "HH": "%H",
    "h": "%-I",
    "hh": "%I",
    "m": "%-M",
    "mm": "%M",
    "s": "%-S",
    "ss": "%S",
    "SSS": "%g",
    "SSSSSS": "%f",
}
_UTC = {"X": "Z", "Z": "+0000", "z": "UTC", "xxx": "+00:00", "xx": "+0000", "x": "+00"}
_COUNTED = {"k": "(hour($0) + 23) % 24 + 1", "K": "hour($0) % 12", "D": "dayofyear($0)"}
_SYNONYMS = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}
_DATE_UNITS = ("year", "quarter", "month", "week")
_TIME_UNITS = ("day", "hour", "minute", "second", "millisecond", "microsecond")
_STANDARD = text("yyyy-MM-dd HH:mm:ss")


def _tokens(pattern: Value) -> tuple[Token, ...]:
    written = constant(pattern, "a date pattern")
    try:
        return tokens_of(written)
    except ValueError as error:
        raise PipelineError(f'"{written}" is not a date pattern: {error}') from None


def _code(token: Token) -> str | None:
    if not token.part:
        return token.text.replace("%", "%%")
    return _CODES.get(token.text.replace("L", "M").replace("u", "y"))


def date_format(moment: Value, pattern: Value) -> Value:
    tokens, moment = _tokens(pattern), cast(moment, TIMESTAMP)
    codes = [_code(token) or "" for token in tokens]
    if all(codes):
        return fill("strftime($0, $1)", STRING, moment, text("".join(codes)))

    def piecewise(it: Value) -> Value:
        return fill("concat($0)", STRING, listed(_written(token, it) for token in tokens))

    return unless_null(moment, piecewise)


def _written(token: Token, moment: Value) -> Value:
    letter, width = token.text[0], len(token.text)
    if code := _code(token):
        return fill("strftime($0, $1)", STRING, moment, text(code))
    if token.part == "offset":
        return text(_UTC.get(token.text) or _UTC[letter])
    if token.part == "fraction":
        return fill(f"rpad(strftime($0, '%f'), {width}, '0')", STRING, moment)
    return fill(f"printf('%0{width}d', {_COUNTED[letter]})", STRING, moment)


def to_timestamp(value: Value, pattern: Value | None = None) -> Value:
    if pattern is None or value.type.kind in MOMENTS:
        return cast(value, TIMESTAMP)
    tokens, value = _tokens(pattern), cast(value, STRING)
    special = {"offset": "%z", "fraction": "%f"}
    codes = [special.get(token.part) or _code(token) or "" for token in tokens]
    if not all(codes):
        raise PipelineError(f'"{tokens[codes.index("")].text}" is not supported in reading a date')
    parts = {token.part: token.text for token in tokens}
    if "offset" in parts:
        value = fill("regexp_replace($0, '(Z|UTC)$', '+00')", STRING, value)
    if "year" not in parts:
        value, codes = fill("'1970 ' || $0", STRING, value), ["%Y ", *codes]
    read = fill("try_strptime($0, $1)::TIMESTAMP", TIMESTAMP, value, text("".join(codes)))
    if len(parts.get("year", "")) == 2:
        return fill("if(year($0) < 2000, $0 + INTERVAL 100 YEAR, $0)", TIMESTAMP, read)
    return read


def to_date(value: Value, pattern: Value | None = None) -> Value:
    return cast(to_timestamp(value, pattern) if pattern else value, DATE)


def unix_timestamp(value: Value, pattern: Value = _STANDARD) -> Value:
    return fill("epoch_us($0) // 1000000", LONG, to_timestamp(value, pattern))


def from_unixtime(seconds: Value, pattern: Value = _STANDARD) -> Value:
    return date_format(cast(seconds, LONG), pattern)


def _unit(unit: Value, known: tuple[str, ...]) -> str:
    written = constant(unit, "the unit")
    if (name := _SYNONYMS.get(written.lower(), written.lower())) not in known:
        raise PipelineError(f'"{written}" is not a unit here', f"use one of: {', '.join(known)}")
    return name


def date_trunc(unit: Value, moment: Value) -> Value:
    template = f"date_trunc('{_unit(unit, _DATE_UNITS + _TIME_UNITS)}', $0)::TIMESTAMP"
    return fill(template, TIMESTAMP, cast(moment, TIMESTAMP))


def trunc(day: Value, unit: Value) -> Value:
    return fill(f"date_trunc('{_unit(unit, _DATE_UNITS)}', $0)::DATE", DATE, cast(day, DATE))


def timestampadd(unit: Value, amount: Value, moment: Value) -> Value:
    step = interval(cast(amount, LONG), constant(unit, "the unit"))
    return calculate("+", cast(moment, TIMESTAMP), step)


def timestampdiff(unit: Value, start: Value, end: Value) -> Value:
    template = f"date_sub('{_unit(unit, _DATE_UNITS + _TIME_UNITS)}', $0, $1)"
    return fill(template, LONG, cast(start, TIMESTAMP), cast(end, TIMESTAMP))
