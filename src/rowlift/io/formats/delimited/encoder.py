"""Records as lines of delimited text. Rows and tables give the same bytes."""

from __future__ import annotations

import io
from collections.abc import Sequence
from contextlib import suppress
from pickle import PickleBuffer
from typing import TYPE_CHECKING, ClassVar, cast

from msgspec import Struct

from rowlift.io.formats.blank_rows import filled_grid
from rowlift.io.formats.cell_grid import Texts, require_encodable
from rowlift.io.formats.cells import cell_texts
from rowlift.io.formats.delimited.dialect import DELIMITERS, quoted
from rowlift.model.errors import Invalid
from rowlift.model.flow import Columnar, Part, Shape
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.model.columns import Table

# Polars never quotes numbers or dates, so it is not used if the delimiter is one of these.
_IN_NUMBERS = "+-."


class DelimitedEncoder(Struct, frozen=True):
    options: WriteOptions
    delimiter: str
    line_end: str

    takes_runs: ClassVar[bool] = True

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if not isinstance(records, list):
            # If the table fails to encode, fall back to rows to find the records at fault.
            with suppress(Invalid, UnicodeEncodeError):
                if part := self._encode_table(cast("Table", records)):
                    return part
            records = records.rows()
        grid = filled_grid(records, shape, self.options)
        data = self.lines([self._written(texts) for texts in grid.columns.values()], grid.height)
        return Part(PickleBuffer(data), grid.height, tuple(grid.columns), grid.refused)

    def _encode_table(self, table: Table) -> Part | None:
        mark = self.delimiter
        if not (table.columns and table.height) or mark in _IN_NUMBERS or not mark.isascii():
            return None
        import polars as pl

        from rowlift.io.formats.delimited.runs import Run, has_blank_line, whole_runs, with_quotes
        from rowlift.io.formats.text_frame import printable

        # A cell that a spreadsheet would run as a formula has to be found, even in a run.
        groups = whole_runs(list(table.columns.values()), "" if self.options.spreadsheet else mark)
        named = {str(at): it for at, it in enumerate(groups)}
        runs = {at: it for at, it in named.items() if isinstance(it, Run)}
        cells = {
            at: printable(it, self.options) for at, it in named.items() if not isinstance(it, Run)
        }
        if self.options.blank_rows == "reject" and has_blank_line(
            list(cells.values()), list(runs.values())
        ):
            return None
        frame = pl.DataFrame({at: runs[at].texts if at in runs else cells[at] for at in named})
        buffer = io.BytesIO()
        (with_quotes(frame, list(cells), mark) if runs else frame).write_csv(
            buffer,
            include_header=False,
            separator=mark,
            line_terminator=self.line_end,
            quote_style="never" if runs else "necessary",
        )
        data = buffer.getvalue()
        require_encodable("".join(table.columns), self.options.encoding)
        if self.options.encoding != "utf-8":
            require_encodable(data.decode(), self.options.encoding)
        return Part(PickleBuffer(data), table.height, tuple(table.columns))

    def _written(self, texts: Texts) -> list[str]:
        mark, whole = self.delimiter, "".join(filter(None, texts))
        if '"' in whole or "\n" in whole or "\r" in whole:
            return [
                ""
                if it is None
                else quoted(it)
                if not it or mark in it or '"' in it or "\n" in it or "\r" in it
                else it
                for it in texts
            ]
        if mark in whole or not all(texts):
            return ["" if it is None else f'"{it}"' if not it or mark in it else it for it in texts]
        return cast(list[str], texts)

    def lines(self, columns: Sequence[Sequence[str]], height: int) -> bytes:
        """Join cells that are already quoted."""
        if not columns:
            return self.line_end.encode() * height
        rows = map(self.delimiter.join, zip(*columns, strict=True))
        return self.line_end.join([*rows, ""]).encode()

    def header(self, names: Sequence[str]) -> bytes:
        """The header line. Names that would suggest the wrong dialect to a reader are quoted."""
        special = {*DELIMITERS, self.delimiter, *'"\r\n'}
        cells = [
            quoted(name) if name[:1] in " \ufeff" or special.intersection(name) else name
            for name in cast(list[str], cell_texts(list(names), self.options))
        ]
        return self.lines([[cell] for cell in cells], 1)
