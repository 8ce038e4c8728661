"""Building and copying rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from operator import itemgetter
from sys import intern
from typing import Any, TypeVar, cast

from msgspec import Raw

from rowlift.model.types import Row

Value = TypeVar("Value")
WHOLE = cast(str, ...)
"""The name of a table's only column, if that holds whole records whose keys differ."""
_WIDEST_DISPLAY = 64
_FLAT = frozenset((str, int, float, bool, type(None), Raw))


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


def column_at(rows: list[Row], keys: Sequence[str], absent: Any = None) -> list[Any]:
    """Each row's value at a path through dicts, or `absent` where there is none."""
    values: list[Any] = rows
    for key in map(intern, keys):
        try:
            values = list(map(itemgetter(key), values))
        except (LookupError, TypeError):
            values = [it.get(key, absent) if isinstance(it, dict) else absent for it in values]
    return values


def snapshot(value: Value) -> Value:
    """A copy that shares no dict, list or set with the original."""
    if type(value) in _FLAT:
        return value
    if isinstance(value, dict):
        copy = {key: it if type(it) in _FLAT else snapshot(it) for key, it in value.items()}
        return cast(Value, copy)
    if isinstance(value, list):
        return cast(Value, [snapshot(item) for item in value])
    if type(value) is tuple:
        return cast(Value, tuple(map(snapshot, cast(Any, value))))
    return cast(Value, value.copy()) if isinstance(value, set | bytearray) else value
