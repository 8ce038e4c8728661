"""The caller's records as a source, and sinks that keep what comes out."""

from __future__ import annotations

import os
import pickle
import sys
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import copy_context
from itertools import chain, islice
from time import monotonic
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.api.arguments import caller
from rowlift.api.held import Held, OutputPiece, Unreadable
from rowlift.api.records import DictRecords, snapshot
from rowlift.api.results import Entry, Rejects
from rowlift.api.shipping import packed
from rowlift.engine.bind import Binder
from rowlift.engine.lineages import Lineages
from rowlift.engine.plan import Plan
from rowlift.io.formats.arrow.json_text import json_text
from rowlift.io.formats.json.codec import RECORD
from rowlift.io.rejects import Packed
from rowlift.io.rejects.typed import restore_types
from rowlift.model.errors import Invalid, PipelineError, RunError
from rowlift.model.flow import Columnar, Original, Part, Replay, Sample, Shape, Sink, Wanted
from rowlift.model.messages import Message
from rowlift.model.rejects import RejectSink
from rowlift.model.specs import Limits
from rowlift.model.types import Row
from rowlift.runtime.workers.process import usable_cores

_ROW_BYTES = 32
"""What a record in memory counts as, in a chunk's size."""
LEAST_COLUMNAR_BYTES = 3000 * _ROW_BYTES
"""The smallest columnar input. Fewer records finish as rows before Polars has planned a query."""
_LEAST_SHARED_ROWS = 1000
"""The fewest records that are worth a second worker."""
_SECONDS_FOR_A_CHUNK = 1.0
_MOST_SAMPLED_BYTES = 64 << 20


def held(data: Any, *, to_file: bool = False) -> Held:
    # A table's library is already imported, so nothing is imported to recognise one.
    if (pl := sys.modules.get("polars")) and isinstance(data, pl.DataFrame | pl.LazyFrame):
        from rowlift.api.frames.polars import PolarsFrame

        return PolarsFrame(data)
    if (pd := sys.modules.get("pandas")) and isinstance(data, pd.DataFrame):
        from rowlift.api.frames.pandas import PandasFrame, with_index

        return PandasFrame(with_index(data) if to_file else data)
    if (pa := sys.modules.get("pyarrow")) and isinstance(data, pa.Table | pa.RecordBatch):
        from rowlift.api.frames.arrow import ArrowFrame

        return ArrowFrame(data)
    if isinstance(data, list | tuple | Iterator):
        return DictRecords(data if isinstance(data, list) else list(data))
    fix = "give a list of dicts, or a Polars, pandas or Arrow table"
    if isinstance(data, str | os.PathLike):
        fix = "for a file, call run(input, output)"
    elif isinstance(data, Mapping):
        fix = "put the record in a list"
    elif callable(data) or isinstance(data, AsyncIterable):
        fix = "give a generator's function to input(), and call run with no input"
    elif isinstance(data, Iterable):
        fix += ", or wrap this in iter()"
    raise PipelineError(
        f"a pipeline cannot take its records from {type(data).__name__}", fix, caller()
    )


class MemorySource:
    def __init__(
        self,
        data: Held,
        limits: Limits,
        plan: Plan | None = None,
        workers: int | None = None,
        binder: Binder | None = None,
    ) -> None:
        """A surveyed `plan` says that results stay in memory, beside the records they came from."""
        self.data, self._limits, self._plan = data, limits, plan
        self._needed = _needed(plan, binder or Binder()) if plan else None
        share = max(-(-len(data) // (workers or usable_cores())), _LEAST_SHARED_ROWS)
        waits = plan is not None and any(traits.waits for traits in plan.traits)
        share = len(data) if plan and plan.limited else share
        most = limits.chunk_bytes // _ROW_BYTES // (1 if data.columnar and not waits else 16)
        self._starts = range(0, len(data), max(min(share, most), 1))
        self.chunk_count = len(self._starts)

    def probe(self, wanted: Wanted) -> Sample:
        return replace(self.data.sample(wanted, self._needed, self._limits), at_hand=True)

    def chunks(self) -> Iterator[_Chunk]:
        plan = self._plan
        deep = plan is not None and self._needed is None
        for start in self._starts:
            stop = min(start + self._starts.step, len(self.data))
            yield _Chunk(self.data.slice(start, stop), stop - start, deep, spelled=plan is None)

    def ack(self, count: int) -> None: ...

    def close(self) -> None: ...


class IteratorSource:
    """Takes the caller's records a chunk at a time, in the caller's thread."""

    def __init__(self, items: Iterator[Any], limits: Limits) -> None:
        self._items, self._limits = items, limits
        self._context = copy_context()
        """The iterator is the caller's code, so it keeps the caller's decimal context."""
        self._chunks = self._read()

    def _read(self) -> Iterator[_Chunk]:
        count, most_bytes = 1, self._limits.chunk_bytes // 4
        while items := self._context.run(self._take, count):
            content = _sendable(DictRecords(items, self._limits.nesting).slice(0, len(items)))
            yield _Chunk(content, len(items), False, spelled=True)
            # The records' size is known only once they are pickled, so chunks grow by steps.
            count = min(8 * count, len(items) * most_bytes // len(content.raw()) + 1)

    def _take(self, count: int) -> list[Any]:
        items, until = [], monotonic() + _SECONDS_FOR_A_CHUNK
        for item in islice(self._items, count):
            items.append(snapshot(item, self._limits.nesting))
            if monotonic() > until:
                break
        return items

    def probe(self, wanted: Wanted) -> Sample:
        held: deque[_Chunk] = deque()
        rows: list[Row] = []
        size = 0
        while len(rows) < wanted.sample_rows and size < _MOST_SAMPLED_BYTES:
            if (chunk := next(self._chunks, None)) is None:
                break
            held.append(chunk)
            rows += pickle.loads(chunk.content).records(False, False)[0]
            size += len(chunk.content.raw())
        self._chunks = chain((held.popleft() for _ in range(len(held))), self._chunks)
        return Sample(DictRecords.source, rows=rows[: wanted.sample_rows], at_hand=True)

    def chunks(self) -> Iterator[_Chunk]:
        return self._chunks

    def ack(self, count: int) -> None: ...

    def close(self) -> None: ...


def _needed(plan: Plan, binder: Binder) -> set[str] | None:
    if plan.first_on_messages is not None:
        return None
    names = set(binder.wanted_by(plan).names)
    for op, traits in zip(plan.ops, plan.traits, strict=True):
        strict = op.schema and op.schema.root.extra_fields != "keep"
        rebuilds = traits.reshapes or (op.emits and op.functions)
        if strict or rebuilds or traits.reads is None:
            return None
        names.update(traits.reads)
    return names


class _Chunk(Struct):
    content: Any
    """A slice, or the pickle of one, which may need classes that come with the functions."""
    count: int
    deep: bool
    spelled: bool
    """Whether a reject needs its record as JSON."""

    @property
    def size(self) -> int:
        return self.count * _ROW_BYTES

    def decode(self, columnar: bool) -> _Decoded:
        if not hasattr(self.content, "records"):
            self.content = pickle.loads(self.content)
        return _Decoded(self, *self.content.records(columnar, self.deep))

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker gets its own copy of everything, so it needs no deep copies.
        content = _sendable(self.content) if hasattr(self.content, "records") else self.content
        return _Chunk, (content, self.count, False, self.spelled)


def _sendable(content: object) -> pickle.PickleBuffer:
    try:
        return packed(content)
    except Exception as error:
        cause = f"a record holds something that cannot pass between processes: {error}"
        raise RunError(cause, "leave that field out, or give it a plain value") from None


class _Decoded:
    skipped = 0
    replays: Mapping[int, Replay] = {}

    def __init__(self, chunk: _Chunk, records: list[Row] | Columnar, bad: Unreadable) -> None:
        self._chunk, self.records, self.line_count = chunk, records, chunk.count
        lines = [line for line, _ in bad]
        self._lines = sorted(set(range(chunk.count)) - set(lines)) if bad else range(chunk.count)
        self.unreadable = list(zip(self._at(lines), (problem for _, problem in bad), strict=True))

    def originals(self, origins: Sequence[int]) -> list[Original]:
        return self._at([self._lines[origin] for origin in origins])

    def _at(self, lines: list[int]) -> list[Original]:
        if not (self._chunk.spelled and lines):
            return [Original(line, b"null") for line in lines]
        return list(map(_spelled, lines, self._chunk.content.originals(lines)))


def _spelled(line: int, record: Any) -> Original:
    try:
        return Original(line, json_text(record).encode())
    except Invalid:
        try:
            return Original(line, raw=ascii(record).encode())
        except RecursionError:
            return Original(line, raw=b"...")


class _Kept(Struct):
    records: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (_sendable(self.records),)


def _unpacked(data: bytes) -> _Kept:
    return _Kept(pickle.loads(data))


class _Keeper(Struct, frozen=True):
    as_rows: bool = False

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if self.as_rows and not isinstance(records, list):
            records = records.rows()
        elif not isinstance(records, list):
            from rowlift.api.frames.columns import without_untouched

            records = without_untouched(records)  # type: ignore[arg-type]
        return Part(_Kept(records), len(records))


class HandingSink(Sink):
    """Hands each chunk's records to the caller. A position moves only once they are all taken."""

    encoder = _Keeper(as_rows=True)
    immediate = True

    def __init__(self, give: Callable[[list[Row]], None]) -> None:
        self._give = give

    def write(self, part: Part) -> None:
        if part.count:
            self._give(part.data.records)


class MemorySink(Sink):
    encoder = _Keeper()

    def __init__(self, data: Held, start: Callable[[], int], *, merged: bool) -> None:
        """`start` gives the position of the first record of the chunk being written."""
        self._data, self._start, self._merged = data, start, merged
        self._placed = 0
        self._pieces: list[OutputPiece] = []
        self._shape = Shape()
        self.messages: list[Message] = []
        """What a destination of messages gets, in place of `data`."""

    def open(self, shape: Shape) -> MemorySink:
        self._shape = shape
        return self

    def write(self, part: Part) -> None:
        if isinstance(part.data, list):
            self.messages += part.data
        elif part.count:
            assert isinstance(part.lineages, Lineages)
            self._pieces.append(
                OutputPiece(part.data.records, self._start(), part.lineages.origins)
            )

    def written(self, lines: Lineages | None) -> None:
        """`lines` says where the records of the last chunk were read, if they have been sorted."""
        if lines is not None and self._placed < len(self._pieces):
            records, origins = self._pieces[-1].records, self._pieces[-1].origins
            self._pieces[-1] = OutputPiece(records, 0, lines.origins.gather(origins) - 1)
        self._placed = len(self._pieces)

    def data(self) -> Any:
        assemble = self._data.assemble_new if self._merged else self._data.assemble
        return assemble(self._pieces, self._shape)


class HeldRejects(RejectSink):
    def __init__(self) -> None:
        self._batches: list[tuple[Packed, str, int]] = []

    def write(self, packed: Packed, source: str, first_line: int, run: str = "") -> None:
        self._batches.append((packed, source, first_line))

    def of(self, data: Held) -> Rejects:
        batches = self._batches
        # A record that a merge made has no position, and a sorted one has kept its own line.
        positions = [
            None if (source or name) != data.source else line - 1 + (0 if source else first)
            for it, name, first in batches
            for line, source in zip(it.lines, it.sources, strict=True)
        ]
        known = [it for it in positions if it is not None]
        originals: Callable[[], Iterable[Any]] = data.originals(known) if known else list

        def entries() -> list[Entry]:
            lines = b"".join(it.placed(name, first) for it, name, first in batches).splitlines()
            found, records = list(map(RECORD.decode, lines)), iter(originals())
            for entry, position in zip(found, positions, strict=True):
                if position is None:
                    restore_types(entry.setdefault("record", {}), entry.get("context", {}))
                else:
                    entry["record"] = next(records)
                entry["position"] = position
            return found

        return Rejects(len(positions), entries)
