"""What the readers of formats whose records name their own fields have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

from msgspec import Struct

from rowlift.io.files.input_file import InputFile, Piece
from rowlift.model.errors import Problem
from rowlift.model.flow import Chunk, Columnar, Original, Replay, Sample, Wanted
from rowlift.model.specs import MIB
from rowlift.model.types import Row

_MOST_ERROR_BYTES = 4096
_MOST_SAMPLED_BYTES = 64 * MIB


class Rows(Struct, frozen=True):
    """A `Decoded` whose records name their own fields."""

    records: list[Row] | Columnar
    unreadable: Sequence[tuple[Original, Problem]]
    line_count: int
    rebuild: Callable[[Sequence[int]], list[Original]]
    skipped: int = 0
    replays: Mapping[int, Replay] = {}
    json_nulls: Mapping[int, Sequence[str]] = {}
    """By origin, the JSON columns of a database whose None is JSON's null, and not SQL's."""
    unshared: bool = False
    """Whether the records are rows of plain JSON whose nested values nothing else holds."""

    def originals(self, origins: Sequence[int]) -> list[Original]:
        return self.rebuild(origins) if origins else []


class PendingRows(Struct, frozen=True):
    """Records that are decoded as their blocks are asked for, and are not kept."""

    blocks: Iterator[list[Row]]
    most: int
    """A number that their count cannot exceed, which stands in for it."""
    finished: Callable[[], Rows]
    """Gives the account of the whole chunk, whose `records` have only a length."""

    def __len__(self) -> int:
        return self.most

    def rows(self) -> list[Row]:
        return [row for block in self.blocks for row in block]


class RowChunk(Struct, frozen=True):
    """A `Chunk` of records that name their own fields."""

    piece: Piece
    nesting: int

    @property
    def size(self) -> int:
        return self.piece.size

    def decode(self, columnar: bool) -> Rows:
        raise NotImplementedError

    def first(self, count: int) -> list[Row]:
        return cast(list[Row], self.decode(False).records)[:count]


def sampled(
    file: InputFile, wanted: Wanted, chunks: Iterator[RowChunk], *, plain: bool = True
) -> Iterator[Sample | Chunk]:
    """A sample, then the chunks, including those that the sample came from."""
    held: list[RowChunk] = []
    rows: list[Row] = []
    count = wanted.sample_rows
    if file.stream or (file.size is not None and file.size <= _MOST_ERROR_BYTES):
        # Two records are enough to tell an export from the error that an API gave in its place.
        count = max(count, 2)
    for chunk in chunks if count else ():
        held.append(chunk)
        if not wanted.sample_rows and chunk.size > _MOST_ERROR_BYTES:
            break
        rows += chunk.first(count - len(rows))
        enough = len(rows) == count
        if enough or file.stream or len(held) * file.limits.chunk_bytes >= _MOST_SAMPLED_BYTES:
            break
    yield Sample(file.name, rows=rows, size=file.size, stream=file.stream, plain=plain)
    del rows
    while held:
        yield held.pop(0)
    yield from chunks


def windows(file: InputFile, size: int) -> Iterator[tuple[bytearray, bool]]:
    """Yield growing views of the unread bytes, up to the record limit, each with an end flag."""
    most = file.limits.record_bytes + 1
    size, least, last = min(size, file.limits.chunk_bytes, most), 1, False
    while not last:
        file.peek(least)
        data = file.peek(size, wait=False)
        last = file.ended and len(data) <= size
        if len(data) > size:
            data = data[:size]
        yield data, last
        if len(data) >= most:
            raise file.too_long()
        size, least = min(max(size, 2 * len(data)), most), len(data) + 1
