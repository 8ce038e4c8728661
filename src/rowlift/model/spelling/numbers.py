"""Numbers from text and from other numbers.

`mark` is the decimal mark. The other of point and comma, a space or an apostrophe may then group
thousands. With no mark, a point is a decimal point, and `1,234` is ambiguous.
"""

from __future__ import annotations

import math
import re
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any

from rowlift.model.spelling.faults import Ambiguous, Unfit

MAX_DIGITS = 4000
"""The most digits on each side of the decimal mark. Python will not print a much longer int."""
EXACT_FLOATS = 2**53
"""A float holds every whole number up to this size."""
GROUP_MARKS = " \u00a0\u202f\u2009'\u2019"
OTHER_MARK = {".": ",", ",": "."}


@cache
def _grammar(mark: str) -> re.Pattern[str]:
    other = OTHER_MARK[mark]
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if other == "," else ""
    return re.compile(
        r"(?P<sign>[-+\u2212]?)"
        rf"(?P<whole>\d*+|[1-9]\d{{0,2}}(?P<group>[{other}{GROUP_MARKS}])\d{{3}}"
        rf"(?:(?P=group)\d{{3}})*{lakhs})"
        rf"(?:[{mark}](?P<fraction>\d*+))?"
        r"(?:(?P<exponent>[eE][-+]?0*\d{1,9})[dDfF]?)?"
    )


_ROUNDED_BY_SPREADSHEET = re.compile(r"-?\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)")
_SPREADSHEET_DIGITS = 15
POINT_OR_GROUP = re.compile(r"[-+\u2212]?[1-9]\d{0,2}\.\d{3}")
"""Numbers such as 1.500, whose point would group thousands beside a decimal comma."""


def read(text: str, mark: str) -> Decimal | None:
    """The number that `text` spells with this decimal mark, if it spells one."""
    match = _grammar(mark).fullmatch(text)
    if match is None:
        return None
    sign, whole, group, fraction, exponent = match.groups("")
    if not whole and not fraction:
        return None
    whole = whole.replace(group or ",", "")
    return Decimal(f"{'-' if sign.strip('+') else ''}{whole}.{fraction}{exponent}")


def two_readings(text: str) -> Ambiguous:
    point, comma = read(text, "."), read(text, ",")
    fix = f'set decimal: "." on the field for {point:f}, or decimal: "," for {comma:f}'
    return Ambiguous(text, f"{point:f} or {comma:f}", fix)


def _parse(text: str, mark: str | None, whole: bool = False) -> Decimal:
    number = read(text, mark or ".")
    # 1.000 may mean a thousand. Read with a decimal point, it would pass as the whole number 1.
    if mark is None and ("," in text or (whole and text.endswith(".000"))):
        other = read(text, ",")
        if number is not None and other is not None and number != other:
            raise two_readings(text)
    if number is None:
        other_mark = OTHER_MARK[mark or "."]
        if read(text, other_mark) is None:
            raise Unfit("is not a number")
        cause = f'is not a number with the decimal mark "{mark or "."}"'
        raise Unfit(cause, f'set decimal: "{other_mark}" if the whole column is written so')
    return number


def _exact(value: Any, mark: str | None, whole: bool = False) -> Decimal | None:
    if isinstance(value, str):
        if not (text := value.strip()):
            return None
        number = _parse(text, mark, whole)
    elif value is None:
        return None
    elif isinstance(value, float):
        try:
            number = Decimal(written(value))
        except InvalidOperation:
            raise Unfit("has too many digits") from None
    elif isinstance(value, int | Decimal) and not isinstance(value, bool):
        number = Decimal(value)
    else:
        raise Unfit("is not a number")
    if not number.is_finite():
        raise Unfit("is not a finite number")
    if not -MAX_DIGITS < number.adjusted() < MAX_DIGITS:
        raise Unfit("has too many digits")
    return number


def written(value: float) -> str:
    """A float as text. One read from JSON keeps its original text if `repr` would change it."""
    return getattr(value, "text", None) or float.__repr__(value)


def to_decimal(value: Any, mark: str | None) -> Decimal | None:
    return _exact(value, mark)


def to_int(value: Any, mark: str | None) -> int | None:
    if type(value) is int:
        return value
    short = type(value) is str and len(value) < _SPREADSHEET_DIGITS and value.isascii()
    if short and value.removeprefix("-").isdigit():
        return int(value)
    number = _exact(value, mark, whole=True)
    if number is None:
        return None
    if _has_lost_digits(value, number):
        raise Unfit("has lost digits, as long numbers do in a spreadsheet or a float")
    whole = int(number)
    if whole != number:
        grouped = mark is None and isinstance(value, str) and read(value.strip(), ",")
        hint = 'set decimal: "," if points group thousands' if grouped else ""
        raise Unfit("is not a whole number", hint)
    return whole


def _has_lost_digits(value: Any, number: Decimal) -> bool:
    """Whether the last digits of the whole number would have to be made up."""
    text = value if isinstance(value, str) else getattr(value, "text", None)
    if text is None:
        return isinstance(value, float) and abs(value) > EXACT_FLOATS
    if number and number.adjusted() >= _SPREADSHEET_DIGITS:
        return int(number.as_tuple().exponent) > 0
    return _ROUNDED_BY_SPREADSHEET.fullmatch(text.strip()) is not None


def to_float(value: Any, mark: str | None) -> float | None:
    """The nearest float, unless that would change a whole number, overflow or vanish."""
    if type(value) is float:
        return value
    number = _exact(value, mark)
    if number is None:
        return None
    nearest = float(number)
    if math.isinf(nearest) or (number and not nearest):
        raise Unfit("is out of the range of a double")
    if (
        abs(nearest) >= EXACT_FLOATS
        and number.as_tuple().exponent == 0
        and number not in (Decimal(nearest), Decimal(repr(nearest)))
    ):
        raise Unfit("has more digits than a double holds", "use the type decimal or long")
    return nearest


def decimal_places(value: Decimal | float | int) -> int:
    """The digits after the decimal mark, less trailing zeros."""
    return len(_positional(value).partition(".")[2].rstrip("0"))


def digit_count(value: Decimal | float | int) -> int:
    """The digits that the number needs: 3 for 120, 1.25 and 0.001."""
    whole, _, fraction = _positional(value).partition(".")
    return len(whole.lstrip("-0")) + len(fraction.rstrip("0"))


def _positional(value: Decimal | float | int) -> str:
    return format(Decimal(written(value) if isinstance(value, float) else value), "f")


@cache
def affixes_of(pattern: str) -> tuple[tuple[str, str], ...]:
    """The text before and after the digits in `$#,##0.00;($#,##0.00)`, for each sign it shows."""
    forms = [
        re.fullmatch(r"([^#0]*)[#0](?:[#0,. ]*[#0])?([^#0]*)", form) for form in pattern.split(";")
    ]
    affixes = tuple((form[1].strip(), form[2].strip()) for form in forms if form)
    if len(affixes) != len(forms) or len(forms) > 2 or re.search(r"[][{}\\|1-9]", pattern):
        raise ValueError('a number pattern looks like "$#,##0.00", or "#,##0;(#,##0)"')
    if "%" in pattern:
        raise ValueError("a percentage could be read as 5 or as 0.05; convert it in a function")
    if len(set(affixes)) != len(affixes):
        raise ValueError("negative numbers look the same as positive ones")
    return affixes


def without_affixes(value: Any, pattern: str) -> Any:
    """Text less the currency or unit that a number pattern shows. Other values are unchanged."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    positive, *negative = affixes_of(pattern)
    forms = [(*form, "-") for form in negative]
    forms += [(f"-{positive[0]}", positive[1], "-"), (*positive, "")]
    for prefix, suffix, sign in forms:
        digits = text[len(prefix) : len(text) - len(suffix)].strip()
        if digits and text.startswith(prefix) and text.endswith(suffix):
            return sign + digits
    return text
