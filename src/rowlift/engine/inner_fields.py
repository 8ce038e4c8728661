"""A field inside a column of records, such as `user.email` in Parquet, as a column of its own."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import polars as pl

from rowlift.engine.reach import Reach
from rowlift.model.columns import Column, ObjectColumn, Table
from rowlift.model.columns.table import Fields, parts_of
from rowlift.model.paths import EACH
from rowlift.model.rows import column_at


class InnerField(NamedTuple):
    name: str
    path: tuple[str, ...]
    column: Column
    present: pl.Series
    """The rows in which no record on the path is null."""

    @classmethod
    def of(cls, reach: Reach, table: Table) -> InnerField | None:
        """The field, if every record has it just where its name says, and nothing like it."""
        name, path = reach.need.name, cast(tuple[str, ...], reach.need.path)
        if len(path) < 2 or EACH in path or reach.creates or name in table.columns:
            return None
        outline: dict[str, Any] = dict.fromkeys(table.columns)
        columns, holder, present = table.columns, outline, None
        for key in path[:-1]:
            if key not in columns or not isinstance(parts := parts_of(columns[key]), Fields):
                return None
            present, columns, _ = parts
            holder[key] = holder = dict.fromkeys(columns)
        if present is None or path[-1] not in columns or not reach.is_plain(outline):
            return None
        return cls(name, path, columns[path[-1]], present)

    def put_back(self, table: Table) -> Table:
        """The table with the column of this name inside its records again."""
        columns = dict(table.columns)
        root, new = columns[self.path[0]], columns.pop(self.name)
        columns[self.path[0]] = _with_field(root, self.path[1:], new) or self._by_rows(root, new)
        return Table(columns, table.height)

    def _by_rows(self, root: Column, new: Column) -> Column:
        records = root.values()
        for holder, value in zip(column_at(records, self.path[1:-1]), new.values(), strict=True):
            if holder is not None:
                holder[self.path[-1]] = value
        return ObjectColumn(records)


def _with_field(records: Any, path: tuple[str, ...], new: Column | None) -> Column | None:
    """The records with another column at the path. None if their type does not hold it."""
    if len(path) > 1:
        new = _with_field(records.parts().columns[path[0]], path[1:], new)
    return None if new is None else cast("Column | None", records.with_field(path[0], new))
