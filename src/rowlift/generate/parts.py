"""Splits records among the files of a folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, cast
from urllib.parse import quote

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.connectors.file_names import NULL_PARTITION
from rowlift.io.formats.cells import cell_texts
from rowlift.model.columns import Table
from rowlift.model.flow import Columnar, Encoder, Part, Shape
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Row

File = tuple[str, int]
"""A subfolder, which may be empty, and the number of a part in it."""


def _segment(name: str, text: str | None) -> str:
    """A partition's folder name, escaped as in Hive so that it is one name and never hidden."""
    escaped = quote(name, safe="").replace(".", "%2E")
    return f"{escaped}={quote(text, safe=' ') if text else NULL_PARTITION}"


def narrowed(shape: Shape, names: Sequence[str]) -> Shape:
    columns = tuple(name for name in shape.columns if name not in names)
    types = {name: kind for name, kind in shape.types.items() if name not in names}
    return replace(shape, columns=columns, types=types)


class Splitter(Struct, frozen=True):
    """Encodes parts whose `data` is a list of files, each with a part of its own."""

    inner: Encoder
    names: tuple[str, ...]
    """The fields whose values name the subfolders. They are left out of the files."""
    files: int
    """The number of files in each subfolder."""

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if not self.names and self.files == 1:
            whole = self.inner.encode(records, shape)
            return Part([(("", 0), whole)], whole.count, refused=whole.refused)
        parts: list[tuple[File, Part]] = []
        refused = []
        for file, positions in self._shares(records):
            part = self.inner.encode(self._taken(records, positions), narrowed(shape, self.names))
            parts.append((file, part))
            refused += [(positions[at], problem) for at, problem in part.refused]
        return Part(parts, len(records) - len(refused), refused=refused)

    def _shares(self, records: list[Row] | Columnar) -> Iterator[tuple[File, pl.Series]]:
        keys = {str(at): _texts(records, name) for at, name in enumerate(self.names)}
        frame = pl.DataFrame({"row": pl.int_range(len(records), eager=True), **keys})
        for values, rows in (
            frame.group_by(list(keys), maintain_order=True) if keys else [((), frame)]
        ):
            folder = "/".join(map(_segment, self.names, values))
            files = min(self.files, len(rows))
            cuts = [len(rows) * number // max(files, 1) for number in range(files + 1)]
            for number, (start, stop) in enumerate(pairwise(cuts)):
                yield (folder, number), rows["row"][start:stop]

    def _taken(self, records: list[Row] | Columnar, positions: pl.Series) -> list[Row] | Table:
        if isinstance(records, list):
            rows = map(records.__getitem__, positions.to_list())
            return [{k: v for k, v in row.items() if k not in self.names} for row in rows]
        table = cast(Table, records).take(positions)
        return table.select(table.columns.keys() - self.names) if self.names else table


def _texts(records: list[Row] | Columnar, name: str) -> pl.Series:
    values: list[Any]
    if isinstance(records, list):
        values = [row.get(name) for row in records]
    else:
        column = cast(Table, records).columns.get(name)
        values = column.values() if column else [None] * len(records)
    return pl.Series(cell_texts(values, WriteOptions()), dtype=pl.String)
