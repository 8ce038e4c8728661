"""A column that steps wrote, and the type that holds its values."""

from __future__ import annotations

from contextlib import suppress
from datetime import date
from itertools import chain
from types import NoneType
from typing import Any

import polars as pl

from rowlift.io.formats.arrow.types import native_field
from rowlift.io.formats.arrow.unify import Unifier, to_table
from rowlift.model.columns import Column, ObjectColumn, Table
from rowlift.model.columns.values import BOOL, DATE, DTYPE_KINDS, FLOAT, INT, TEXT, to_series
from rowlift.model.flow import Shape
from rowlift.model.types import KINDS, Type

_PLAIN = (TEXT, INT, FLOAT, BOOL, DATE)
_IN_ARROW: dict[type, Any] = {
    str: "large_string",
    int: "int64",
    float: "float64",
    bool: "bool",
    date: "date32",
}


class Made:
    """A column that steps wrote. `replaces` is the number of the caller's column of that name."""

    def __init__(
        self,
        name: str,
        parts: list[Column],
        heights: list[int],
        hint: Type | None,
        replaces: int | None,
        most_columns: int,
    ) -> None:
        self.name, self._parts, self._heights = name, parts, heights
        self.hint, self.replaces, self._most_columns = hint, replaces, most_columns

    def values(self) -> list[Any]:
        return list(chain.from_iterable(part.values() for part in self._parts))

    def series(self) -> pl.Series | None:
        """The values, if they are all of one plain type that needs no conversion."""
        found = [_plain_series(part) for part in self._parts]
        parts = [part for part in found if part is not None]
        if len(parts) < len(found) or len({part.dtype for part in parts}) != 1:
            return None
        # Nulls have no type as rows, so they must have none as a column.
        if not self.hint and all(part.null_count() == len(part) for part in parts):
            return None
        if parts[0].dtype not in _PLAIN or not self._suits(DTYPE_KINDS[parts[0].dtype]):
            return None
        return pl.concat(parts) if parts[1:] else parts[0]

    def plain_array(self) -> Any:
        """Like `series`, as Arrow data. Python's objects go there directly."""
        import pyarrow as pa

        if any(type(part) is not ObjectColumn for part in self._parts):
            series = self.series()
            return None if series is None else series.to_arrow(compat_level=pl.CompatLevel.oldest())
        values = self.values()
        classes = set(map(type, values)) - {NoneType}
        if len(classes) == 1 and (cls := classes.pop()) in _IN_ARROW and self._suits(KINDS[cls]):
            # A number may be too large, and a text may have a lone surrogate.
            with suppress(OverflowError, UnicodeError):
                return pa.array(values, pa.type_for_alias(_IN_ARROW[cls]), from_pandas=False)
        return None

    def _suits(self, kind: str) -> bool:
        if not self.hint:
            return True
        wrapped = hasattr(native := self.native, "index_type") or hasattr(native, "storage_type")
        return self.hint.kind == kind and not wrapped

    @property
    def native(self) -> Any:
        """The Arrow type that the field has in the caller's table, if it still holds."""
        return native_field(self.hint.native).type if self.hint and self.hint.native else None

    def array(self) -> Any:
        """The column as Arrow data, with clashing types as JSON text.

        None if a value has no JSON.
        """
        array = self._unified()
        if array is not None and self._loses_integers(array):
            import pyarrow as pa

            values = self.values()
            if all(it is None or (type(it) is int and 0 <= it < 2**64) for it in values):
                return pa.chunked_array([values], pa.uint64())
        return array

    def _loses_integers(self, array: Any) -> bool:
        """Whether integers too large for 64 signed bits have been turned into decimals."""
        declared = self.hint is not None and self.hint.kind == "decimal"
        return "decimal" in str(array.type) and not declared and _has_large_integer(self.values())

    def _unified(self) -> Any:
        hints = {"v": self.hint} if self.hint else {}
        shape = Shape(("v",), True, hints, most_columns=self._most_columns)
        unifier = Unifier(shape)
        parts = [
            unifier.encoder.encode(Table({"v": part}, height), shape)
            for part, height in zip(self._parts, self._heights, strict=True)
        ]
        return None if any(it.refused for it in parts) else to_table(unifier, parts).column(0)

    def typed_array(self) -> Any:
        """Like `array`, but also None where values would become text, or integers decimals."""
        array = self.array()
        if array is None or self._loses_integers(array):
            return None
        if not str(getattr(array.type, "value_type", array.type)).endswith("string"):
            return array
        texts = (str, list) if array.type.num_fields else (str,)
        return array if all(it is None or isinstance(it, texts) for it in self.values()) else None


def _has_large_integer(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_large_integer, value.values() if isinstance(value, dict) else value))
    return type(value) is int and not -(2**63) <= value < 2**63


def _plain_series(column: Column) -> pl.Series | None:
    return to_series(column.values()) if type(column) is ObjectColumn else column.series()
