"""A chunk's records, encoded and sorted by partition, while they wait on disk for their part.

A chunk is encoded once, however many partitions it has, and the result is then reordered. That
works for Arrow's columns, and for text with one line for each record. For anything else the
records themselves wait, and are encoded again for their part.
"""

from __future__ import annotations

import mmap
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pickle import PickleBuffer
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.files.publishing import failures
from rowlift.io.folders.partitions import Groups, Partitioner
from rowlift.io.formats.arrow.encoder import PackedColumns, pickled
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.flow import Columnar, Encoder, Part, Shape
from rowlift.model.types import Row

_WORTH_A_FILE = 64 << 10


class Index(Struct, frozen=True):
    """Where each partition's records are in the body of a spill."""

    form: Literal["columns", "lines", "records"]
    part: Part
    """What the format's encoder gave, without the bulk."""
    partitions: list[str]
    rows: list[int]
    """The row at which each partition starts, and then the number of rows."""
    offsets: list[int]
    """The same in bytes, unless the body holds columns."""


class Spill(Struct, frozen=True):
    """The place of a body, which its pickled index follows."""

    path: str
    offset: int
    body_bytes: int
    index_bytes: int

    def index(self) -> Index:
        with open(self.path, "rb", buffering=0) as file:
            data = os.pread(file.fileno(), self.index_bytes, self.offset + self.body_bytes)
        index: Index = pickle.loads(data)
        return index

    def read(self, start: int, stop: int) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), stop - start, self.offset + start)

    def part(self, index: Index | None = None) -> Part:
        """The part that the format's encoder gave. It has its data only if that is columns."""
        part = (index or self.index()).part
        return (
            part if part.data is None else replace(part, data=replace(part.data, body=self._body))
        )

    @property
    def _body(self) -> Any:
        if self.body_bytes < _WORTH_A_FILE or self.offset:
            return self.read(0, self.body_bytes)
        with open(self.path, "rb", buffering=0) as file:
            return mmap.mmap(file.fileno(), self.body_bytes, access=mmap.ACCESS_READ)


def append_to(path: str, body: Any, index: bytes) -> Spill:
    with open(path, "ab") as file:
        return Spill(path, file.tell(), file.write(body), file.write(index))


class Sorted(Struct, frozen=True):
    """The `data` of a part for a folder."""

    spill: Spill | tuple[bytes, bytes]
    """A small one travels as its body and its index."""
    partitions: list[str]
    counts: list[int]
    weight: int
    """About how many bytes the records take before any compression."""
    present: set[str]
    """The partition fields that some record has."""
    records: bytes | None = None
    """The pickled records, if the sink may have to refuse some."""


class SortingEncoder(Struct, frozen=True):
    inner: Encoder
    partitioner: Partitioner
    lines: bool
    """Whether the format is lines of text."""
    name: str
    scratch: str | None = None
    """Where spills go. Without it, each travels in its part."""
    with_records: bool = False

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if not len(records):
            return Part(None, 0)
        try:
            groups = self.partitioner.groups(records)
        except Invalid:
            rows = _rows(records)
            problems = enumerate(map(self.partitioner.problem_of, rows))
            if not (refused := {at: it for at, it in problems if it}):
                raise
            return self._without(rows, refused, shape)
        narrow = self.partitioner.without_fields(records)
        part = self.inner.encode(narrow, narrowed(shape, self.partitioner.fields))
        if part.refused:
            return self._without(_rows(records), dict(part.refused), shape)
        index, body, weight = self._sorted(part, narrow, groups)
        data = Sorted(
            self._stored(body, pickle.dumps(index, 5)),
            groups.partitions,
            groups.counts,
            weight,
            self.partitioner.present(records),
            bytes(pickled(_rows(records))) if self.with_records else None,
        )
        return Part(data, part.count, part.columns)

    def _without(self, rows: list[Row], refused: dict[int, Problem], shape: Shape) -> Part:
        kept = [at for at in range(len(rows)) if at not in refused]
        part = self.encode([rows[at] for at in kept], shape)
        refused |= {kept[at]: problem for at, problem in part.refused}
        return replace(part, refused=sorted(refused.items()))

    def _sorted(
        self, part: Part, records: list[Row] | Columnar, groups: Groups
    ) -> tuple[Index, Any, int]:
        rows = [0, *accumulate(groups.counts)]
        if isinstance(part.data, PackedColumns):
            from rowlift.io.folders.columns import reordered

            body, layout, weight = reordered(part.data, groups.order)
            index = Index("columns", replace(part, data=layout), groups.partitions, rows, [])
            return index, body, weight
        is_text = self.lines and isinstance(part.data, PickleBuffer | bytes)
        text = bytes(part.data) if is_text else b""
        form: Literal["lines", "records"] = "lines"
        if not (text.endswith(b"\n") and text.count(b"\n") == part.count):
            form, text = "records", text or pickle.dumps(part.data, 5)
            ordered = list(map(_rows(records).__getitem__, groups.positions()))
            pieces = [bytes(pickled(ordered[start:stop])) for start, stop in pairwise(rows)]
        elif groups.order is None:
            pieces = [text]
        else:
            lines = list(map(text.split(b"\n").__getitem__, groups.positions()))
            pieces = [b"\n".join([*lines[start:stop], b""]) for start, stop in pairwise(rows)]
        offsets = [0, *accumulate(map(len, pieces))]
        index = Index(form, replace(part, data=None), groups.partitions, rows, offsets)
        return index, b"".join(pieces), len(text)

    def _stored(self, body: Any, index: bytes) -> Spill | tuple[bytes, bytes]:
        if self.scratch is None or len(body) < _WORTH_A_FILE:
            return bytes(body), index
        with worker_failures(self.name, self.scratch):
            return append_to(os.path.join(self.scratch, os.urandom(8).hex()), body, index)


def narrowed(shape: Shape, fields: tuple[str, ...]) -> Shape:
    """The shape of what is in the parts."""
    columns = tuple(name for name in shape.columns if name not in fields)
    types = {name: kind for name, kind in shape.types.items() if name not in fields}
    return replace(shape, columns=columns, types=types)


@contextmanager
def worker_failures(name: str, scratch: str) -> Iterator[None]:
    """Report a worker's failure under the output's name, since hidden files will be gone."""
    if not os.path.isdir(scratch):
        cause = f"a worker cannot reach {os.path.dirname(os.path.dirname(scratch))}"
        fix = "put it on storage that every node mounts at the same path"
        raise RunError(cause, fix, Place(name))
    try:
        with failures("write the folder", name):
            yield
    except RunError as error:
        raise RunError(error.cause, error.fix, Place(name)) from error


def _rows(records: list[Row] | Columnar) -> list[Row]:
    return records if isinstance(records, list) else records.rows()
