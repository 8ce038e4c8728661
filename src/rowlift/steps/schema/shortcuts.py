"""Quick ways to the result of a conversion, for the values that are commonest in practice.

A shortcut gives exactly what the field's full conversion would, or raises ValueError. Whatever no
shortcut takes goes through that conversion.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache, partial
from typing import NamedTuple

from rowlift.model.spelling.moments import to_date
from rowlift.model.spelling.numbers import EXACT_FLOATS
from rowlift.model.types import NUMBERS
from rowlift.steps.schema.scalars import Scalar, boolean_words

_REMEMBERED_DATES = 1 << 14
_AFTER_SECONDS = re.compile(r"(?:\.\d{1,6})?(?:Z|[+-]\d\d:[0-5]\d)?", re.ASCII).fullmatch


class Shortcut(NamedTuple):
    applies: str
    """Source that tests `value`."""
    result: str | None = None
    """Source for the converted value, or None where it stays as it is."""


def shortcuts(scalar: Scalar) -> Iterator[Shortcut]:
    held_as = scalar.held_as
    if scalar.mode == "validate":
        yield Shortcut(f"type(value) is {held_as.__name__}")
        return
    if scalar.field.epoch:
        return
    text = "type(value) is str"
    if scalar.null_words:
        text += f" and value.strip() not in {scalar.null_words!r}"
    if held_as is str:
        yield Shortcut(text)
    elif held_as in NUMBERS:
        yield from _numbers(scalar, text)
    elif held_as is bool:
        yield Shortcut("type(value) is bool")
        trues, falses = boolean_words(scalar.field)
        meanings = dict.fromkeys(falses, False) | dict.fromkeys(trues, True)
        words = scalar.names.constant(meanings)
        yield Shortcut(f"{text} and value.lower() in {words}", f"{words}[value.lower()]")
    else:
        yield from _moments(scalar, text)


def _numbers(scalar: Scalar, text: str) -> Iterator[Shortcut]:
    held_as = scalar.held_as
    name = held_as.__name__
    if held_as is not Decimal:
        yield Shortcut(f"type(value) is {name}")
    if held_as is not int:
        yield Shortcut(f"type(value) is int and abs(value) < {EXACT_FLOATS}", f"{name}(value)")
        digits = "Decimal(getattr(value, 'text', None) or repr(float(value)))"
        ordinary = "isinstance(value, float) and 1e-9 < abs(value) < 1e15"
        yield Shortcut(ordinary, "float(value)" if held_as is float else digits)
    if scalar.field.pattern is None:
        mark = scalar.mark or "."
        if scalar.in_doubt:
            text += " and value[-4:-3] != '.'"
        simple = {
            int: "(value.isdecimal() or value.removeprefix('-').isdecimal())",
            # Any wrong arrangement of these characters makes `float` raise ValueError.
            float: f"not value.strip('-{mark}0123456789')",
            Decimal: f"value.removeprefix('-').replace({mark!r}, '', 1).isdecimal()",
        }
        plain = "value.replace(',', '.')" if mark == "," and held_as is not int else "value"
        yield Shortcut(f"{text} and len(value) < 16 and {simple[held_as]}", f"{name}({plain})")


def _moments(scalar: Scalar, text: str) -> Iterator[Shortcut]:
    held_as, pattern, constant = scalar.held_as, scalar.pattern, scalar.names.constant
    if held_as is date and pattern in (None, "yyyy-MM-dd"):
        iso = "len(value) == 10 and value[7] == '-'"
        yield Shortcut(f"{text} and {iso}", f"{constant(date.fromisoformat)}(value)")
    elif held_as is date:
        read = partial(to_date, pattern=pattern, strict=scalar.field.pattern is not None)
        remembered = constant(lru_cache(_REMEMBERED_DATES)(read))
        yield Shortcut(f"{text} and len(value) < 32 and value.strip()", f"{remembered}(value)")
    if scalar.field.timezone is not None:
        return
    if held_as is datetime and pattern is None:
        # From Python 3.14, `fromisoformat` takes the hour 24.
        iso = "value[4:17:3] in ('--T::', '-- ::') and value[11:13] < '24' and len(value) > 18"
        iso += f" and value[17:19].isdigit() and {constant(_AFTER_SECONDS)}(value, 19)"
        yield Shortcut(f"{text} and {iso}", f"{constant(datetime.fromisoformat)}(value)")
    if held_as in (date, datetime, time, bytes):
        yield Shortcut(f"type(value) is {held_as.__name__}")
    if held_as is date:
        # This is how pandas holds a date.
        midnight = f"type(value) is datetime and value.time() == {constant(time.min)}"
        yield Shortcut(midnight, "value.date()")
