"""The `spelling` option, which writes dates and numbers as a schema's field would read them."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from rowlift.generate.options import OptionMap
from rowlift.model.spelling.epochs import MICROSECONDS_IN
from rowlift.model.spelling.numbers import affixes_of
from rowlift.model.spelling.patterns import formatter
from rowlift.model.types import NUMBERS, PYTHON_CLASSES, Type

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def speller(options: OptionMap, kind: Type) -> tuple[Type, Callable[[Any], Any]]:
    """The type in which values of `kind` are written, and the function that writes one."""
    is_number = PYTHON_CLASSES[kind.kind] in NUMBERS
    own = options.inner("spelling", ("pattern", "decimal" if is_number else "epoch"))
    if is_number:
        forms = own.get("pattern", affixes_of, affixes_of("0"))
        mark = own.get("decimal", str, ".")
        return Type("string"), lambda number: _number(number, mark, *forms)
    if unit := own.get("epoch", _unit, None):
        return Type("long"), lambda moment: (_instant(moment) - _EPOCH) // unit
    if not (write := own.get("pattern", formatter, None)):
        raise options.error("spelling", '"spelling" has no "pattern" or "epoch"', "add one")
    return Type("string"), write


def _unit(name: str) -> timedelta:
    if name not in MICROSECONDS_IN:
        raise ValueError(f"must be one of {', '.join(MICROSECONDS_IN)}")
    return timedelta(microseconds=MICROSECONDS_IN[name])


def _instant(moment: date) -> datetime:
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _number(
    number: Any, mark: str, positive: tuple[str, str], negative: tuple[str, str] | None = None
) -> str:
    digits = format(Decimal(str(number)).copy_abs(), "f").replace(".", mark)
    before, after = positive if number >= 0 else negative or (f"-{positive[0]}", positive[1])
    return before + digits + after
