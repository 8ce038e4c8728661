"""Rows that Postgres gave in COPY's text format, which workers read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from rowlift.io.connectors.sql.json_arrays import SEPARATOR
from rowlift.io.connectors.sql.postgres_copy import NULL, unescaped
from rowlift.io.connectors.sql.text_rows import TextChunk
from rowlift.io.files.input_file import HeldBytes
from rowlift.io.formats.cell_grid import Texts

if TYPE_CHECKING:
    import polars as pl

_JSON_NULL = re.compile(rb"null *[\t\n]|" + SEPARATOR.encode())


class CopyChunk(TextChunk, frozen=True):
    def json_nulls(self) -> dict[int, list[str]]:
        nulls: dict[int, list[str]] = {}
        kinds, data = [it.kind for it in self.types()], self.data.read()
        if self.may_be_unreadable() and _JSON_NULL.search(data):
            for line, text in enumerate(bytes(data).split(b"\n")[:-1]):
                for name, kind, cell in zip(
                    self.heading.names, kinds, text.split(b"\t"), strict=True
                ):
                    if kind == "any" and cell.strip() == b"null":
                        nulls.setdefault(line, []).append(name)
                    elif kind == "array" and SEPARATOR.encode() in cell:
                        (noted,) = unescaped([cell.decode()])
                        nulls.setdefault(line, []).append(f"{name}{SEPARATOR}{noted}")
        return nulls

    def only(self, lines: Sequence[int]) -> Self:
        every = self.data.read().split(b"\n")
        data = b"\n".join([*map(every.__getitem__, lines), b""])
        return replace(self, data=HeldBytes(data, len(data)), height=len(lines))

    def texts(self) -> list[Texts]:
        types = self.types()
        cells = self.data.read().decode().replace("\n", "\t").split("\t")[:-1]
        columns = [unescaped(cells[at :: len(types)]) for at in range(len(types))]
        return [
            [it and it.partition(SEPARATOR)[0] for it in texts] if of.kind == "array" else texts
            for of, texts in zip(types, columns, strict=True)
        ]

    def series(self) -> list[pl.Series]:
        import polars as pl

        lines = pl.Series([self.data.read()[:-1]]).cast(pl.String).str.split("\n").explode()
        columns = lines.str.split_exact("\t", len(self.heading.names) - 1).struct.unnest()
        return [
            pl.Series(unescaped(it.to_list()), dtype=pl.String)
            if (cells := it.set(it == NULL, None)).str.contains("\\", literal=True).any()
            else cells
            for it in columns.get_columns()
        ]
