"""Reads the other input of each join, with a run of its own."""

from __future__ import annotations

import json
import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from typing import Any

from msgspec.structs import replace

from rowlift.engine.operations import Join
from rowlift.engine.plan import Plan
from rowlift.io.files.cleanup import private_folder
from rowlift.io.files.tasks import OrderedTasks
from rowlift.model.errors import Place
from rowlift.model.flow import Part, Sample, Shape, Sink, Source, Wanted
from rowlift.model.rejects import RejectSink
from rowlift.model.sets import Matching
from rowlift.runtime.dispatch import Control
from rowlift.runtime.report import Report
from rowlift.runtime.tapped_source import TappedSource
from rowlift.runtime.workers.pool import Pool
from rowlift.steps.sets.fields import is_typed_text, name_fix, type_of_field
from rowlift.steps.sets.key_table import KeyTable
from rowlift.steps.sets.their_records import TheirEncoder, Theirs, parts_in, stored_entries

MOST_BYTES_FOR_WORKERS = 32 << 20
"""Parts beyond this size go into files, and not into each worker's memory."""
MOST_BYTES_TO_SCAN = 320 << 20
"""Beyond this size, scanning the files for each chunk is slower than an index."""
_LEAST_COLUMNAR_BYTES = 256 << 10


def read_other_sides(
    plan: Plan, pool: Pool, prepare: Callable[[Plan, Pool], Plan], run: Callable[..., None]
) -> None:
    for op in plan.ops:
        if not isinstance(op, Join) or op.other.theirs:
            continue
        own = replace(prepare(op.other.plan, pool), columnar_bytes=_LEAST_COLUMNAR_BYTES)
        sink, source = _TheirSink(op, pool), _Finite(op.other.open_source(), op.matching)
        report = Report(pipeline=plan.name)
        run(own, source, [sink.open], _NoRejects(op.matching), pool, report, Control())
        op.other.theirs = sink.theirs


class _Finite(TappedSource):
    def __init__(self, source: Source, matching: Matching) -> None:
        super().__init__(source, iter, acknowledges=False)
        self._matching = matching

    def probe(self, wanted: Wanted) -> Sample:
        # A header's cell takes the spelling by which the join names it.
        names = (*wanted.names, *(it.name for it in self._matching.their_fields))
        sample = super().probe(replace(wanted, names=names))
        if sample.endless:
            cause = f"a join reads all of its other input first, and {sample.source} never ends"
            raise self._matching.error(cause, "join with a file or a table")
        if sample.blank:
            fix = "check the delivery; if it is right, write with: {path: ..., allow_empty: true}"
            raise self._matching.error("its other input is empty", fix, Place(sample.source))
        return sample


class _NoRejects(RejectSink):
    """A record that is left out would make ours miss their match, so one reject ends the run."""

    def __init__(self, matching: Matching) -> None:
        self._matching = matching

    def write(self, packed: Any, source: str, first_line: int, run: str = "") -> None:
        reject = json.loads(packed.placed(source, first_line).partition(b"\n")[0])
        problem, place = reject["errors"][0], Place(reject["source"], reject["line"])
        # The message may quote a value that a step would have concealed.
        why = problem["message"] if reject["step"] == "input" else problem["code"]
        where = ", ".join(filter(None, (reject["step"], problem["field"])))
        cause = f"a record of its other input is rejected ({where}: {why})"
        raise self._matching.error(cause, "correct the record, or filter it out under with", place)


class _TheirSink(Sink):
    def __init__(self, op: Join, pool: Pool) -> None:
        self._op, self._matching, self._pool = op, op.matching, pool
        self.encoder, self.theirs = TheirEncoder(op.matching), Theirs()
        self._parent = pool.scratch or tempfile.gettempdir()
        self._parts: list[bytes] = []
        self._files: list[str] = []
        self._found: set[str] = set()
        self._paths: tuple[str, ...] = ()
        self._kinds = [frozenset[str | None]()] * len(op.matching.on)
        self._count = self._bytes = 0
        self._path: str | None = None

    def open(self, shape: Shape) -> _TheirSink:
        self._shape, take = shape, self._matching.take
        keys = [theirs.name for _, theirs in self._matching.on]
        self._sources = {it: it for it in shape.columns if it not in keys}
        if take is not None:
            self._sources = {name: field.name for name, field in take}
        return self

    def write(self, part: Part) -> None:
        if not part.count:
            return
        self._sources = self._sources | {it: self._sources.get(it, it) for it in part.columns}
        self._found |= part.data.found
        self._kinds = [a | b for a, b in zip(self._kinds, part.data.kinds, strict=True)]
        self._paths = self._paths or part.data.paths
        self._count, self._bytes = self._count + part.count, self._bytes + len(part.data.pickled)
        self._parts.append(part.data.pickled)
        if self._bytes > MOST_BYTES_TO_SCAN:
            self._path = self._path or self._open_table()
            for batch in chain(map(parts_in, self._files), [self._parts]):
                for data in batch:
                    self._tasks.add(
                        self._pool, stored_entries, self._matching, data, (*self._sources,)
                    )
            self._files, self._parts = [], []
        elif sum(map(len, self._parts)) > MOST_BYTES_FOR_WORKERS:
            self._write_file()

    def _write_file(self) -> None:
        with (
            self._failures(),
            open(os.path.join(self._folder, str(len(self._files))), "wb") as file,
        ):
            pickle.dump(self._parts, file, 5)
        self._files.append(file.name)
        self._parts = []

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"cannot hold records in {self._parent}: {error.strerror}"
            raise self._matching.error(cause, "free some space, or set TMPDIR") from None

    @cached_property
    def _folder(self) -> str:
        stack = ExitStack()
        weakref.finalize(self._op.other, stack.close)
        with self._failures():
            return stack.enter_context(private_folder(self._parent))

    def _open_table(self) -> str:
        path = os.path.join(self._folder, "keys.db")
        self._table = KeyTable(f'step "{self._matching.name}"', path)
        self._tasks = OrderedTasks[Any](self._table.add_stored)
        return path

    def prepare(self) -> None:
        known = self._found if self._count else self._shape.columns
        for field in self._matching.their_fields if known or self._count else ():
            if field.name not in known:
                fix = name_fix(field.name, self._paths or self._shape.columns)
                cause = f'its other input has no field "{field.name}"'
                raise self._matching.error(cause, fix, field.place)
        if self._path:
            self._tasks.finish()
            self._table.finish()
        elif self._files and self._parts:
            self._write_file()
        given = self._shape.types
        types = {name: type_of_field(given, source) for name, source in self._sources.items()}
        self.theirs = Theirs(
            tuple(self._sources),
            {name: kind for name, kind in types.items() if kind},
            tuple(is_typed_text(given, theirs.name) for _, theirs in self._matching.on),
            tuple(self._parts),
            self._path,
            tuple(self._kinds),
            tuple(self._files),
            self._count,
        )
