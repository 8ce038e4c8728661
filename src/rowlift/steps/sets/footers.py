"""The bounds that a check takes from the footers of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import MAX_PREC, Decimal, localcontext
from typing import Any

from msgspec.structs import replace

from rowlift.model.sets import Expectation, FooterCell
from rowlift.model.spelling.numbers import MAX_DIGITS, read

Footers = Sequence[tuple[str, list[str]]] | None
"""Each input's name with the cells of its footer. None if they are not known."""

_ADDITIVE = ("rows", "nulls", "count", "sum")
_OF_ANY_TYPE = ("min", "max", "first", "last")
_FRACTIONAL = ("sum", "mean", "median")


class Cell(str):
    """A cell's text, which is read in the type of the figure that it is compared with."""


class FooterFault(Exception):
    """Why a footer gives no bound. It quotes no cell, since a record may stand in its place."""


def with_footers(check: Expectation, footers: Sequence[tuple[str, list[str]]]) -> Expectation:
    bounds = {
        key: _bound(check.kind, it.number, footers) if isinstance(it, FooterCell) else it
        for key, it in check.bounds.items()
    }
    return replace(check, bounds=bounds)


def _bound(kind: str, number: int, footers: Sequence[tuple[str, list[str]]]) -> Any:
    values: list[Any] = []
    for source, cells in footers:
        if not (cell := "".join(cells[number - 1 : number])):
            raise FooterFault(f"no such cell in {source}")
        values.append(Cell(cell) if kind in _OF_ANY_TYPE else _number(kind, cell, source))
    if kind in _ADDITIVE:
        with localcontext(prec=MAX_PREC):
            return sum(values)
    if len(set(values)) != 1:
        raise FooterFault(f"{len(values):,} footers, which do not agree and cannot be added up")
    return values[0]


def _number(kind: str, cell: str, source: str) -> Decimal:
    """A number with a decimal point, or else with a decimal comma. A count has neither."""
    readings = [read(cell, ".")] if kind in _FRACTIONAL and "," not in cell else []
    numbers = {it for it in readings or (read(cell, "."), read(cell, ",")) if it is not None}
    numbers = {it for it in numbers if abs(it.adjusted()) < MAX_DIGITS}
    if kind not in _FRACTIONAL:
        whole = {it for it in numbers if it == it.to_integral_value()}
        numbers = {it for it in whole if it.same_quantum(1)} or whole
    if len(numbers) != 1:
        what = "a number with two readings" if numbers else "no such number"
        raise FooterFault(f"{what} in that cell of {source}")
    return numbers.pop()
