"""The other side of a join, which is read once, before the run.

Workers cut its records down to the keys and the fields to take. While those parts are small, each
worker gets them all. More go into files, which a worker scans for the keys of each large chunk.
Beyond that they go into one index, which every worker opens.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from rowlift.model.errors import Invalid, RunError
from rowlift.model.flow import Columnar, Part, Shape, Source
from rowlift.model.paths import has_field, paths_in, split_path
from rowlift.model.sets import Matching
from rowlift.model.types import Row, Type
from rowlift.steps.sets.fields import field_reader, kind_of_class
from rowlift.steps.sets.key_table import Stored, label_of, stored


class Theirs(Struct, frozen=True):
    """The records as a worker gets them."""

    names: tuple[str, ...] = ()
    """The fields that the join adds."""
    types: dict[str, Type] = {}
    typed: tuple[bool, ...] = ()
    """For each key, whether its text is declared to be text."""
    parts: tuple[bytes, ...] = ()
    path: str | None = None
    """A `KeyTable`, in place of the parts."""
    kinds: tuple[frozenset[str | None], ...] = ()
    """For each key, the kinds of its values."""
    files: tuple[str, ...] = ()
    """In place of the parts, files that each hold a pickled list of them."""
    count: int = 0

    def batches(self) -> Iterator[Sequence[bytes]]:
        """All the parts, as many at a time as may be held."""
        return map(parts_in, self.files) if self.files else iter([self.parts])


def parts_in(path: str) -> list[bytes]:
    try:
        with open(path, "rb") as file:
            parts: list[bytes] = pickle.load(file)
    except OSError as error:
        cause = f"cannot read a join's other input from {os.path.dirname(path)}: {error.strerror}"
        raise RunError(cause, "set TMPDIR to a folder that nothing clears") from None
    return parts


class OtherSide:
    """Where a join's records come from and, once they are read, the records."""

    def __init__(self, plan: Any, open_source: Callable[[], Source]) -> None:
        self.plan, self.open_source = plan, open_source
        self.id = os.urandom(8).hex()
        self.theirs: Theirs | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"id": self.id, "theirs": self.theirs}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OtherSide) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)


class Cut(Struct, frozen=True):
    """The data of a part."""

    pickled: bytes
    """The keys and the taken fields, by column: two lists and a dict, of series or of lists."""
    found: frozenset[str]
    """The named fields that some record has."""
    paths: tuple[str, ...]
    """The paths that the first record has."""
    kinds: tuple[frozenset[str | None], ...]


class TheirEncoder(Struct, frozen=True):
    matching: Matching

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if not len(records):
            return Part(None, 0)
        keys = [theirs.name for _, theirs in self.matching.on]
        columns: Any = getattr(records, "columns", None)
        rows = records if isinstance(records, list) else None
        if self.matching.take is None:
            present = columns or dict.fromkeys(key for row in rows or () for key in row)
            taken = {name: name for name in present if name not in keys}
        else:
            taken = {name: field.name for name, field in self.matching.take}
        cells: dict[str, Any] = {}
        for name in dict.fromkeys([*keys, *taken.values()]):
            if columns and name in columns:
                cells[name] = cells_of(columns[name])
            else:
                rows = rows or records.rows()  # type: ignore[union-attr]
                cells[name] = self._read(rows, name, literal=name not in keys)
        found = (
            name
            for name in cells
            if (columns and name in columns)
            or any(has_field(row, split_path(name)) for row in rows or ())
        )
        data = [cells[it] for it in keys], {new: cells[old] for new, old in taken.items()}
        try:
            pickled = pickle.dumps(data, 5)
        except Exception as error:
            fix = "have the steps under with return plain values"
            raise self.matching.error(f"a value cannot be held: {error}", fix) from None
        paths = tuple(paths_in(rows[0]) if rows else columns)
        kinds = tuple(map(_kinds, data[0]))
        return Part(Cut(pickled, frozenset(found), paths, kinds), len(records), tuple(taken))

    def _read(self, rows: list[Row], name: str, literal: bool) -> list[Any]:
        if literal and self.matching.take is None:
            return [row.get(name) for row in rows]
        try:
            return list(map(field_reader(name), rows))
        except Invalid as invalid:
            raise self.matching.error(f"in its other input, {invalid}", "") from None


def cells_of(column: Any) -> Any:
    """A column as a part holds it: a series if it has a dtype, and otherwise a list."""
    series = column.series()
    return column.values() if series is None else series


def as_values(cells: Any) -> list[Any]:
    if isinstance(cells, list):
        return cells
    from rowlift.model.columns.values import to_values

    return to_values(cells)


def _kinds(cells: Any) -> frozenset[str | None]:
    some = cells if isinstance(cells, list) else as_values(cells.drop_nulls().head(1))
    return frozenset(map(kind_of_class, set(map(type, some)) - {type(None)}))


def joint_label(key: tuple[Any, ...]) -> str:
    return label_of(key[0]) if len(key) == 1 else "\0".join(map(label_of, key))


def entries_in(
    matching: Matching, part: bytes, names: tuple[str, ...]
) -> Iterator[tuple[str, tuple[Any, ...], tuple[Any, ...]]]:
    """The label, the key and the values of each record of a part that has a whole key."""
    keys, taken = pickle.loads(part)
    absent = [None] * len(keys[0])
    values = zip(*(as_values(taken.get(it, absent)) for it in names), strict=True)
    for key in zip(*map(as_values, keys), strict=True):
        own = next(values, ())
        if None not in key:
            try:
                yield joint_label(key), key, own
            except Invalid as invalid:
                raise matching.error(f"in its other input, {invalid}", "") from None


def stored_entries(matching: Matching, part: bytes, names: tuple[str, ...]) -> list[Stored]:
    """A part's records for a table on disk. Fields that are found later are null in them."""
    return [stored(label, (key, own)) for label, key, own in entries_in(matching, part, names)]
