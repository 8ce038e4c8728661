"""The text format of Postgres' COPY."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, cast

from rowlift.io.connectors.sql.blocks import Block, BlockField, replaced, with_replaced
from rowlift.io.formats.cell_grid import Texts

if TYPE_CHECKING:
    import polars as pl

NULL = r"\N"
_SPECIAL = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "\\": "\\"}
_ESCAPE = re.compile(r"\\(.)")


class CopyBlock(Block):
    _split: tuple[list[str], bool] | None = None

    @classmethod
    def pack(cls, fields: Sequence[BlockField], columns: Sequence[Texts]) -> bytes:
        return lines_of(columns)

    @classmethod
    def pack_frame(cls, fields: Sequence[BlockField], frame: pl.DataFrame) -> bytes:
        buffer = io.BytesIO()
        with_replaced(frame, _SPECIAL).write_csv(
            buffer, include_header=False, separator="\t", null_value=NULL, quote_style="never"
        )
        return buffer.getvalue()

    def cells(self, index: int) -> Texts:
        if not (split := self._split):
            text = str(self.data, "utf-8")
            split = self._split = text.replace("\n", "\t").split("\t")[:-1], "\\" in text
        cells = split[0][index :: len(self.fields)]
        return unescaped(cells) if split[1] else cast(Texts, cells)


def unescaped(cells: list[str]) -> Texts:
    return [
        it if "\\" not in it else None if it == NULL else _ESCAPE.sub(_character, it)
        for it in cells
    ]


def _character(escape: re.Match[str]) -> str:
    return _ESCAPED[escape[1]]


def _escaped(cells: Texts) -> list[str]:
    return [NULL if it is None else it for it in replaced(cells, _SPECIAL)]


def lines_of(columns: Iterable[Texts]) -> bytes:
    return "\n".join([*map("\t".join, zip(*map(_escaped, columns), strict=True)), ""]).encode()
