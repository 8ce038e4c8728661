"""A folder of parts.

1. A worker encodes a chunk, sorts it by partition and leaves it on disk as a spill (`spills.py`).
2. The sink counts each partition's records (`shares.py`) and finds one schema (`schema.py`).
3. In `prepare`, workers gather the records of each part and write it (`writing.py`).
4. In `commit`, the parts get their names (`names.py`) and are published (`local.py`, `remote.py`).

- Nothing but finished parts is put in the folder, and only the writer's own are ever deleted.
- Earlier parts are deleted with or after the arrival of all that replace them.
- An epoch's parts wait under its commit's id from `prepare` on, so that `finish` can publish them.
"""

from __future__ import annotations

import os
import pickle
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from hashlib import blake2b
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.files.cleanup import private_folder
from rowlift.io.files.compression import COMPRESSIONS
from rowlift.io.files.publishing import failures
from rowlift.io.files.syncing import sync
from rowlift.io.files.tasks import OrderedTasks
from rowlift.io.folders import names
from rowlift.io.folders.local import LocalFolder, files_under, move_into
from rowlift.io.folders.partitions import Partitioner
from rowlift.io.folders.schema import Header, Typed, sample_of
from rowlift.io.folders.shares import Ledger
from rowlift.io.folders.spills import Sorted, SortingEncoder, Spill, append_to, narrowed
from rowlift.io.folders.writing import Recipe, Share, open_part, remove, write_parts
from rowlift.io.formats.arrow.encoder import ArrowEncoder
from rowlift.io.formats.registry import FORMATS, format_of
from rowlift.model.delivery import Refusal
from rowlift.model.errors import PipelineError, Place, Problem, RowliftError, RunError, nearest
from rowlift.model.flow import Commit, Encoder, EpochSink, Part, Replaced, Shape, Workers
from rowlift.model.specs import MIB, Limits, WriteOptions, is_address
from rowlift.model.types import Row

_ANOTHER_SCHEMA = (
    "give the records the folder's schema, or write to a Delta table, whose schema may change"
)


class Layout(Struct, frozen=True, kw_only=True):
    partition_by: tuple[str, ...] = ()
    mode: str = "replace"
    file_bytes: int = 128 * MIB
    file_seconds: float = 60
    suffix: str = ""
    """By default, the format's own."""
    generated: int = 0
    """For generation, the number of parts in each partition.

    As in Spark, the parts are then simply numbered, and the folder may hold any schemas.
    """


class FolderSink(EpochSink):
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
        self._layout, self._options, self._limits = layout, options, limits
        self._name, self._writer = path, shape.writer or "0" * 16
        self._whole_shape, self._shape = shape, narrowed(shape, layout.partition_by)
        self._format = format = FORMATS[options.format or ""]
        self._suffix = _suffix(layout, options)
        self._folder: Any = _folder_at(path)
        self.keeps_prepared, self.epoch_seconds = True, layout.file_seconds
        self.epoch_bytes, self.refuses = min(layout.file_bytes, self.epoch_bytes), shape.endless
        self._stack, self._scratch_folder = ExitStack(), ""
        self._workers: Workers | None = None
        self._ledger, self._present = Ledger(), set[str]()
        self._commit: Commit | None = None
        self._written: list[tuple[str, str]] = []
        """The finished parts in order, each with its partition."""

        with self._failures():
            self._listed: list[str] = self._folder.files()
        model = open_part(os.devnull, options, limits, self._shape)
        model.abort()
        self._earlier = self._earlier_part(self._stale(self._listed, ()))
        self._sample = self._earlier and self._sample_of(self._earlier)
        self._schema = Header(self._shape)
        if isinstance(model.encoder, ArrowEncoder):
            parquet = format.key == "parquet"
            self._schema = Typed(
                self._shape,
                self._sample or None,
                parquet=parquet,
                keeps_nulls=bool(layout.generated),
            )
        if layout.mode != "replace_partitions":
            self._fit_to(self._earlier)
        self.encoder = SortingEncoder(
            wrapped(self._schema.unifier.encoder if self._schema.unifier else model.encoder),
            Partitioner(layout.partition_by, as_spark=bool(layout.generated)),
            lines=format.text and bool(format.suffixes),
            name=path,
            with_records=self.refuses,
        )

    def _failures(self) -> AbstractContextManager[None]:
        return failures("write the folder", self._name)

    def _stale(self, files: list[str], partitions: Any) -> set[str]:
        """The earlier parts that go when these partitions are written."""
        mode = self._layout.mode
        if self._layout.generated:
            return set(names.generated_parts(files)) if mode == "replace" else set()
        own = names.parts_of(self._writer, files)
        if mode == "replace":
            return set(own)
        replaced = partitions if mode == "replace_partitions" else ()
        return names.superseded(own) | {it for it in own if names.partition_at(it) in replaced}

    def _earlier_part(self, stale: set[str]) -> str | None:
        """A part that will stand beside the new ones."""
        if self._layout.generated:
            return None
        if "_delta_log/" in self._listed:
            cause = "this is a Delta table, which would not show parts that its log lacks"
            raise PipelineError(cause, "write to it with type: delta", Place(self._name))
        kept = (it for it in self._listed if it not in stale and not it.endswith("/"))
        return next((it for it in kept if names.is_part(it) and format_of(it)), None)

    def _sample_of(self, part: str) -> Any:
        same = format_of(part) == self._format.key
        return same and sample_of(self._folder.address(part), self._options, self._limits)

    def _fit_to(self, earlier: str | None) -> None:
        """Take the columns of an earlier part. Raises if new parts cannot stand beside it."""
        if earlier is None:
            return
        fix, place = "write to another folder, or empty this one", Place(self._name)
        if (format := format_of(earlier)) != self._format.key:
            cause = f"the folder has parts in the format {format}, and would keep them"
            raise RunError(cause, f"set format to {format}, or {fix}", place)
        if (keys := names.keys_at(earlier)) != self._layout.partition_by:
            cause = f"the folder has parts by {', '.join(keys) or 'no field'}, and would keep them"
            raise RunError(cause, f"give partition_by the same fields, or {fix}", place)
        if sample := self._sample if earlier == self._earlier else self._sample_of(earlier):
            self._schema.fixed = self._schema.columns_in(sample)

    def _scratch(self) -> str:
        if not self._scratch_folder:
            shared = self._folder.remote and self._workers and self._workers.scratch
            with self._failures():
                private = self._stack.enter_context(private_folder(shared or self._folder.home))
                os.mkdir(scratch := os.path.join(private, "open"))
            # A worker that is still writing must not add files while the folder is being deleted.
            self._stack.callback(_rename_if_there, scratch, os.path.join(private, "closed"))
            self._scratch_folder = scratch
        return self._scratch_folder

    def use_workers(self, workers: Workers) -> bool:
        self._workers = workers
        self.encoder = replace(self.encoder, scratch=self._scratch())
        return False

    def write(self, part: Part) -> Sequence[Refusal]:
        if not part.count:
            return ()
        refusals: list[Refusal] = []
        with self._failures():
            spill = self._spill_of(part.data)
            if part.data.records and self._schema.difference(self._trial(spill), whole=False):
                remove([spill.path] if isinstance(part.data.spill, Spill) else [])
                rows = pickle.loads(part.data.records)
                refusals = list(self._misfits(rows, 0))
                refused = {it.position for it in refusals}
                rows = [row for at, row in enumerate(rows) if at not in refused]
                part = replace(self.encoder, with_records=False).encode(rows, self._whole_shape)
                self.write(part)
                return refusals
            self._schema.add(part, spill)
        self._ledger.add(spill, part.data)
        self._present |= part.data.present
        return refusals

    def _spill_of(self, data: Sorted) -> Spill:
        if isinstance(data.spill, Spill):
            return data.spill
        return append_to(os.path.join(self._scratch(), "small"), *data.spill)

    def _trial(self, spill: Spill) -> Any:
        return {} if self._schema.fixed is None else self._schema.would_give(spill.part())

    def _misfits(self, rows: list[Row], start: int) -> Iterator[Refusal]:
        """The records that the folder's schema cannot hold, found by halving."""
        narrow = self.encoder.partitioner.without_fields(rows)
        columns = self._schema.would_give(self.encoder.inner.encode(narrow, self._shape))
        if not (difference := self._schema.difference(columns, whole=False)):
            return
        if half := len(rows) // 2:
            yield from self._misfits(rows[:half], start)
            yield from self._misfits(rows[half:], start + half)
        else:
            name, cause = difference
            yield Refusal(start, Problem(name, "lossy", f"{cause}; {_ANOTHER_SCHEMA}"))

    def due(self) -> bool:
        return self._ledger.fills_a_part(self._layout.file_bytes)

    def prepare(self) -> None:
        with self._failures():
            self._require_partition_fields()
            if self._ledger.rows or self._needs_an_empty_part():
                self._write_parts(self._recipe())
            remove({it.path for it in self._ledger.spills})
            self._ledger = Ledger()
            if self._commit and self._written:
                self._keep(self._commit)

    def _require_partition_fields(self) -> None:
        known = self._whole_shape.columns
        if self._ledger.rows and not (self._commit or self._layout.generated):
            for name in (it for it in self._layout.partition_by if it not in self._present):
                if name not in known:
                    raise no_such_field(name, list(self._schema.names), self._name)

    def _needs_an_empty_part(self) -> bool:
        """Whether the folder would have no part that tells a reader its columns."""
        if self._layout.partition_by or self._commit:
            return False
        has_form = self._shape.columns or not self._schema.unifier
        return bool(
            self._layout.generated
            or (has_form and self._layout.mode == "replace" and not self._earlier)
        )

    def _recipe(self) -> Recipe:
        layout, schema = self._layout, self._schema
        if layout.mode == "replace_partitions":
            self._fit_to(self._earlier_part(self._stale(self._listed, self._ledger.partitions)))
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
            durable=bool(self._commit) or not self._folder.remote,
        )

    def _write_parts(self, recipe: Recipe) -> None:
        tasks = OrderedTasks[Any](self._written.extend)
        self._stack.callback(tasks.cancel)
        size = self._workers.size if self._workers else 1
        for task in self._ledger.tasks(recipe.file_bytes, self._layout.generated, size):
            tasks.add(self._workers, write_parts, recipe, *task)
        tasks.finish()
        if not self._ledger.rows:
            self._written = write_parts(recipe, {}, [Share("", 0, 0, 0)])

    def widened(self) -> list[str]:
        return self._schema.unifier.widened if self._schema.unifier else []

    def replaces(self) -> Replaced | None:
        stale = self._stale(self._listed, {partition for partition, _ in self._written})
        return Replaced("folder", self._name) if stale and self._layout.mode != "append" else None

    def _named(self, name: Callable[[int], str]) -> dict[str, str]:
        """The finished parts by their paths in the folder. Each partition's are numbered."""
        numbers, parts = Counter[str](), {}
        for partition, file in self._written:
            parts[os.path.join(partition, name(numbers[partition]))] = file
            numbers[partition] += 1
        self._written = []
        return parts

    def commit(self) -> None:
        if self._commit:
            self.finish(self._commit)
            return
        stage = os.path.join(self._scratch(), "folder")
        with self._stack, self._failures(), self._folder.locked():
            files = self._folder.files()
            stale = self._stale(files, {partition for partition, _ in self._written})
            parts = self._named(self._naming(files))
            if self._folder.swap(parts, stale, stage):
                return
            try:
                self._folder.add(parts, self._workers)
            except BaseException:
                with suppress(RowliftError, OSError):
                    self._folder.delete(parts.keys() - files)
                raise
            self._folder.delete(stale - parts.keys())

    def _naming(self, files: list[str]) -> Callable[[int], str]:
        """How a plain run names its parts, so that they sort after those that are there."""
        if self._layout.generated:
            earlier = names.generated_parts(files).values() if self._layout.mode == "append" else ()
            first = max(earlier, default=-1) + 1
            return lambda number: f"part-{first + number:05}-rowlift{self._suffix}"
        numbers = (it.commit.number for it in map(names.parsed, files) if it)
        # A store has no lock, so two runs there may choose the same number.
        token = os.urandom(4).hex() if self._folder.remote else "0" * 8
        commit, mode = Commit(max(numbers, default=0) + 1, token), self._layout.mode
        name = names.PartName(commit, self._writer, names.MODE_LETTERS[mode], len(self._written))
        return lambda number: name.numbered(number, self._suffix)

    @property
    def _kept(self) -> str:
        """The folder in which a prepared commit waits. It outlasts a kill."""
        if self._folder.remote:
            digest = blake2b(self._name.encode(), digest_size=8).hexdigest()
            return os.path.abspath(f"{self._whole_shape.state}/parts-{self._writer}-{digest}")
        name = os.path.basename(self._folder.path)[:64]
        return os.path.join(self._folder.home, f".rowlift-{name}-{self._writer}")

    def last_commit(self) -> Commit | None:
        with self._failures():
            own = names.parts_of(self._writer, self._folder.files()).values()
        return max((it.commit for it in own if not it.mode), default=None)

    def begin(self, commit: Commit) -> None:
        if self._commit is None:
            shutil.rmtree(self._kept, ignore_errors=True)
            self._folder.delete(self._stale(self._listed, ()))
        self._commit = commit

    def _keep(self, commit: Commit) -> None:
        name = names.PartName(commit, self._writer)
        os.makedirs(self._kept, 0o700, exist_ok=True)
        os.mkdir(root := os.path.join(self._kept, str(commit)))
        move_into(root, self._named(lambda number: name.numbered(number, self._suffix)))
        sync(self._kept)
        sync(os.path.dirname(self._kept))

    def finish(self, commit: Commit) -> None:
        with self._failures():
            if parts := files_under(os.path.join(self._kept, str(commit))):
                with self._folder.locked():
                    self._folder.add(parts, self._workers)
            shutil.rmtree(os.path.join(self._kept, str(commit)), ignore_errors=True)
            with suppress(OSError):
                os.rmdir(self._kept)

    def abort(self) -> None:
        self._stack.close()


def no_such_field(name: str, known: Sequence[str], folder: str) -> PipelineError:
    close = nearest(name, known)
    fix = f'use "{close}"' if close else "name a top-level field, which a step can add"
    return PipelineError(f'the records have no field "{name}" to partition by', fix, Place(folder))


def _folder_at(path: str) -> Any:
    if is_address(path):
        from rowlift.io.folders.remote import RemoteFolder

        return RemoteFolder(path)
    return LocalFolder(path)


def _suffix(layout: Layout, options: WriteOptions) -> str:
    suffix = layout.suffix or (*FORMATS[options.format or ""].suffixes, ".txt")[0]
    codec = None if options.format == "parquet" else options.compression
    return suffix + next((end for end, it in COMPRESSIONS.items() if it == codec), "")


def _rename_if_there(old: str, new: str) -> None:
    with suppress(OSError):
        os.rename(old, new)
