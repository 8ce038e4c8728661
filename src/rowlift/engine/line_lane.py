"""Calls a pure function on each record of a text file. Records stay text, and are never parsed.

The mark names a batch and not a record, which is quicker. A caller that must know which record
failed can call the function again, since it is pure.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from rowlift.engine.plan import Port
from rowlift.engine.result import Result, Tally
from rowlift.engine.watch import OP, RECORD, Mark
from rowlift.model.errors import RunError
from rowlift.model.flow import Part
from rowlift.model.functions import Loaded


class LineBatch(NamedTuple):
    lines: Sequence[int]
    """The line on which each record starts."""
    records: list[str]
    next_line: int


class Lines(Protocol):
    """A chunk for a plan that has a `MapLines`."""

    @property
    def size(self) -> int: ...

    def batches(self) -> Iterator[LineBatch]:
        """Lines count from 1 at the start of the chunk."""


def map_lines(function: Loaded, port: Port, mark: Mark, chunk: Lines) -> Result:
    """Call the function on each record's text. The first failure ends the run."""
    assert port.encoder
    call, options = function.call, function.extra[0] if function.extra else None
    encoded, read, written, line = [], 0, 0, 1
    for _, records, next_line in chunk.batches():
        mark[RECORD], mark[OP] = line, 0
        try:
            if options is None:
                results = [call(record) for record in records]
            else:
                results = [call(record, options) for record in records]
            part = port.encoder.encode(results, port.shape)
        except BaseException as error:
            raise RunError(f"a call failed with {type(error).__name__}") from None
        encoded += part.data
        read, written, line = read + len(results), written + part.count, next_line
    return Result(
        parts={0: Part(encoded, written)},
        tallies=[Tally(written=written, filtered=read - written)],
        read=read,
        skipped=0,
        line_count=line - 1,
        size=chunk.size,
        rejected=0,
        rejects=None,
        reasons={},
        lifting={},
        found=frozenset(),
        missed={},
    )
