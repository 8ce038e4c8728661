"""A Delta or Iceberg table as a destination.

- A run, or an epoch, is one commit of the table, which also stores the epoch's id.
- A column that the table has keeps its type, and a record that it cannot hold exactly is refused.
  A column of text holds any value, spelled as in CSV.
- A column that the table lacks is added, in the type that Parquet would give it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from rowlift.io.files.spool import Spool
from rowlift.io.formats.arrow.from_python import InexactValue, array_of
from rowlift.io.formats.arrow.layout import NOTHING
from rowlift.io.formats.arrow.types import (
    Array,
    DataType,
    Field,
    carried_type,
    declared_types,
    types_within,
)
from rowlift.io.formats.arrow.unify import ColumnPiece, OpenedPart, Unifier
from rowlift.io.tables.fitting import column_type, from_values, in_type, misfits
from rowlift.io.tables.table import Config, LakeTable, failures
from rowlift.io.tables.upserts import UpsertOrder
from rowlift.model.delivery import Refusal
from rowlift.model.errors import PipelineError, Place, Problem, RunError, nearest
from rowlift.model.flow import Commit, EpochSink, Part, Replaced, Shape
from rowlift.model.specs import MIB

_COMMIT_BYTES = 256 * MIB
_NO_VALUES = pa.null()


class TableSink(EpochSink):
    refuses = True

    def __init__(self, table: LakeTable, config: Config, shape: Shape) -> None:
        self._table, self._config, self._place = table, config, Place(table.name)
        self._lasting = shape.epochs or shape.endless
        if self._lasting and config["mode"] == "replace":
            cause = "an incremental or endless run adds to a table, so it cannot replace its rows"
            raise PipelineError(cause, "set another mode", self._place)
        self.epoch_seconds = config["commit_seconds"]
        self._key: tuple[str, ...] = config.get("key", ()) if config["mode"] == "upsert" else ()
        self._newer_by: str | None = config.get("newer_by")
        self._required = (*self._key, *filter(None, [self._newer_by]))
        self._named = (*self._required, *config.get("partition_by", ()))
        self._order: UpsertOrder | None = None
        if shape.fixed:
            self._require(shape.columns)
        self._look()
        known = declared_types(pa.schema(self._fields.values()))
        self._shape = replace(shape, types=shape.types | known)
        self._commit: Commit | None = None
        self._spool: Spool[tuple[Part, list[int]]] | None = None
        self._widened: dict[str, None] = {}
        self._start()
        self.encoder = self._unifier.encoder

    def _look(self) -> None:
        with failures("open", self._table):
            schema = self._table.schema()
        self._exists = schema is not None
        self._fields: dict[str, Field] = {it.name: it for it in schema or ()}

    def _start(self) -> None:
        self.abort()
        self._unifier = Unifier(self._shape, parquet=True)
        """It sees only the columns that the table lacks."""
        self._given: dict[str, None] = {}
        self._spellings = {name.lower(): name for name in self._fields}
        """Most engines ignore the case of a column's name, so each has only one spelling."""
        self._rows = self._bytes = 0

    def _require(self, columns: Sequence[str]) -> None:
        for name in (it for it in self._named if it not in columns):
            close = nearest(name, columns)
            fix = f'use "{close}"' if close else "name a top-level field, which a step can add"
            raise PipelineError(f'the records have no field "{name}"', fix, self._place)

    def write(self, part: Part) -> Sequence[Refusal]:
        if not part.count:
            return ()
        block = self._unifier.open(part)
        refused: dict[int, Problem] = {}
        for name in dict.fromkeys([*self._fields, *self._required]):
            for position, problem in self._problems(name, _piece(block, name)):
                refused.setdefault(position, problem)
        for name in part.columns:
            twin = self._spellings.setdefault(name.lower(), name)
            if twin != name and name not in self._fields:
                cause = f'the table has the column "{twin}", from which {name} differs only in case'
                present = pc.indices_nonzero(block.pieces[name].array.is_valid()).to_pylist()
                refused |= dict.fromkeys(present, Problem(name, "lossy", f"{cause}; rename it"))
        refusals = {at: Refusal(at, problem) for at, problem in refused.items()}
        replayed = part.replayed if part.replay_of is None else range(part.count)
        # Under the server, a replayed message may follow a newer one into the same commit.
        if self._key and (self._newer_by or replayed or self._shape.endless):
            kept = [at for at in range(part.count) if at not in refused]
            refusals |= {it.position: it for it in self._out_of_order(block, kept, replayed)}
        if len(refusals) < part.count:
            self._unifier.add(self._new_columns(block))
            self._given.update(dict.fromkeys(part.columns))
            self._spool = self._spool or Spool()
            self._spool.add((part, sorted(refusals)))
            self._rows += part.count - len(refusals)
            self._bytes += len(memoryview(block.body))
        return [refusals[at] for at in sorted(refusals)]

    def _out_of_order(
        self, block: OpenedPart, kept: list[int], replayed: Collection[int]
    ) -> list[Refusal]:
        if not kept:
            return []
        fields = self._fields
        self._order = self._order or UpsertOrder(self._table, fields, self._key, self._newer_by)
        keys = [
            self._array(it, block, kept).cast(it.type)
            for it in (fields.get(name) or pa.field(name, pa.string()) for name in self._key)
        ]
        values = _piece(block, self._newer_by or "").values()
        with failures("read", self._table):
            return list(self._order.refusals(kept, keys, [values[at] for at in kept], replayed))

    def _new_columns(self, block: OpenedPart) -> OpenedPart:
        own = (it for it in block.pieces if self._spellings[it.lower()] == it)
        pieces = {name: block.pieces[name] for name in own if name not in self._fields}
        return replace(block, pieces=pieces)

    def _problems(self, name: str, piece: ColumnPiece) -> Iterator[tuple[int, Problem]]:
        field = self._fields.get(name)
        if piece.array.null_count and (name in self._required or (field and not field.nullable)):
            problem = Problem(name, "not_null", f"{name} is null, and the table needs a value")
            nulls = pc.indices_nonzero(piece.array.is_null()).to_pylist()
            yield from ((position, problem) for position in nulls)
        if field is None:
            return
        try:
            in_type(kind := carried_type(field.type), piece, self.encoder.hints.get(name))
        except InexactValue:
            cause = f"{name} has a value that the table's column of {field.type} cannot hold"
            problem = Problem(name, "lossy", f"{cause}; give the field that type in a schema")
            yield from ((position, problem) for position in misfits(kind, piece.values()))

    def due(self) -> bool:
        return self._bytes >= _COMMIT_BYTES

    def _blocks(self) -> Iterator[tuple[OpenedPart, list[int]]]:
        return ((self._unifier.open(part), refused) for part, refused in self._spool or ())

    def prepare(self) -> None:
        unifier = self._unifier
        unifier.settle(lambda: (self._new_columns(block) for block, _ in self._blocks()))
        names = [it for it in unifier.columns if it not in self._fields]
        if self._shape.endless:
            names = list(
                dict.fromkeys([*names, *(it for it in self._named if it not in self._fields)])
            )
        unifier.arrange(names)
        if self._rows:
            self._require([*self._fields, *names])
        self._widened.update(dict.fromkeys(unifier.widened))
        # An upsert leaves alone the columns that no record has.
        kept = (it for it in self._fields.values() if it.name in self._given or not self._key)
        added = (
            pa.field(name, self._type_of(name))
            for name in names
            # A later commit will show the type of a column that has had no value yet.
            if not (self._lasting and unifier.columns[name].field.type == _NO_VALUES)
            or name in self._named
        )
        self._schema = pa.schema([*kept, *added])
        if self._rows and not self._schema:
            cause = "the records have no fields, and a table needs at least one column"
            raise RunError(cause, "keep a field", self._place)

    def _type_of(self, name: str) -> DataType:
        """The type of a new column. Moments are text if some have nanoseconds."""
        own, stored = self._unifier.columns[name].field.type, self._table.stored
        kind = column_type(own, stored)
        inner = list(types_within(carried_type(own)))
        try:
            for block, _ in self._blocks() if any(map(_counts_nanoseconds, inner)) else ():
                in_type(kind, _piece(block, name), self.encoder.hints.get(name))
        except InexactValue:
            self._widened[name] = None
            return column_type(own, lambda it: None if _counts_nanoseconds(it) else stored(it))
        if not all(pa.types.is_nested(it) or stored(it) for it in inner):
            self._widened[name] = None
        return kind

    def _array(self, field: Field, block: OpenedPart, kept: list[int] | None) -> Array:
        piece, kind = _piece(block, field.name), carried_type(field.type)
        try:
            array = in_type(kind, piece, self.encoder.hints.get(field.name))
        except InexactValue:
            values = piece.values()
            return from_values(kind, [values[at] for at in kept or range(block.count)])
        return array.take(array_of(pa.int64(), kept)) if kept else array

    def _batches(self, fields: Sequence[Field]) -> Iterator[pa.RecordBatch]:
        for block, refused in self._blocks():
            kept = sorted(set(range(block.count)).difference(refused)) if refused else None
            arrays = [self._array(it, block, kept).cast(it.type) for it in fields]
            yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))

    def _last_of_each_key(self) -> Iterator[pa.RecordBatch]:
        """The records that no later one replaces, since a merge takes each key once."""
        fields = [self._schema.field(name) for name in self._key]
        names = list(map(str, range(len(fields))))
        keys: Any = pa.Table.from_batches(self._batches(fields)).rename_columns(names)
        numbers = pa.arange(0, len(keys))  # type: ignore[attr-defined]
        last = keys.append_column("row", numbers).group_by(names).aggregate([("row", "max")])
        is_last, start = pc.is_in(numbers, value_set=last["row_max"]), 0
        for batch in self._batches(list(self._schema)):
            yield batch.filter(is_last[start : start + len(batch)])
            start += len(batch)

    def replaces(self) -> Replaced | None:
        replacing = self._exists and self._config["mode"] == "replace"
        return Replaced("table", self._table.name) if replacing else None

    def widened(self) -> list[str]:
        return list(self._widened)

    def last_commit(self) -> Commit | None:
        with failures("open", self._table):
            return self._table.last_commit(self._shape.writer)

    def begin(self, commit: Commit) -> None:
        self._commit = commit

    def commit(self) -> None:
        creates = not (self._exists or self._lasting) and set(self._named) <= set(
            self._schema.names
        )
        if self._rows or self.replaces() or (creates and self._schema):
            batches = partial(self._batches, list(self._schema))
            with failures("write to", self._table):
                self._table.write(
                    self._schema,
                    self._last_of_each_key if self._key and self._rows else batches,
                    self._config,
                    self._shape.writer,
                    self._commit,
                )
            if self._commit:
                self._look()
        self._start()

    def abort(self) -> None:
        if self._spool:
            self._spool.close()
        if self._order:
            self._order.close()
        self._spool = self._order = None


def _counts_nanoseconds(kind: DataType) -> bool:
    return getattr(kind, "unit", None) == "ns"


def _piece(block: OpenedPart, name: str) -> ColumnPiece:
    return block.pieces.get(name) or ColumnPiece(pa.nulls(block.count), NOTHING)
