"""Numbers to text and back: `str`, `int`, `float`, format specs, `str.format` and `%`."""

import operator
import re
import sys
from string import Formatter
from typing import Annotated, Any

import polars as pl

from rowlift.engine.lift.containers import Items, Record, record_of, tuple_of
from rowlift.engine.lift.dispatch import apply
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.expressions import CONVERSIONS
from rowlift.engine.lift.iteration import fixed_items
from rowlift.engine.lift.per_value import except_where, last_resort
from rowlift.engine.lift.primitives.numbers import beyond, scaled
from rowlift.engine.lift.primitives.numerals import digits, grouped, numeral, padded, parse_spec
from rowlift.engine.lift.registry import Bools, Floats, Ints, TextColumn, Texts, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Value, Vec
from rowlift.model.columns.values import FLOAT, INT, TEXT

_PERCENT = r"(?s)([^%]*)(?:%(?:\(([^()]*)\))?([-+0]?)([1-9][0-9]*)?(\.[0-9]+)?(.))?"


@primitive(str)
def same_text(rows: Rows, text: TextColumn, /) -> Value:
    return text


@primitive(str, repr)
def int_text(rows: Rows, number: Ints, /) -> pl.Series:
    return grouped(number)


@primitive(str, repr)
def bool_text(rows: Rows, flags: Bools, /) -> pl.Series:
    return pl.Series(["False", "True"]).gather(flags.cast(pl.UInt32))


@primitive(str, repr)
def float_text(rows: Rows, number: Floats, /) -> Value:
    # Outside this range Polars and Python differ on exponents, and on NaN and infinity.
    odd = ~number.abs().is_between(1e-4, 1e16, closed="left") & (number != 0)
    return except_where(rows, odd, number.cast(TEXT), repr, number)


def _reading(cls: type, dtype: pl.DataType) -> None:
    @primitive(cls)
    def read_number(rows: Rows, text: Texts, /) -> Value:
        # Python takes all that Polars does, and also spaces, underscores and other scripts' digits.
        numbers = text.cast(dtype, strict=False)
        rows.doubt(text.str.len_bytes() > sys.int_info.str_digits_check_threshold)
        if numbers.null_count() > text.null_count():
            numbers = text.str.strip_chars(" ").cast(dtype, strict=False)
        return except_where(rows, numbers.is_null(), numbers, cls, text)


_reading(int, INT)
_reading(float, FLOAT)


@primitive(format)
def unformatted(
    rows: Rows, value: Annotated[Vec, str, int, float, bool], spec: str = "", /
) -> Value:
    if spec:
        raise NoForm(f"the format {spec!r} has no lifted form")
    return apply(rows, str, value)


@primitive(format)
def format_text(rows: Rows, text: Texts, spec: str, /) -> pl.Series:
    parts = parse_spec(spec, (None, "s"), "sign", "zero", "group")
    return padded(text.str.head(int(parts["places"])) if parts["places"] else text, parts, "<")


@primitive(format)
def format_int(rows: Rows, number: Ints, spec: str, /) -> pl.Series | Value:
    if spec.endswith(("f", "%")):
        return apply(rows, format, number.cast(FLOAT), spec)
    parts = parse_spec(spec, (None, "d"), "places")
    rows.doubt(beyond(number, 2**63 - 1))
    return numeral(parts, number < 0, grouped(number.abs(), parts["group"]))


@primitive(format)
def format_float(rows: Rows, number: Floats, spec: str, /) -> pl.Series:
    parts = parse_spec(spec, ("f", "%"))
    places, percent = int(parts["places"] or 6), parts["type"] == "%"
    if places > 12:
        raise NoForm(f"the format {spec!r} has no lifted form")
    units = (
        scaled(rows, number * 100.0 if percent else number, places).abs().cast(INT, strict=False)
    )
    pieces: list[pl.Series | str] = [grouped(units // 10**places, parts["group"])]
    pieces += [".", digits(units % 10**places, places)] if places else []
    negative = number.reinterpret(dtype=INT) < 0
    return numeral(parts, negative, *pieces, *(["%"] if percent else []))


@primitive(str.format)
def fill_in(rows: Rows, template: str, /, *given: Value, **named: Value) -> Value:
    return _filled(rows, template, given, record_of(named))


@primitive(str.format_map)
def fill_in_from(rows: Rows, template: str, named: Record, /) -> Value:
    return _filled(rows, template, (), named)


def _filled(rows: Rows, template: str, given: tuple[Value, ...], named: Record) -> Value:
    try:
        fields = list(Formatter().parse(template))
    except ValueError:
        rows.stop()
    names = [name for _, name, _, _ in fields if name is not None]
    if "" in names and any(map(str.isdigit, names)):
        rows.stop()
    pieces: list[Any] = []
    positions = iter(range(len(names)))
    for text, name, spec, conversion in fields:
        pieces.append(text)
        if name is None:
            continue
        if (
            re.search(r"[.\[]", name)
            or "{" in (spec or "")
            or (conversion or "s") not in CONVERSIONS
        ):
            raise NoForm(f"the field {{{name}}} of a template has no lifted form")
        if name and not name.isdecimal():
            value = apply(rows, operator.getitem, named, name)
        else:
            position = int(name) if name else next(positions)
            value = given[position] if position < len(given) else rows.stop()
        if conversion:
            value = apply(rows, CONVERSIONS[conversion], value)
        pieces.append(apply(rows, format, value, spec))
    return apply(rows, str.join, "", tuple_of(*pieces))


@primitive(operator.mod)
def interpolate(rows: Rows, template: str, given: Vec | Items | Record, /) -> Value:
    several = isinstance(given, Items) and given.kind is tuple
    waiting = fixed_items(rows, given) if several else [given]
    fields = re.findall(_PERCENT, template)
    if "".join(found[0] for found in re.finditer(_PERCENT, template)) != template:
        rows.stop()
    pieces: list[Any] = []
    # A template with several faults is left to Python, which decides which one to raise.
    with rows.catching(None):
        for text, name, flag, width, places, code in fields:
            pieces.append(text)
            if code == "%" and not (name or flag or width or places):
                pieces.append("%")
            elif code and name and isinstance(given, Record):
                value, waiting = apply(rows, operator.getitem, given, name), []
                pieces.append(_converted(rows, value, flag, width, places, code))
            elif code:
                value = waiting.pop(0) if waiting and not name else rows.stop()
                pieces.append(_converted(rows, value, flag, width, places, code))
    if waiting:
        rows.stop()
    return apply(rows, str.join, "", tuple_of(*pieces))


def _converted(rows: Rows, value: Value, flag: str, width: str, places: str, code: str) -> Value:
    if code in CONVERSIONS:
        value = apply(rows, CONVERSIONS[code], value)
        return apply(rows, format, value, ("<" if flag == "-" else ">") + width + places)
    whole = code in "dixXo"
    if not (code in "feg" or (whole and not places)):
        raise NoForm(f"the format %{places}{code} has no lifted form")
    allowed = (int, bool) if code in "xXo" else (int, bool, float)
    for mask, part in rows.split(value):
        if part.kind not in (*allowed, str, type(None)):
            raise NoForm(f"the format %{code} has no lifted form for a {part.kind.__name__}")
        rows.doubt(mask if part.kind not in allowed else False)
    spec = flag.replace("-", "<") + width + places + code.replace("i", "d")
    return apply(rows, format, apply(rows, int if whole else float, value), spec)


last_resort(str, format, str, repr, ascii, bin, hex, oct)
last_resort(int, int)
