"""One schema for all the parts of an output, and each part converted to it."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace
from pyarrow import types

from rowlift.io.formats.arrow.batches import array_in_stream, in_field_type, retyped
from rowlift.io.formats.arrow.encoder import ArrowEncoder, PackedColumns
from rowlift.io.formats.arrow.from_python import InexactValue, array_in, array_of
from rowlift.io.formats.arrow.layout import (
    NOTHING,
    Seen,
    found_fields,
    is_exact,
    join,
    observe,
    settle,
    text_paths,
)
from rowlift.io.formats.arrow.stored_types import PARQUET_TYPE, STORED, coding_in
from rowlift.io.formats.arrow.to_python import values_of
from rowlift.io.formats.arrow.types import (
    CATEGORIES,
    TEXTS,
    Array,
    DataType,
    Field,
    arrow_type,
    carried_type,
    is_list_view,
    native_field,
    rewritten,
    types_within,
    without_views,
)
from rowlift.io.formats.column_limit import limit_columns
from rowlift.model.flow import Part, Shape
from rowlift.model.types import Type

MAX_CATEGORIES = 1 << 17
"""A dictionary column with more distinct values is written plain, to keep memory flat."""


class ColumnPiece(Struct, frozen=True):
    """One encoded column of a part, opened as an array."""

    array: Array
    seen: Seen | None
    copy: Any = None
    distinct: Array = None
    place: slice | None = None
    """Where its stream is in the body of its block."""

    def values(self) -> list[Any]:
        if self.copy is None:
            return values_of(self.array)
        copy = pickle.loads(self.copy)
        values: list[Any] = copy if isinstance(copy, list) else copy.values()
        return values


class OpenedPart(Struct, frozen=True):
    pieces: dict[str, ColumnPiece]
    count: int
    body: Any = b""


class _Column:
    """What the parts so far have held under one name."""

    def __init__(self, name: str, hint: Type | None, special: bool, parquet: bool) -> None:
        self.name, self.hint, self._special = name, hint, special
        self.native = native_field(hint.native).with_name(name) if hint and hint.native else None
        note = (self.native.metadata or {}).get(STORED) if self.native else None
        self.coding = coding_in(note) if note else None
        """How the input stored the values, until one turns up that cannot be stored that way."""
        if self.coding and PARQUET_TYPE in (self.coding.stored.metadata or {}) and not parquet:
            self.coding = None
        self.seen, self.nulls, self.unobserved = NOTHING, False, False
        self.layout = settle(NOTHING, hint)
        self.categories: Array = None
        """The distinct values of a dictionary column, or None."""
        self.preset = 0
        """How many categories the input declared."""
        if self.native and types.is_dictionary(self.native.type):
            order = json.loads((self.native.metadata or {}).get(CATEGORIES, "[]"))
            self.categories = array_of(carried_type(self.native.type), order)
            self.preset = len(order)

    def add(self, piece: ColumnPiece) -> None:
        self.nulls |= bool(piece.array.null_count)
        if piece.seen is None:
            self.unobserved = True
        else:
            self.note(piece.seen)
        if self.categories is not None and self.stays_native:
            self._add_categories(
                self.converted(piece) if piece.distinct is None else piece.distinct
            )
        if self.coding:
            try:
                self.coding.restored(piece.values())
            except InexactValue:
                self.coding = None

    def note(self, seen: Seen) -> None:
        self.seen = join(self.seen, seen)
        self.layout = settle(self.seen, self.hint)

    def _add_categories(self, array: Array) -> None:
        import pyarrow.compute as pc

        assert self.native
        distinct = array.unique().drop_null()
        new = distinct.filter(pc.invert(pc.is_in(distinct, value_set=self.categories)))
        self.categories = pa.concat_arrays([self.categories, new])
        index = self.native.type.index_type
        room = 2 ** (index.bit_width - types.is_signed_integer(index)) - 1
        if len(self.categories) > min(room, MAX_CATEGORIES):
            self.categories = None

    @property
    def stays_native(self) -> bool:
        if self.native is None or not self.seen.kinds:
            return self.native is not None
        return not self._special and _holds(self.layout, carried_type(self.native.type))

    @property
    def field(self) -> Field:
        if self.coding:
            stored = self.coding.stored.with_name(self.name)
            return stored.with_nullable(stored.nullable or self.nulls)
        if not (self.native and self.stays_native):
            return pa.field(self.name, arrow_type(self.layout))
        kind, metadata = self.native.type, dict(self.native.metadata or {})
        metadata.pop(CATEGORIES, None)
        metadata.pop(STORED, None)
        if types.is_dictionary(kind) and self.categories is None:
            kind, metadata = carried_type(kind), {}
        return pa.field(self.name, kind, self.native.nullable or self.nulls, metadata or None)

    def converted(self, piece: ColumnPiece) -> Array:
        """The piece in the carried type of `field`."""
        if self.coding:
            return self.coding.restored(piece.values())
        kind = carried_type(self.field.type)
        if piece.array.null_count == len(piece.array):
            return array_of(kind, [None] * len(piece.array))
        array = piece.array if self.fits(piece) else array_in(self.layout, piece.values())
        return retyped(array, kind)

    def fits(self, piece: ColumnPiece) -> bool:
        """Whether `retyped` is all that the piece needs."""
        if self.coding or piece.array.null_count == len(piece.array):
            return False
        # A worker sends a column as text if it has too many struct fields to build.
        if types.is_nested(piece.array.type) != types.is_nested(carried_type(self.field.type)):
            return False
        if piece.seen is None:
            return self.stays_native
        return settle(piece.seen, self.hint) == self.layout


def _holds(layout: Type, kind: DataType) -> bool:
    return layout.kind == "string" if kind in TEXTS else arrow_type(layout) == kind


def _usable(hint: Type) -> Type:
    """The hint, with a native type that both Parquet and `array_of` can hold, or with none."""
    if not hint.native:
        return hint
    field = native_field(hint.native)
    for kind in types_within(carried_type(field.type)):
        hollow = types.is_struct(kind) and not kind.num_fields
        if hollow or types.is_union(kind) or types.is_interval(kind):
            return replace(hint, native=None)
    kind = field.type
    if types.is_dictionary(kind) and not types.is_nested(carried_type(kind)):
        kind = without_views(kind)
    elif not isinstance(kind, pa.BaseExtensionType):
        kind = rewritten(kind, _unencoded)
    return replace(hint, native=pa.schema([field.with_type(kind)]).serialize().to_pybytes())


def _unencoded(kind: DataType) -> DataType:
    encoded = types.is_dictionary(kind) or types.is_run_end_encoded(kind)
    return carried_type(kind) if encoded or is_list_view(kind) else kind


def _is_special(hint: Type) -> bool:
    if not hint.native:
        return False
    kind = carried_type(native_field(hint.native).type)
    if types.is_timestamp(kind):
        return kind.unit != "us" or kind.tz not in (None, "UTC")
    simple = not types.is_nested(kind) and not types.is_time(kind)
    return not (simple and _holds(settle(NOTHING, hint), kind))


class Unifier:
    """Finds one schema for all parts. Add them in order, then fit each with `pieces`."""

    def __init__(self, shape: Shape, parquet: bool = False) -> None:
        hints = {name: _usable(hint) for name, hint in shape.types.items()}
        special = frozenset(name for name, hint in hints.items() if _is_special(hint))
        self.encoder = ArrowEncoder(hints, special)
        self._shape, self._parquet = shape, parquet
        self.columns: dict[str, _Column] = {}
        self._found_keys: set[str] = set()
        self.count = 0
        self._copies = False

    def _new(self, name: str) -> _Column:
        special = name in self.encoder.special
        return _Column(name, self.encoder.hints.get(name), special, self._parquet)

    def open(self, part: Part) -> OpenedPart:
        packed: PackedColumns = part.data
        body, pieces = memoryview(packed.body), {}
        for name, column in zip(part.columns, packed.columns, strict=True):
            array = array_in_stream(body[column.stream])
            # Restore the logical type, so that `ColumnPiece.values` gives decimals and datetimes.
            if column.seen and column.seen.kinds & {"decimal", "datetime"}:
                layout = settle(column.seen, self.encoder.hints.get(name))
                array = retyped(array, arrow_type(layout))
            copy = column.copy and body[column.copy]
            distinct = column.distinct and array_in_stream(body[column.distinct])
            pieces[name] = ColumnPiece(array, column.seen, copy, distinct, column.stream)
            if column.found:
                self._found_keys.add(name)
        return OpenedPart(pieces, part.count, packed.body)

    def add(self, block: OpenedPart) -> None:
        for name, piece in block.pieces.items():
            if name not in self.columns:
                self.columns[name] = self._new(name)
                self.columns[name].nulls = self.count > 0
            self.columns[name].add(piece)
            self._copies |= piece.copy is not None
        for name in self.columns.keys() - block.pieces.keys():
            self.columns[name].nulls = True
        self.count += block.count

    def _unsettled(self) -> list[_Column]:
        return [it for it in self.columns.values() if it.unobserved and not it.stays_native]

    def settle(self, blocks: Callable[[], Iterable[OpenedPart]]) -> None:
        """After the last part, look again at the columns that have outgrown their native types."""
        if not self.count:
            self.columns = {name: self._new(name) for name in self._shape.columns}
        if unsettled := self._unsettled():
            for column in unsettled:
                column.seen = NOTHING
            for block in blocks():
                for column in unsettled:
                    if piece := block.pieces.get(column.name):
                        column.note(observe(piece.values()))
        limit_columns(self._found(), self._shape)

    def arrange(self, names: Iterable[str]) -> None:
        """Have just these columns, in this order, and let each hold nulls. Some may be new."""
        self.columns = {name: self.columns.get(name) or self._new(name) for name in names}
        for column in self.columns.values():
            column.nulls = True

    def _found(self) -> int:
        """How many columns and struct fields come from keys that nothing declares."""
        made = (it for it in self.columns.values() if not it.stays_native)
        nested = sum(found_fields(it.layout, it.hint) for it in made)
        return nested + len(self._found_keys)

    @property
    def widened(self) -> list[str]:
        made = (it for it in self.columns.values() if not (it.stays_native or it.coding))
        return [path for it in made for path in text_paths(it.name, it.layout)]

    @property
    def reversible(self) -> bool:
        """Whether the output so far has lost nothing, and so can be given a later schema."""
        columns = self.columns.values()
        exact = all(is_exact(it.seen, it.layout) and not it.coding for it in columns)
        too_wide = self._found() > self._shape.most_columns
        return exact and not (self._copies or too_wide or self._unsettled())

    @property
    def seen(self) -> dict[str, Seen | None]:
        """A summary of each column's values so far, in the form of `ColumnPiece.seen`."""
        return {name: None if it.unobserved else it.seen for name, it in self.columns.items()}

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([column.field for column in self.columns.values()])

    def pieces(self, block: OpenedPart) -> list[ColumnPiece]:
        """A piece for each field of `schema`.

        Those that keep their `place` still need `retyped`.
        """
        absent = ColumnPiece(pa.nulls(block.count), NOTHING)
        own = ((it, block.pieces.get(name, absent)) for name, it in self.columns.items())
        return [
            piece if piece.place and it.fits(piece) else ColumnPiece(it.converted(piece), None)
            for it, piece in own
        ]


class Dictionaries:
    """The dictionaries of successive batches, which only grow."""

    def __init__(self, unifier: Unifier) -> None:
        fields = (it for it in unifier.schema if types.is_dictionary(it.type))
        self._columns = {it.name: unifier.columns[it.name] for it in fields}
        self._known = {name: it.categories for name, it in self._columns.items()}
        self._used = {name: it.preset for name, it in self._columns.items()}

    def of_batch(self, pieces: Callable[[str], Iterable[Array]]) -> dict[str, Array]:
        """The next batch's dictionary for each column. `pieces` gives a column's arrays in it."""
        for name, column in self._columns.items():
            if column.categories is not None:
                self._known[name] = column.categories
            # Categories that only later records have wait for their batch.
            for array in pieces(name) if self._used[name] < len(self._known[name]) else ():
                self._use(name, array)
        return {name: pa.concat_arrays([self._known[name][:it]]) for name, it in self._used.items()}

    def _use(self, name: str, array: Array) -> None:
        import pyarrow.compute as pc

        known = self._known[name]
        indices: Array = pc.index_in(retyped(array, known.type), value_set=known)
        last: int | None = pc.max(indices).as_py()
        if last is not None:
            self._used[name] = max(self._used[name], last + 1)


def to_table(unifier: Unifier, parts: Iterable[Part]) -> pa.Table:
    """Parts that the unifier's encoder made, as one table in memory."""
    blocks = [unifier.open(part) for part in parts if part.count]
    for block in blocks:
        unifier.add(block)
    unifier.settle(lambda: blocks)
    schema = unifier.schema
    dictionaries = Dictionaries(unifier)

    def batch_of(block: OpenedPart) -> pa.RecordBatch:
        pairs = zip(schema, unifier.pieces(block), strict=True)
        own = {it.name: retyped(piece.array, carried_type(it.type)) for it, piece in pairs}
        used = dictionaries.of_batch(lambda name: [own[name]])
        arrays = [in_field_type(it, own[it.name], used.get(it.name)) for it in schema]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    return pa.Table.from_batches(list(map(batch_of, blocks)), schema)
