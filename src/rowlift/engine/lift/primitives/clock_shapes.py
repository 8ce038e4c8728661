"""Reading a column of datetimes with Polars, in the shape that most of them have."""

from __future__ import annotations

import re
from collections import Counter
from datetime import timedelta, timezone
from functools import lru_cache

import polars as pl

from rowlift.engine.lift.primitives.composite import nulls_of, struct, where
from rowlift.engine.lift.primitives.readers import per_distinct
from rowlift.model.columns.values import DATETIME, INT
from rowlift.model.spelling.patterns import MONTHS, Token, parser, zone_of
from rowlift.model.spelling.shapes import patterns_of

SHAPES_TRIED = 4
_ISO = "yyyy-MM-dd"
_EXAMPLES = 9
_DIRECTIVES = {
    "year": ("%Y", "[1-9][0-9]{3}"),
    "month": ("%m", "[0-9]{2}"),
    "day": ("%d", "[0-9]{2}"),
    "hour": ("%H", "[0-9]{2}"),
    "minute": ("%M", "[0-9]{2}"),
    # Polars would accept a leap second, which Python refuses.
    "second": ("%S", "[0-5][0-9]"),
    "meridiem": ("%p", "[AP]M"),
}
_TRAILING_OFFSET = re.compile(r"(?:Z|[+-][0-9]{2}:?[0-9]{2})$")


@lru_cache(maxsize=256)
def strptime_form(pattern: str) -> tuple[str, str] | None:
    """A format for Polars, and a regular expression for the texts that it reads as Python does.

    Both leave out an offset that ends the pattern.
    """
    letters, tokens = parser(pattern).letters, parser(pattern).tokens
    if "day" not in letters or ("hour" in letters and "minute" not in letters):
        return None
    tokens = tokens[:-1] if tokens[-1].part == "offset" else tokens
    edge = Token("", "")
    form = regex = ""
    for before, token, after in zip((edge, *tokens), tokens, (*tokens[1:], edge), strict=False):
        part, text = token
        if not part and re.fullmatch(r"[-/.,:_ T]+", text):
            directive, shape = text, text.replace(".", r"\.")
        elif part == "fraction" and before.text == "." and not after.numeric:
            form, directive, shape = form[:-1], "%.f", "[0-9]{1,6}"
        elif part == "month" and not token.numeric:
            directive, shape = "%b", f"(?:{'|'.join(name[:3] for name in MONTHS)})"
        elif part in _DIRECTIVES and text[0] not in "kK" and text not in ("yy", "uu"):
            directive, shape = _DIRECTIVES[part]
            directive = "%I" if text[0] == "h" else directive
            if part in ("month", "day", "hour") and not (before.numeric or after.numeric):
                shape = "[0-9]{1,2}"
        else:
            return None
        form, regex = form + directive, regex + shape
    return form, regex


def offset_seconds(zone: timezone) -> int:
    return zone.utcoffset(None) // timedelta(seconds=1)


def _written_offset(text: str | None) -> int | None:
    return None if text is None else offset_seconds(zone_of(text))


def _shape_of(text: str, pattern: str | None, strict: bool) -> tuple[str, str, str] | None:
    """The format and regular expression for texts like this, and the shape of their offset."""
    if not strict:
        pattern = next((it for it in patterns_of(text) if it.startswith(_ISO)), pattern)
    if pattern is None or (native := strptime_form(pattern)) is None:
        return None
    if "offset" not in parser(pattern).letters:
        return *native, ""
    offset = _TRAILING_OFFSET.search(text)
    return offset and (*native, re.sub("[0-9]", "0", offset[0]).replace("-", "+"))


def commonest_shape(text: pl.Series, pattern: str | None, strict: bool) -> pl.Series:
    """Read the datetimes that have the commonest shape among a few examples. Others are null."""
    present = text.drop_nulls()
    examples = present.gather_every(len(present) // _EXAMPLES + 1).to_list()
    shapes = Counter(filter(None, (_shape_of(each, pattern, strict) for each in examples)))
    if not shapes:
        return nulls_of(DATETIME, len(text))
    form, regex, tail = shapes.most_common(1)[0][0]
    regex += tail.replace("0", "[0-9]").replace("+", "[+-]")
    text = where(text, text.str.contains(f"^{regex}$"))
    clock = text.str.head(-len(tail)) if tail else text
    local = clock.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    if tail in ("", "Z"):
        return struct(DATETIME, local, 0 if tail else None)
    east = per_distinct(INT, _written_offset)(text.str.tail(len(tail)))
    return struct(DATETIME, where(local, east.is_not_null()), east)
