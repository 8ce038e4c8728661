"""Lists, tuples and dicts that a function builds, whose parts may differ from row to row.

They are changed in place, under the mask of the active rows, so aliases behave as in Python.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from functools import cache
from types import GeneratorType
from typing import Any

import polars as pl

from rowlift.engine.lift.errors import NoForm, NotLiftable
from rowlift.engine.lift.masks import Mask, any_of, both, either, mask_of, without
from rowlift.engine.lift.rows import Case, Rows
from rowlift.engine.lift.values import (
    NONE,
    Bound,
    Const,
    Mixed,
    Objects,
    Stored,
    Value,
    Vec,
    choose,
    value_of,
)


class Container(Value):
    locked = False
    """Whether changes are refused, because they would miss the original or affect other calls."""
    version = 0
    """Counts changes of size, so that a loop over the container can notice them."""

    def change(self, *, shape: bool) -> None:
        if self.locked:
            raise NotLiftable(f"it changes a {self.kind.__name__} that is shared")
        self.version += shape


class Items(Container):
    """A sequence. A row has the items whose masks include it."""

    def __init__(self, kind: type, entries: list[Case]) -> None:
        self.kind, self.entries = kind, entries

    def fixed(self, rows: Rows) -> list[Value] | None:
        """The items, if all active rows have the same ones."""
        present = [case for case in self.entries if both(rows.active, case[0]) is not False]
        if any(without(rows.active, mask) is not False for mask, _ in present):
            return None
        return [value for _, value in present]


class Slot:
    def __init__(self, key: Any, present: Mask, value: Value) -> None:
        self.key, self.present, self.value = key, present, value


class Record(Container):
    """A dict with constant keys. A key has several slots if rows hold it at different places."""

    kind = dict

    def __init__(self, slots: Iterable[Slot] = ()) -> None:
        self.slots: list[Slot] = []
        self._by_key: dict[Any, list[Slot]] = {}
        for slot in slots:
            self._append(slot)

    def _append(self, slot: Slot) -> None:
        self.slots.append(slot)
        self._by_key.setdefault(slot.key, []).append(slot)

    def has(self, key: Any) -> Mask:
        return any_of(slot.present for slot in self._by_key.get(key, ()))

    def get(self, key: Any) -> Value:
        slots = self._by_key.get(key, [])
        if len(slots) == 1:
            return slots[0].value
        return choose((slot.present, slot.value) for slot in slots)

    def put(self, key: Any, value: Value, where: Mask) -> None:
        new = without(where, self.has(key))
        self.change(shape=new is not False)
        slots = self._by_key.get(key, [])
        for slot in slots:
            kept = without(slot.present, where)
            slot.value = value if kept is False else choose([(kept, slot.value), (where, value)])
        if new is False:
            return
        if slots and type(slots[-1].key) is type(key) and self._ends_with(slots[-1], new):
            slot = slots[-1]
            slot.value = choose([(slot.present, slot.value), (new, value)])
            slot.present = either(slot.present, new)
        else:
            self._append(Slot(key, new, value))

    def _ends_with(self, slot: Slot, where: Mask) -> bool:
        later = self.slots[self.slots.index(slot) + 1 :]
        return all(both(other.present, where) is False for other in later)

    def remove(self, key: Any, where: Mask) -> None:
        self.change(shape=True)
        for slot in self._by_key.get(key, ()):
            slot.present = without(slot.present, where)

    def update(self, other: Record, where: Mask) -> None:
        for slot in list(other.slots):
            if (present := both(where, slot.present)) is not False:
                self.put(slot.key, slot.value, present)

    def copy(self) -> Record:
        return Record(map(copy, self.slots))


class View(Value):
    """The live keys, values or items of a dict."""

    def __init__(self, record: Record, part: str) -> None:
        self.record, self.part, self.kind = record, part, type(getattr({}, part)())


class Ragged(Objects):
    """Lists of any length. `items` has the items of all the lists, in a table of its own."""

    def __init__(
        self, kind: type, whole: Callable[[], list[Any]], sizes: pl.Series, items: Value
    ) -> None:
        """`whole` gives the lists as Python's objects."""
        self.kind, self._whole, self.sizes, self._items = kind, cache(whole), sizes, items
        self.starts, self._count = sizes.cum_sum() - sizes, int(sizes.sum())
        self._places = pl.int_range(len(sizes), dtype=pl.UInt32, eager=True)

    def objects(self) -> list[Any]:
        return list(map(self._whole().__getitem__, self._places.to_list()))

    def moved(self, move: Callable[[pl.Series], pl.Series]) -> Ragged:
        other = copy(self)
        other.sizes, other.starts, other._places = map(
            move, (self.sizes, self.starts, self._places)
        )
        return other

    def items_at(self, places: pl.Series) -> Value:
        """The items at these places among them all. A place that is outside gives anything."""
        if not self._count:
            return NONE
        inside = places.clip(0, self._count - 1).cast(pl.UInt32)
        return rearrange(self._items, lambda series: series.gather(inside), lock=True)


def tuple_of(*parts: Any) -> Value:
    """A tuple of series, constants or values."""
    return sequence_of(tuple, parts)


def sequence_of(kind: type, parts: Iterable[Any]) -> Items:
    return Items(kind, [(True, value_of(part)) for part in parts])


def record_of(pairs: dict[Any, Any]) -> Record:
    return Record(Slot(key, True, value_of(value)) for key, value in pairs.items())


def thawed(value: Value) -> Value:
    """A constant list, tuple or dict as a copy that is held part by part."""
    if isinstance(value, Const) and value.kind in (list, tuple):
        return sequence_of(value.kind, value.value)
    if isinstance(value, Const) and value.kind is dict:
        return record_of(value.value)
    return value


def freeze(rows: Rows, value: Value) -> Const | None:
    """A copy of the value as it is now, if it is the same in every active row."""
    if isinstance(value, Const):
        return value
    if isinstance(value, Items) and value.kind in (list, tuple, set):
        parts = value.fixed(rows)
    elif isinstance(value, Record):
        pairs = [(slot.present, tuple_of(slot.key, slot.value)) for slot in value.slots]
        parts = Items(list, pairs).fixed(rows)
    else:
        return None
    constants = [freeze(rows, part) for part in parts or ()]
    if parts is None or None in constants:
        return None
    return Const(value.kind(constant.value for constant in constants if constant))


def rearrange(value: Value, move: Callable[[pl.Series], pl.Series], *, lock: bool = False) -> Value:
    """Apply `move`, which rearranges the rows of one series, to every series in the value."""

    def again(part: Value) -> Value:
        return rearrange(part, move, lock=lock)

    def moved(mask: Mask) -> Mask:
        return mask if isinstance(mask, bool) else mask_of(move(mask))

    result: Container
    match value:
        case Vec():
            return Vec(value.kind, move(value.series), value.detail, nullable=value.nullable)
        case Objects():
            return value.moved(move)
        case Stored():
            return Stored(None, lambda: again(value.content))
        case Mixed():
            return Mixed([(moved(mask), again(part)) for mask, part in value.cases])
        case Bound():
            return Bound(value.function, again(value.receiver))
        case Items():
            result = Items(value.kind, [(moved(mask), again(part)) for mask, part in value.entries])
        case Record():
            result = Record(Slot(s.key, moved(s.present), again(s.value)) for s in value.slots)
        case _ if value.kind is GeneratorType or isinstance(value, View):
            raise NoForm("it uses an iterator inside another loop")
        case _:
            return value
    result.locked = lock or value.locked
    return result
