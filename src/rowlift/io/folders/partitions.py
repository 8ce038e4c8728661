"""Finds the partition of each record of a chunk, in a worker."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

from msgspec import Struct

from rowlift.io.folders.names import NAME_BYTES, escaped
from rowlift.io.formats.cells import cell_texts
from rowlift.model.errors import Invalid, Problem, RunError
from rowlift.model.flow import Columnar
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.model.columns import Table

_PLAIN = WriteOptions()


class Groups(Struct, frozen=True):
    """The records of a chunk by partition. Each partition's stay in input order."""

    partitions: list[str]
    """Their folders, sorted."""
    counts: list[int]
    order: Any = None
    """The records' positions, as a list or a Polars series. None if they are in order already."""

    def positions(self) -> Sequence[int]:
        if self.order is None:
            return range(sum(self.counts))
        return self.order if isinstance(self.order, list) else list(self.order.to_list())


class Partitioner(Struct, frozen=True):
    fields: tuple[str, ...]
    as_spark: bool = False
    """Whether empty text counts as null, and a value that can name no folder ends the run."""

    def groups(self, records: list[Row] | Columnar) -> Groups:
        """Raises Invalid if some record can have no folder."""
        if not self.fields:
            return Groups([""], [len(records)])
        if not isinstance(records, list):
            return self._of_table(cast("Table", records))
        found: dict[tuple[str | None, ...], list[int]] = {}
        columns = (self._texts([row.get(name) for row in records]) for name in self.fields)
        for position, texts in enumerate(zip(*columns, strict=True)):
            if (positions := found.get(texts)) is None:
                found[texts] = [position]
            else:
                positions.append(position)
        named = sorted((_folder(self, texts), positions) for texts, positions in found.items())
        order = list(chain.from_iterable(it for _, it in named)) if len(named) > 1 else None
        return Groups([it for it, _ in named], [len(it) for _, it in named], order)

    def _of_table(self, table: Table) -> Groups:
        import polars as pl

        def key(name: str) -> pl.Series:
            if (column := table.columns.get(name)) is None:
                return pl.repeat(None, len(table), dtype=pl.String, eager=True)
            series = column.series()
            # Values of these types are equal exactly when their texts are.
            if series is None or series.dtype not in (pl.String, pl.Int64, pl.Boolean, pl.Date):
                return pl.Series(self._texts(column.values()), dtype=pl.String)
            is_text = self.as_spark and series.dtype == pl.String
            return series.replace("", None) if is_text else series

        keys = {str(at): key(name) for at, name in enumerate(self.fields)}
        grouped = pl.DataFrame(keys).with_row_index("rows").group_by(*keys).agg("rows")
        texts = zip(*(self._texts(grouped[it].to_list()) for it in keys), strict=True)
        folders = [_folder(self, it) for it in texts]
        rows = grouped["rows"][sorted(range(len(folders)), key=folders.__getitem__)]
        order = rows.explode() if len(folders) > 1 else None
        return Groups(sorted(folders), rows.list.len().to_list(), order)

    def _texts(self, values: list[Any]) -> list[str | None]:
        texts = cell_texts(values, _PLAIN)
        return [it or None for it in texts] if self.as_spark else texts

    def problem_of(self, row: Row) -> Problem | None:
        try:
            self.groups([row])
        except Invalid as invalid:
            return invalid.problems[0]
        return None

    def without_fields(self, records: list[Row] | Columnar) -> list[Row] | Columnar:
        if not self.fields:
            return records
        if not isinstance(records, list):
            table = cast("Table", records)
            return table.select(table.columns.keys() - self.fields)
        rows = list(map(dict, records))
        for name in self.fields:
            for row in rows:
                row.pop(name, None)
        return rows

    def present(self, records: list[Row] | Columnar) -> set[str]:
        """The fields that some record has."""
        if not isinstance(records, list):
            return cast("Table", records).columns.keys() & self.fields
        return {name for name in self.fields if any(name in row for row in records)}


@lru_cache(maxsize=1 << 15)
def _folder(partitioner: Partitioner, texts: tuple[str | None, ...]) -> str:
    names = []
    for field, text in zip(partitioner.fields, texts, strict=True):
        key = quote(field, safe="").replace(".", "%2E") if partitioner.as_spark else field
        try:
            names.append(f"{key}={escaped(text)}")
        except UnicodeEncodeError:
            cause = f"{field} has half of a character, which cannot name a folder"
            raise Invalid(Problem(field, "encoding", cause)) from None
        if len(names[-1].encode()) > NAME_BYTES:
            cause = f"{field} is too long to name a folder, which may have {NAME_BYTES} bytes"
            fix = "partition by a shorter field"
            if partitioner.as_spark:
                raise RunError(cause, fix)
            raise Invalid(Problem(field, "lossy", f"{cause}; {fix}"))
    return "/".join(names)
