"""Lets gathered inputs take the column lane, where they can be read as one table."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from rowlift.engine.gathered import Gathered, GatheredRows, WholeInput
from rowlift.model.flow import Decoded, Original


class Joined(Gathered, frozen=True):
    def decode(self, columnar: bool) -> GatheredRows:
        if columnar:
            from rowlift.io.formats.delimited.reader import decode_together

            if together := decode_together([it for whole in self.inputs for it in whole.chunks]):
                return _JoinedTable(self.inputs, *together)
        return super().decode(columnar)


class _JoinedTable(GatheredRows):
    """Several inputs decoded as one table. Every line is a record, so the two share numbers."""

    def __init__(self, inputs: list[WholeInput], table: Decoded, lines: list[int]) -> None:
        super().__init__([])
        self.records: Any = table.records
        self.line_count, self._table = table.line_count, table
        self._inputs, self._starts = inputs, [0]
        counts = iter(lines)
        for whole in inputs:
            self._starts.append(self._starts[-1] + sum(islice(counts, len(whole.chunks))))

    def originals(self, origins: Sequence[int]) -> list[Original]:
        return self._table.originals(origins)

    def placed(self, original: Original) -> Original:
        at = bisect_right(self._starts, original.line) - 1
        whole, line = self._inputs[at], original.line - self._starts[at]
        return replace(original, source=whole.source, line=whole.first_line + line)
