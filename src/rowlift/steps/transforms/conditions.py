"""Tests of one value. A null passes only `empty` and `not-equal`."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import IDLE
from rowlift.catalog.values import plain_number
from rowlift.model.errors import Invalid
from rowlift.model.spelling.nanoseconds import with_nanoseconds
from rowlift.model.spelling.words import FALSE_WORDS, TRUE_WORDS
from rowlift.model.types import NUMBERS, Row
from rowlift.steps.transforms.common import wrong_type


def empty(value: Any, row: Row) -> bool:
    """The value is null or absent. Empty text and an empty list are not empty in this sense."""
    return value is None


def not_empty(value: Any, row: Row) -> bool:
    """The value is present and not null."""
    return value is not None


class Constant(TypedDict):
    value: Annotated[
        Any, "The constant. It is read as a number, boolean or ISO date if the field is one.", IDLE
    ]


def truth_of(value: Any) -> bool | None:
    """The boolean that a value spells, or None if it spells neither."""
    if isinstance(value, str):
        word = value.strip().lower()
        return True if word in TRUE_WORDS else False if word in FALSE_WORDS else None
    if isinstance(value, NUMBERS):
        return True if value == 1 else False if value == 0 else None
    return None


def _parsed(parse: Callable[[str], Any], constant: Any) -> Any:
    try:
        moment = parse(str(constant))
    except ValueError:
        return None
    finer = re.search(r"[.,][0-9]{6}([0-9]{1,3})", str(constant))
    return with_nanoseconds(moment, int(finer[1].ljust(3, "0"))) if finer else moment


def _readings(config: Constant) -> dict[str, Any]:
    """The constant in each type that a field may have, or None where it has no such reading."""
    constant = config["value"]
    number = plain_number(constant)
    return {
        "written": constant,
        "boolean": truth_of(constant),
        "number": float(number) if isinstance(number, Decimal) else number,
        "decimal": number,
        "datetime": _parsed(datetime.fromisoformat, constant),
        "date": _parsed(date.fromisoformat, constant),
        "time": _parsed(time.fromisoformat, constant),
    }


def _constant_for(value: Any, readings: dict[str, Any]) -> Any:
    if isinstance(value, (str, list, dict)):
        return readings["written"]
    if isinstance(value, bool):
        constant = readings["boolean"]
    elif isinstance(value, (int, float)):
        constant = readings["number"]
    elif isinstance(value, Decimal):
        constant = readings["decimal"]
    elif isinstance(value, datetime):
        constant = readings["datetime"]
    elif isinstance(value, date):
        constant = readings["date"]
    elif isinstance(value, time):
        constant = readings["time"]
    else:
        constant = None
    if constant is None:
        raise Invalid.because("type", f"the constant cannot be read as {type(value).__name__}")
    return constant


def _number_in(text: str) -> Decimal | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def _spells_constant(text: str, readings: dict[str, Any]) -> bool:
    written = readings["written"]
    if isinstance(written, bool):
        return truth_of(text) == written
    if isinstance(written, NUMBERS):
        return readings["decimal"] is not None and _number_in(text) == readings["decimal"]
    return isinstance(written, (date, time)) and text == written.isoformat()


def _is_equal(value: Any, readings: dict[str, Any]) -> Any:
    if isinstance(value, str) and _spells_constant(value, readings):
        raise wrong_type(value, "a value of the constant's type")
    return value == _constant_for(value, readings)


def _bound_for(value: Any, readings: dict[str, Any]) -> Any:
    if isinstance(value, str) and not isinstance(readings["written"], str):
        raise wrong_type(value, "a number")
    return _constant_for(value, readings)


def _is_beyond(value: Any, readings: dict[str, Any], above: bool) -> Any:
    bound = _bound_for(value, readings)
    answer = value > bound if above else value < bound
    if isinstance(value, str) and readings["decimal"] is not None:
        number, limit = _number_in(value), readings["decimal"]
        if number is not None and answer != (number > limit if above else number < limit):
            raise wrong_type(value, "a number")
    return answer


def equal(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """The value equals a constant. Text equals only text, so quote digits to match a CSV cell.

    Text that spells a constant of another type, as `"5"` does 5, rejects the record.
    """
    return value is not None and _is_equal(value, config)


def not_equal(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """The opposite of `equal`."""
    return value is None or not _is_equal(value, config)


def greater_than(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """The value is above a constant.

    Text is ordered by code point. Where both read as numbers, and the numbers would give the
    other answer, the record is rejected.
    """
    return value is not None and _is_beyond(value, config, True)


def less_than(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """The value is below a constant. Text is treated as by `greater-than`."""
    return value is not None and _is_beyond(value, config, False)


def _false_if_null(value: Any, wanted: str) -> bool:
    if value is None:
        return False
    raise wrong_type(value, wanted)


class Part(TypedDict):
    value: Annotated[Any, "What to look for. Case matters.", IDLE]


def contain(value: Any, row: Row, config: Part) -> bool:
    """A text has this part, a list this item, or a record this key."""
    if isinstance(value, (str, list, dict)):
        return config["value"] in value
    return _false_if_null(value, "text, a list or a record")


class Affix(TypedDict):
    value: Annotated[str, "What to look for. Case matters.", IDLE]


def start_with(value: Any, row: Row, config: Affix) -> bool:
    """The text starts with a constant."""
    if isinstance(value, str):
        return value.startswith(config["value"])
    return _false_if_null(value, "text")


def end_with(value: Any, row: Row, config: Affix) -> bool:
    """The text ends with a constant."""
    if isinstance(value, str):
        return value.endswith(config["value"])
    return _false_if_null(value, "text")


class Expression(TypedDict):
    value: Annotated[re.Pattern[str], "End it with `$` to match the whole text.", IDLE]


def reg_exp(value: Any, row: Row, config: Expression) -> bool:
    """A Python regular expression matches at the start of the text."""
    if isinstance(value, str):
        return config["value"].match(value) is not None
    return _false_if_null(value, "text")


ENTRIES = [
    declare(
        "empty",
        "condition",
        empty,
        Example("Null", None, gives=True),
        Example("Empty text", "", gives=False),
    ),
    declare("not-empty", "condition", not_empty, Example("Zero", 0, gives=True)),
    declare(
        "equal",
        "condition",
        equal,
        Example("A constant written as text", 42, {"value": "42"}, True),
        Example("A fraction is not cut", 2, {"value": 2.9}, False),
        Example("A boolean", True, {"value": "yes"}, True),
        Example("A number that is still text", "42", {"value": 42}, Rejected("type")),
        Example("Codes are compared as text", "007", {"value": "7"}, False),
        setup=_readings,
    ),
    declare(
        "not-equal",
        "condition",
        not_equal,
        Example("Other text", "DE", {"value": "XX"}, True),
        Example("Null", None, {"value": "XX"}, True),
        setup=_readings,
    ),
    declare(
        "greater-than",
        "condition",
        greater_than,
        Example("A fraction", 0, {"value": -0.5}, True),
        Example("A date", date(2024, 2, 1), {"value": "2024-01-31"}, True),
        Example("Null", None, {"value": 0}, False),
        Example("A number that is still text", "10", {"value": 9}, Rejected("type")),
        Example("Text that is ordered unlike its number", "10", {"value": "6"}, Rejected("type")),
        setup=_readings,
    ),
    declare(
        "less-than",
        "condition",
        less_than,
        Example("A decimal", Decimal("0.10"), {"value": 0.1}, False),
        Example("A fraction", 2, {"value": "2.9"}, True),
        setup=_readings,
    ),
    declare(
        "contain",
        "condition",
        contain,
        Example("Part of a text", "ada@example.org", {"value": "@"}, True),
        Example("An item of a list", ["new", "sale"], {"value": "sal"}, False),
    ),
    declare(
        "start-with", "condition", start_with, Example("A prefix", "+4930", {"value": "+49"}, True)
    ),
    declare(
        "end-with", "condition", end_with, Example("A suffix", "a.CSV", {"value": ".csv"}, False)
    ),
    declare(
        "reg-exp",
        "condition",
        reg_exp,
        Example("The end is free", "12ab", {"value": "[0-9]+"}, True),
        Example("The start is not", "ab12", {"value": "[0-9]+"}, False),
    ),
]
