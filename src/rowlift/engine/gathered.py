"""The chunks of several small inputs as one, since a chunk costs more than a few records do."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from rowlift.model.errors import Problem, RunError
from rowlift.model.flow import Chunk, Decoded, Original, Replay
from rowlift.model.types import Row


class WholeInput(Struct, frozen=True):
    source: str
    first_line: int
    chunks: list[Chunk]


class Gathered(Struct, frozen=True):
    """A `Chunk` of rows. Its lines count on from one input to the next."""

    inputs: list[WholeInput]
    size: int

    def decode(self, columnar: bool) -> GatheredRows:
        return GatheredRows(self.inputs)


class GatheredRows:
    replays: Mapping[int, Replay] = {}

    def __init__(self, inputs: list[WholeInput]) -> None:
        self.records: list[Row] = []
        self.unreadable: list[tuple[Original, Problem]] = []
        self.skipped = self.line_count = 0
        self._parts: list[Decoded] = []
        self._origins: list[int] = []
        self._lines: list[int] = []
        self._places: list[tuple[str, int]] = []
        """The source name and the first line of each part."""
        for whole in inputs:
            line = whole.first_line
            for chunk in whole.chunks:
                try:
                    part = chunk.decode(False)
                except RunError as error:
                    raise error.placed(whole.source, line) from None
                self._places.append((whole.source, line))
                self._add(part)
                line += part.line_count

    def _add(self, part: Decoded) -> None:
        self._parts.append(part)
        self._origins.append(len(self.records))
        self._lines.append(lines := self.line_count)
        self.records += cast(list[Row], part.records)
        self.unreadable += [(replace(it, line=it.line + lines), why) for it, why in part.unreadable]
        self.skipped += part.skipped
        self.line_count += part.line_count

    def originals(self, origins: Sequence[int]) -> list[Original]:
        return [
            replace(original, line=original.line + self._lines[at])
            for at, own in groupby(origins, lambda it: bisect_right(self._origins, it) - 1)
            for original in self._parts[at].originals([it - self._origins[at] for it in own])
        ]

    def placed(self, original: Original) -> Original:
        """The original, with the name of its own input and its line in that input."""
        at = bisect_right(self._lines, original.line) - 1
        source, first_line = self._places[at]
        return replace(original, source=source, line=first_line + original.line - self._lines[at])
