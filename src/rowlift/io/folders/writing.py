"""The task that gathers records from spills, and writes them as finished parts."""

from __future__ import annotations

import os
import pickle
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.files.syncing import sync_all
from rowlift.io.folders.spills import Index, Spill, worker_failures
from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import RunError
from rowlift.model.flow import Encoder, Part, Shape
from rowlift.model.specs import Limits, WriteOptions

if TYPE_CHECKING:
    from rowlift.io.formats.arrow.unify import Unifier

_FEW_ROWS = 1 << 14


class Recipe(Struct, frozen=True):
    """What all parts of a commit share."""

    name: str
    scratch: str
    suffix: str
    options: WriteOptions
    limits: Limits
    shape: Shape
    """Its `columns` are those of every part."""
    encoder: Encoder
    unifier: Unifier | None
    plain_parquet: Any
    """The schema, if the format is Parquet and no column needs more than pyarrow does."""
    file_bytes: int
    durable: bool
    """Whether the files will be published where they are, and so must be synced."""


class Share(Struct, frozen=True):
    """One part's records: `count` of a partition's, after `skip`, from the spill `first` on."""

    partition: str
    first: int
    skip: int
    count: int


class _PartFile(OutputFile):
    """A file in a private folder, which is left where it is for its commit to move."""

    def _create(self) -> int:
        self._temporary = self._target
        return os.open(self._target, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o666)

    def _sync(self) -> None:
        _start_sync(self._file.fileno())

    def _publish(self) -> None:
        self._temporary = None


def _start_sync(descriptor: int) -> None:
    """Start the write to disk. Syncing many files later costs far less than each in its turn."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def open_part(path: str, options: WriteOptions, limits: Limits, shape: Shape) -> FileSink:
    write = FORMATS[options.format or ""].write
    assert write
    with ExitStack() as on_failure:
        on_failure.callback((file := _PartFile(path, options, limits)).abort)
        sink = write(file, shape)
        on_failure.pop_all()
    assert isinstance(sink, FileSink)
    return sink


def write_parts(
    recipe: Recipe, spills: dict[int, Spill], shares: list[Share]
) -> list[tuple[str, str]]:
    """Write the parts, in a worker. Returns each one's partition and path.

    A single share is streamed. Several are gathered in memory, so that each spill is read once.
    """
    with worker_failures(recipe.name, recipe.scratch):
        gathered: list[list[Any]] = [[] for _ in shares]
        for at, piece in _pieces(recipe, spills, shares) if len(shares) > 1 else ():
            gathered[at].append(piece)
        parts = [
            (share.partition, path)
            for share, pieces in zip(shares, gathered, strict=True)
            for path in _within_cap(recipe, spills, share, pieces)
        ]
        if recipe.durable:
            sync_all([path for _, path in parts])
    return parts


def _within_cap(
    recipe: Recipe, spills: dict[int, Spill], share: Share, pieces: Iterable[Any]
) -> Iterator[str]:
    path = _write(recipe, share, pieces or (it for _, it in _pieces(recipe, spills, [share])))
    if (size := os.path.getsize(path)) <= recipe.file_bytes or share.count <= 1:
        yield path
        return
    os.unlink(path)
    for smaller in divided(share, size // recipe.file_bytes + 1):
        yield from _within_cap(recipe, spills, smaller, ())


def divided(share: Share, parts: int) -> list[Share]:
    """So many even shares, or one for each record if that is fewer."""
    parts = max(min(parts, share.count), 1)
    cuts = (share.count * at // parts for at in range(parts + 1))
    return [replace(share, skip=share.skip + a, count=b - a) for a, b in pairwise(cuts)]


def _write(recipe: Recipe, share: Share, pieces: Iterable[Any]) -> str:
    path = os.path.join(recipe.scratch, os.urandom(8).hex() + recipe.suffix)
    if recipe.unifier:
        from rowlift.io.folders.columns import merged, small_parquet

        if recipe.plain_parquet and 0 < share.count <= _FEW_ROWS:
            with open(path, "xb") as file:
                file.write(small_parquet(recipe.options.compression, recipe.plain_parquet, pieces))
                file.flush()
                _start_sync(file.fileno())
            return path
        pieces = merged(pieces)
    sink: Any = open_part(path, recipe.options, recipe.limits, recipe.shape)
    with ExitStack() as on_failure:
        on_failure.callback(sink.abort)
        if recipe.unifier:
            sink.write_whole(recipe.unifier, pieces)
        else:
            sink.set_columns(recipe.shape.columns)
            for piece in pieces:
                sink.write(piece)
            sink.prepare()
        sink.commit()
        on_failure.pop_all()
    return path


def _pieces(
    recipe: Recipe, spills: dict[int, Spill], shares: Sequence[Share]
) -> Iterator[tuple[int, Any]]:
    """What each spill has for each share, as an Arrow batch or as a part in the format."""
    waiting = {at: [it.skip, it.count] for at, it in enumerate(shares) if it.count}
    for number, spill in spills.items():
        if not waiting:
            return
        index, spans = spill.index(), []
        for at, left in list(waiting.items()):
            group = bisect_left(index.partitions, name := shares[at].partition)
            if number < shares[at].first or index.partitions[group : group + 1] != [name]:
                continue
            start, stop = index.rows[group] + left[0], index.rows[group + 1]
            left[0] = max(start - stop, 0)
            if (count := min(stop - start, left[1])) > 0:
                spans.append((at, group, start, count))
                left[1] -= count
                if not left[1]:
                    del waiting[at]
        if spans:
            yield from (_batches if recipe.unifier else _parts)(recipe, spill, index, spans)


_Spans = list[tuple[int, int, int, int]]
"""For each share in order: its number, its partition's number in the spill, a row and a count."""


def _batches(recipe: Recipe, spill: Spill, index: Index, spans: _Spans) -> Iterator[Any]:
    import pyarrow as pa

    from rowlift.io.folders.columns import batch_of

    assert recipe.unifier
    first, last = spans[0][2], sum(spans[-1][2:])
    batch = batch_of(recipe.unifier, spill.part(index), slice(first, last))
    # A copy frees the spill's map, whose descriptor and pages would add up over many spills.
    batch = pa.concat_batches([batch])  # type: ignore[attr-defined]
    return ((at, batch.slice(start - first, count)) for at, _, start, count in spans)


def _parts(recipe: Recipe, spill: Spill, index: Index, spans: _Spans) -> Iterator[Any]:
    offsets, rows = index.offsets, index.rows
    data = spill.read(base := offsets[spans[0][1]], offsets[spans[-1][1] + 1])
    for at, group, start, count in spans:
        piece = data[offsets[group] - base : offsets[group + 1] - base]
        wanted = slice(start - rows[group], start - rows[group] + count)
        if index.form == "records":
            yield at, _encoded(recipe, pickle.loads(piece)[wanted])
            continue
        if count < rows[group + 1] - rows[group]:
            piece = b"\n".join([*piece.split(b"\n")[wanted], b""])
        yield at, Part(piece, count, index.part.columns)


def _encoded(recipe: Recipe, rows: list[Any]) -> Part:
    part = recipe.encoder.encode(rows, recipe.shape)
    for _, problem in part.refused:
        raise RunError(problem.message, "convert the value in a step")
    return part
