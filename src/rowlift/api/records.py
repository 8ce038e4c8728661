"""A list of dicts. Like JSON, it runs as rows."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import chain
from time import thread_time
from typing import Any, cast

from msgspec import Struct

from rowlift.api.held import OutputPiece, Unreadable
from rowlift.api.shipping import packed
from rowlift.io.formats.json.codec import too_deep
from rowlift.model.errors import Invalid
from rowlift.model.flow import Sample, Shape, Wanted
from rowlift.model.specs import Limits
from rowlift.model.types import IMMUTABLE, Row


def copied(value: Any, deep: bool, nesting: int) -> Any:
    """Copy a value's dicts and lists and, if `deep`, its other objects. Raises Invalid."""
    try:
        return value if type(value) in IMMUTABLE else _copy(value, deep, nesting)
    except RecursionError:
        raise too_deep(nesting) from None


def snapshot(item: Any, nesting: int) -> Any:
    """A record as it is now, since an iterator may fill the same dict again."""
    if type(item) is dict and IMMUTABLE.issuperset(map(type, item.values())):
        return item.copy()
    try:
        return copied(dict(item), False, nesting) if isinstance(item, Mapping) else item
    # The record is rejected when its chunk is decoded.
    except Invalid:
        return item


def _copy(value: Any, deep: bool, room: int) -> Any:
    copy: Any
    parts: Iterable[tuple[Any, Any]]
    if isinstance(value, dict):
        copy = value.copy() if type(value) is dict else dict(value.items())
        parts = copy.items()
    elif isinstance(value, list) or type(value) is tuple:
        parts = enumerate(copy := list(value))
    else:
        if deep:
            # What cannot be copied, such as a lock, is not data that a pure function changes.
            with suppress(TypeError):
                return deepcopy(value)
        return value
    if not room:
        raise RecursionError
    for key, item in parts:
        if type(item) not in IMMUTABLE:
            copy[key] = _copy(item, deep, room - 1)
    return tuple(copy) if type(value) is tuple else copy


class _Slice(Struct, frozen=True):
    items: list[Any]
    nesting: int

    def records(self, columnar: bool, deep: bool) -> tuple[list[Row], Unreadable]:
        items = self.items
        if set(map(type, items)) == {dict} and IMMUTABLE.issuperset(
            map(type, chain.from_iterable(map(dict.values, items)))
        ):
            return list(map(dict.copy, items)), []
        rows, unreadable = [], []
        for position, item in enumerate(items):
            try:
                if not isinstance(item, (dict, Mapping)):
                    raise Invalid.because(
                        "type", f"a record must be a dict, not {type(item).__name__}"
                    )
                rows.append(copied(dict(item), deep, self.nesting))
            except Invalid as invalid:
                unreadable.append((position, invalid.problems[0]))
        return rows, unreadable

    def originals(self, positions: Sequence[int]) -> list[Any]:
        return [self.items[position] for position in positions]


class DictRecords:
    source = "the list"
    columnar = False

    def __init__(self, items: list[Any], nesting: int = 0) -> None:
        self._items, self._nesting = items, nesting

    def head(self, count: int) -> DictRecords:
        return DictRecords(self._items[:count])

    def seconds_to_send(self) -> float:
        """The seconds to pickle and unpickle the records, or infinity if they cannot be pickled."""
        started = thread_time()
        try:
            pickle.loads(packed(self._items))
        except Exception:
            return math.inf
        return thread_time() - started

    def __len__(self) -> int:
        return len(self._items)

    def sample(self, wanted: Wanted, needed: set[str] | None, limits: Limits) -> Sample:
        self._nesting = limits.nesting
        return Sample(self.source, rows=self.slice(0, wanted.sample_rows).records(False, False)[0])

    def slice(self, start: int, stop: int) -> _Slice:
        return _Slice(self._items[start:stop], self._nesting)

    def originals(self, positions: list[int]) -> Callable[[], list[Any]]:
        return [self._items[position] for position in positions].copy

    def assemble(self, pieces: list[OutputPiece], shape: Shape) -> list[Row]:
        return [row for piece in pieces for row in cast(list[Row], piece.records)]

    assemble_new = assemble
