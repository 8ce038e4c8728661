"""Generated records, in the form in which a run takes a decoded chunk."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl
from msgspec import Struct

from rowlift.io.formats.json.codec import dumps
from rowlift.model.columns import Table
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Original, Replay
from rowlift.model.types import Row


class Made(Struct, frozen=True):
    records: list[Row] | Table
    table: Table
    line_count: int
    unreadable: Sequence[tuple[Original, Problem]] = ()
    skipped: int = 0
    replays: Mapping[int, Replay] = {}

    def originals(self, origins: Sequence[int]) -> list[Original]:
        rows = self.table.take(pl.Series(origins, dtype=pl.UInt32)).rows()
        return list(map(_original, origins, rows))


def _original(line: int, row: Row) -> Original:
    try:
        return Original(line, dumps(row))
    except Invalid:
        return Original(line, raw=repr(row).encode())
