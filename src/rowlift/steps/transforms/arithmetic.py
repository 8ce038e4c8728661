"""A number and a constant, and rounding. A decimal stays exact, and null stays null."""

import math
from decimal import ROUND_HALF_EVEN, Decimal
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import IDLE, BadParameter
from rowlift.model.types import NUMBERS, Row
from rowlift.steps.transforms.common import only_null


class Constant(TypedDict):
    value: Annotated[int | Decimal, "The constant.", IDLE]


class Operand(TypedDict):
    plain: int | float
    exact: Decimal


def operand(config: Constant) -> Operand:
    number = config["value"]
    return {"plain": number if isinstance(number, int) else float(number), "exact": Decimal(number)}


def _not_zero(config: Constant) -> None:
    if not config["value"]:
        raise BadParameter("value", "cannot divide by zero", "give another value")


def add(value: Any, row: Row, config: Operand) -> Any:
    """Add a constant."""
    if isinstance(value, NUMBERS):
        return value + config["exact"] if isinstance(value, Decimal) else value + config["plain"]
    return only_null(value, "a number")


def subtract(value: Any, row: Row, config: Operand) -> Any:
    """Subtract a constant."""
    if isinstance(value, NUMBERS):
        return value - config["exact"] if isinstance(value, Decimal) else value - config["plain"]
    return only_null(value, "a number")


def multiply(value: Any, row: Row, config: Operand) -> Any:
    """Multiply by a constant."""
    if isinstance(value, NUMBERS):
        return value * config["exact"] if isinstance(value, Decimal) else value * config["plain"]
    return only_null(value, "a number")


def divide(value: Any, row: Row, config: Operand) -> Any:
    """Divide by a constant. The result is a float, or a decimal for a decimal."""
    if isinstance(value, NUMBERS):
        return value / config["exact"] if isinstance(value, Decimal) else value / config["plain"]
    return only_null(value, "a number")


def remainder(dividend: Any, divisor: Any) -> Any:
    rest = dividend % divisor
    # Alone among Python's numbers, a decimal's remainder has the sign of the dividend.
    if isinstance(rest, Decimal):
        if rest == 0:
            return abs(rest)
        if (rest < 0) != (divisor < 0):
            return rest + divisor
    return rest


def modulo(value: Any, row: Row, config: Operand) -> Any:
    """Take the remainder of division by a constant. It has the constant's sign."""
    if isinstance(value, Decimal):
        return remainder(value, config["exact"])
    if isinstance(value, NUMBERS):
        return remainder(value, config["plain"])
    return only_null(value, "a number")


def ceil(value: Any, row: Row) -> Any:
    """Round up to a whole number."""
    return math.ceil(value) if isinstance(value, NUMBERS) else only_null(value, "a number")


def floor(value: Any, row: Row) -> Any:
    """Round down to a whole number."""
    return math.floor(value) if isinstance(value, NUMBERS) else only_null(value, "a number")


class Precision(TypedDict):
    precision: Annotated[int, "Digits after the point; below 0, digits before it.", IDLE]


def _with_step(config: Precision) -> dict[str, Any]:
    return {**config, "step": Decimal(f"1E{-config['precision']}")}


def round_to(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """Round as Python does, with ties going to the even digit. The type is kept."""
    if isinstance(value, Decimal):
        # `round` would follow the decimal context of a caller in Python.
        return value.quantize(config["step"], ROUND_HALF_EVEN)
    if isinstance(value, NUMBERS):
        return round(value, config["precision"])
    return only_null(value, "a number")


ENTRIES = [
    declare(
        "add",
        "field",
        add,
        Example("A fraction is not cut to fit a whole number", 10, {"value": "0.5"}, 10.5),
        Example("A decimal stays exact", Decimal("0.10"), {"value": 0.2}, Decimal("0.30")),
        Example("Null stays null", None, {"value": 1}, None),
        Example("Text is not a number", "7", {"value": 1}, Rejected("type")),
        setup=operand,
    ),
    declare(
        "subtract",
        "field",
        subtract,
        Example("Whole numbers stay whole", 10, {"value": "3"}, 7),
        setup=operand,
    ),
    declare(
        "multiply",
        "field",
        multiply,
        Example("Halve", 10, {"value": 0.5}, 5.0),
        Example("Add tax to a price", Decimal("9.99"), {"value": 1.2}, Decimal("11.988")),
        setup=operand,
    ),
    declare(
        "divide",
        "field",
        divide,
        Example("Cents to euros", 1250, {"value": 100}, 12.5),
        setup=operand,
        check=_not_zero,
    ),
    declare(
        "modulo",
        "field",
        modulo,
        Example("A negative number", -7, {"value": 2}, 1),
        setup=operand,
        check=_not_zero,
    ),
    declare("ceil", "field", ceil, Example("Up is towards the positive", -1.5, gives=-1)),
    declare("floor", "field", floor, Example("Down is towards the negative", -1.5, gives=-2)),
    declare(
        "round",
        "field",
        round_to,
        Example("Two places", 3.14159, {"precision": 2}, 3.14),
        Example("A tie", 2.5, {"precision": 0}, 2.0),
        Example("Hundreds", 1251, {"precision": "-2"}, 1300),
        Example("A decimal", Decimal("0.125"), {"precision": 2}, Decimal("0.12")),
        setup=_with_step,
    ),
]
