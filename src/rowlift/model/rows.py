"""Building and copying rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar, cast

from rowlift.model.types import Row

Value = TypeVar("Value")
_WIDEST_DISPLAY = 64


def rows_from(names: Sequence[str], cells: Iterable[Sequence[Any]]) -> list[Row]:
    """A row for each sequence of cells, which has one cell for each name."""
    if not 0 < len(names) <= _WIDEST_DISPLAY:
        return [dict(zip(names, values, strict=True)) for values in cells]
    return _builder(len(names))(cells, *names)


@cache
def _builder(width: int) -> Callable[..., list[Row]]:
    # A dict display is about three times as fast as dict(zip(...)).
    keys = "".join(f"k{n}," for n in range(width))
    values = "".join(f"v{n}," for n in range(width))
    pairs = ",".join(f"k{n}:v{n}" for n in range(width))
    builder = eval(f"lambda cells, {keys}: [{{{pairs}}} for {values} in cells]")
    return cast(Callable[..., list[Row]], builder)


def snapshot(value: Value) -> Value:
    """A copy that shares no dict or list with the original."""
    if isinstance(value, dict):
        return cast(Value, {key: snapshot(item) for key, item in value.items()})
    if isinstance(value, list):
        return cast(Value, [snapshot(item) for item in value])
    return value
