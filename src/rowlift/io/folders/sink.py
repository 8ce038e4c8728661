"""A folder of parts.

1. A worker encodes a chunk, sorts it by partition and leaves it on disk as a spill (`spills.py`).
2. The sink counts each partition's records (`shares.py`) and finds one schema (`schema.py`).
3. In `prepare`, workers gather the records of each part and write it (`writing.py`).
4. In `commit`, the parts are published (`commits.py`).
"""

from __future__ import annotations

import logging
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress

from msgspec.structs import replace

from rowlift.io.files.cleanup import private_folder
from rowlift.io.files.compression import COMPRESSIONS
from rowlift.io.files.publishing import failures
from rowlift.io.files.tasks import OrderedTasks
from rowlift.io.folders.commits import Publisher, Written
from rowlift.io.folders.layout import Layout
from rowlift.io.folders.names import keys_at
from rowlift.io.folders.partitions import Partitioner
from rowlift.io.folders.schema import Header, Typed, sample_of
from rowlift.io.folders.shares import Ledger
from rowlift.io.folders.spills import SortingEncoder, Spill, append_to, narrowed
from rowlift.io.folders.writing import Recipe, Share, open_part, write_parts
from rowlift.io.formats.arrow.encoder import ArrowEncoder
from rowlift.io.formats.registry import FORMATS, format_of
from rowlift.model.delivery import Refusal
from rowlift.model.errors import PipelineError, Place, Problem, RunError, nearest
from rowlift.model.flow import Commit, Encoder, EpochSink, Part, Replaced, Sample, Shape, Workers
from rowlift.model.specs import Limits, WriteOptions
from rowlift.model.types import Row

_ANOTHER_SCHEMA = (
    "give the records the folder's schema, or write to a Delta table, whose schema may change"
)


class FolderSink(EpochSink):
    keeps_prepared = True

    def __init__(
        self,
        path: str,
        layout: Layout,
        options: WriteOptions,
        shape: Shape,
        limits: Limits,
        wrapped: Callable[[Encoder], Encoder] = lambda encoder: encoder,
    ) -> None:
        """`wrapped` may put an encoder in front of the format's own."""
        self._name, self._layout, self._options, self._limits = path, layout, options, limits
        self._whole_shape, self._shape = shape, narrowed(shape, layout.partition_by)
        self._format, self._suffix = FORMATS[options.format or ""], _suffix(layout, options)
        self.epoch_seconds, self.refuses = layout.file_seconds, shape.endless
        self.epoch_bytes = min(layout.file_bytes, self.epoch_bytes)
        self._stack, self._scratch_folder = ExitStack(), ""
        self._ledger, self._present = Ledger(), set[str]()
        self._commit: Commit | None = None
        self._written: Written = []
        self._samples: dict[str | None, Sample | None] = {None: None}

        with self._failures():
            self._publisher = Publisher(path, layout, self._suffix, shape)
        if "_delta_log/" in self._publisher.files and not layout.generated:
            cause = "this is a Delta table, which would not show parts that its log lacks"
            raise PipelineError(cause, "write to it with type: delta", Place(path))
        # This sink is never written. It only supplies the format's encoder.
        (model := open_part(os.devnull, options, limits, self._shape)).abort()
        self._earlier, self._schema = self._publisher.earlier_part(), Header(self._shape)
        if isinstance(model.encoder, ArrowEncoder):
            self._schema = Typed(
                self._shape,
                self._sample_of(self._earlier),
                parquet=self._format.key == "parquet",
                keeps_nulls=bool(layout.generated),
            )
        if layout.mode != "replace_partitions":
            self._fit_to(self._earlier)
        self.encoder = SortingEncoder(
            wrapped(self._schema.unifier.encoder if self._schema.unifier else model.encoder),
            Partitioner(layout.partition_by, as_spark=bool(layout.generated)),
            lines=self._format.text and bool(self._format.suffixes),
            name=path,
            with_records=shape.endless,
        )

    def _failures(self) -> AbstractContextManager[None]:
        return failures("write the folder", self._name)

    def _sample_of(self, part: str | None) -> Sample | None:
        if part and part not in self._samples and format_of(part) == self._format.key:
            path = self._publisher.folder.address(part)
            self._samples[part] = sample_of(path, self._options, self._limits)
        return self._samples.get(part)

    def _fit_to(self, earlier: str | None) -> None:
        """Take the columns of an earlier part. Raises if new parts cannot stand beside it."""
        if earlier is None:
            return
        fix, place = "write to another folder, or empty this one", Place(self._name)
        if (format := format_of(earlier)) != self._format.key:
            cause = f"the folder has parts in the format {format}, and would keep them"
            raise RunError(cause, f"set format to {format}, or {fix}", place)
        if (keys := keys_at(earlier)) != self._layout.partition_by:
            cause = f"the folder has parts by {', '.join(keys) or 'no field'}, and would keep them"
            raise RunError(cause, f"give partition_by the same fields, or {fix}", place)
        if sample := self._sample_of(earlier):
            self._schema.fixed = self._schema.columns_in(sample)

    def _scratch(self) -> str:
        if not self._scratch_folder:
            folder, workers = self._publisher.folder, self._publisher.workers
            home = (folder.remote and workers and workers.scratch) or folder.home
            with self._failures():
                private = self._stack.enter_context(private_folder(home))
                os.mkdir(scratch := os.path.join(private, "open"))
            # A worker that is still writing must not add files while the folder is being deleted.
            self._stack.callback(_rename_if_there, scratch, os.path.join(private, "closed"))
            self._scratch_folder = scratch
        return self._scratch_folder

    def use_workers(self, workers: Workers) -> bool:
        self._publisher.workers = workers
        self.encoder = replace(self.encoder, scratch=self._scratch())
        return False

    def write(self, part: Part) -> Sequence[Refusal]:
        if not part.count:
            return ()
        data, schema = part.data, self._schema
        with self._failures():
            if not isinstance(spill := data.spill, Spill):
                spill = append_to(os.path.join(self._scratch(), "small"), *spill)
            self._ledger.files.add(spill.path)
            if data.records and schema.fixed is not None and schema.misfit(spill.part()):
                return self._write_those_that_fit(pickle.loads(data.records))
            for name in () if schema.fixed is None else part.columns:
                if name not in (schema.fixed or ()):
                    # With no place of its own, the error gets that of the input.
                    cause = f'the parts in {self._name} have no column "{name}"'
                    raise RunError(cause, _ANOTHER_SCHEMA)
            schema.add(part, spill)
        self._ledger.add(spill, data)
        self._present |= data.present
        return ()

    def _write_those_that_fit(self, rows: list[Row]) -> list[Refusal]:
        """Refuse the rest, since one stray message must not stop an endless run for good."""
        refused = dict(self._misfits(rows, 0))
        kept = [row for at, row in enumerate(rows) if at not in refused]
        self.write(replace(self.encoder, with_records=False).encode(kept, self._whole_shape))
        return [Refusal(*it) for it in refused.items()]

    def _misfits(self, rows: list[Row], start: int) -> Iterator[tuple[int, Problem]]:
        """The records that the folder's schema cannot hold, found by halving."""
        narrow = self.encoder.partitioner.without_fields(rows)
        if not (misfit := self._schema.misfit(self.encoder.inner.encode(narrow, self._shape))):
            return
        if half := len(rows) // 2:
            yield from self._misfits(rows[:half], start)
            yield from self._misfits(rows[half:], start + half)
        else:
            name, cause = misfit
            yield start, Problem(name, "lossy", f"{cause}; {_ANOTHER_SCHEMA}")

    def due(self) -> bool:
        return self._ledger.fills_a_part(self._layout.file_bytes)

    def prepare(self) -> None:
        with self._failures():
            if self._ledger.rows:
                self._require_partition_fields()
                self._write_parts(self._recipe())
            elif self._needs_an_empty_part():
                self._written = write_parts(self._recipe(), {}, [Share("", 0, 0, 0)])
            for path in self._ledger.files:
                os.unlink(path)
            self._ledger = Ledger()
            if self._commit and self._written:
                self._publisher.keep(self._commit, self._written)
                self._written = []

    def _require_partition_fields(self) -> None:
        known = self._present.union(self._whole_shape.columns)
        is_proven = self._whole_shape.endless or self._earlier
        for name in () if is_proven else self._layout.partition_by:
            if name not in known:
                raise no_such_field(name, list(self._schema.names), self._name)

    def _needs_an_empty_part(self) -> bool:
        """Whether the folder would have no part that tells a reader its columns."""
        if self._layout.partition_by or self._earlier:
            return False
        has_form = self._shape.columns or not self._schema.unifier
        return bool(self._layout.generated or (has_form and self._layout.mode == "replace"))

    def _recipe(self) -> Recipe:
        layout, schema = self._layout, self._schema
        if layout.mode == "replace_partitions":
            self._fit_to(self._publisher.earlier_part(self._ledger.partitions))
        lasting = layout.mode != "replace" and not layout.generated
        columns = schema.settle(self._ledger.spills, lasting=lasting)
        if difference := schema.difference(columns):
            raise RunError(difference[1], _ANOTHER_SCHEMA, Place(self._name))
        tabular = schema.unifier or self._format.has_header
        if tabular and self._ledger.rows and not (columns or self._options.widths):
            cause = "no field is left for the parts, and this format needs at least one column"
            raise RunError(cause, "partition by fewer fields, or write JSON", Place(self._name))
        if tabular and self._commit:
            schema.fixed = columns
        return Recipe(
            self._name,
            self._scratch(),
            self._suffix,
            self._options,
            self._limits,
            replace(self._shape, columns=tuple(columns), fixed=True, endless=False),
            self.encoder.inner,
            schema.unifier,
            schema.plain_parquet(),
            sys.maxsize if layout.generated else layout.file_bytes,
            durable=bool(self._commit) or not self._publisher.folder.remote,
        )

    def _write_parts(self, recipe: Recipe) -> None:
        tasks, workers = OrderedTasks[Written](self._written.extend), self._publisher.workers
        size = workers.size if workers else 1
        try:
            for task in self._ledger.tasks(recipe.file_bytes, self._layout.generated, size):
                tasks.add(workers, write_parts, recipe, *task)
            tasks.finish()
        finally:
            tasks.cancel()

    def widened(self) -> list[str]:
        return self._schema.unifier.widened if self._schema.unifier else []

    def replaces(self) -> Replaced | None:
        stale = self._publisher.stale({partition for partition, _ in self._written})
        return Replaced("folder", self._name) if stale and self._layout.mode != "append" else None

    def commit(self) -> None:
        if self._commit:
            self.finish(self._commit)
            return
        stage = os.path.join(self._scratch(), "folder")
        with self._stack, self._failures():
            self._publisher.publish(self._written, stage)
        if self._earlier and self._layout.mode == "replace":
            logging.getLogger("rowlift").warning(
                f"{self._name} still has parts that a pipeline of this name did not write,"
                f" such as {self._earlier}"
            )

    def last_commit(self) -> Commit | None:
        with self._failures():
            return self._publisher.last_commit()

    def begin(self, commit: Commit) -> None:
        if self._commit is None:
            with self._failures():
                self._publisher.discard_leftovers()
        self._commit = commit

    def finish(self, commit: Commit) -> None:
        with self._failures():
            self._publisher.finish(commit)

    def abort(self) -> None:
        self._stack.close()


def no_such_field(name: str, known: Sequence[str], folder: str) -> PipelineError:
    close = nearest(name, known)
    fix = f'use "{close}"' if close else "name a top-level field, which a step can add"
    return PipelineError(f'the records have no field "{name}" to partition by', fix, Place(folder))


def _suffix(layout: Layout, options: WriteOptions) -> str:
    suffix = layout.suffix or (*FORMATS[options.format or ""].suffixes, ".txt")[0]
    codec = None if options.format == "parquet" else options.compression
    return suffix + next((end for end, it in COMPRESSIONS.items() if it == codec), "")


def _rename_if_there(old: str, new: str) -> None:
    with suppress(OSError):
        os.rename(old, new)
