"""Joins one record at a time, which defines what a join does."""

from __future__ import annotations

from itertools import chain, zip_longest
from typing import Any
from weakref import WeakValueDictionary

from rowlift.model.errors import Invalid, Problem, RunError
from rowlift.model.rows import snapshot
from rowlift.model.sets import Matching
from rowlift.model.types import Row
from rowlift.steps.sets.fields import field_reader
from rowlift.steps.sets.key_table import KeyTable
from rowlift.steps.sets.their_records import OtherSide, Theirs, entries_in, joint_label

_MOST_COUNTED_AGAIN = 100


class Index:
    """What one process has built of a join's other side, which outlasts a change of input."""

    def __init__(self) -> None:
        self.table: KeyTable | None = None
        self.columns: Any = None
        """The same records for the column lane."""
        self.loss = 0.0
        """What scanning their files has cost beyond looking each key up, in look-ups."""


_indexes: WeakValueDictionary[tuple[str, int], Index] = WeakValueDictionary()


class Joiner:
    def __init__(self, matching: Matching, other: OtherSide, typed: tuple[bool, ...]) -> None:
        """`typed` says, for each of our keys, whether its text is declared to be text."""
        from threading import get_ident

        assert other.theirs
        self.matching, self.typed = matching, typed
        self.theirs: Theirs = other.theirs
        self.index = _indexes.setdefault((other.id, get_ident()), Index())
        self._readers = [field_reader(ours.name) for ours, _ in matching.on]
        self._added = frozenset(self.theirs.names)
        self._crowded: dict[tuple[Any, ...], int] = {}
        """By label and types, how many matches a key has that has very many."""

    def load(self) -> KeyTable:
        """Index their records. This may take long, so it must not count as a call."""
        if self.index.table is None:
            table = KeyTable(f'step "{self.matching.name}"', self.theirs.path)
            if self.theirs.path is None:
                for part in chain.from_iterable(self.theirs.batches()):
                    for entry in entries_in(self.matching, part, self.theirs.names):
                        table.add(*entry)
                table.finish()
            self.index.table = table
        return self.index.table

    def __call__(self, row: Row) -> Row | list[Row]:
        if not self._added.isdisjoint(row):
            raise clash(self.matching, next(it for it in self.theirs.names if it in row))
        found = self.chosen(tuple([read(row) for read in self._readers]))
        joined = [row | dict(zip_longest(self.theirs.names, snapshot(it))) for it in found]
        return joined[0] if len(joined) == 1 else joined

    def chosen(self, key: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        """The values of each record that the key gives. Raises Invalid for a reject."""
        label, many = "" if None in key else joint_label(key), self.matching.many
        if self._crowded and (count := self._crowded.get((label, *map(type, key)))):
            raise self.too_many(count)
        found, count = [], 0
        for theirs, values in () if None in key else self.load().find(label):
            if key == theirs or self._alike(key, theirs):
                if many == "first":
                    return [values]
                if (count := count + 1) == 1 or many == "all":
                    found.append(values)
        if count > len(found):
            if count > _MOST_COUNTED_AGAIN:
                self._crowded[label, *map(type, key)] = count
            raise self.too_many(count)
        if found:
            return found
        if self.matching.missing == "reject":
            raise self.unmatched(None in key)
        return [()] if self.matching.missing == "null" else []

    def _alike(self, key: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
        """Whether keys with one label differ only where untyped text spells the other's number."""
        return all(
            ours == theirs or _spells(ours, theirs, typed) or _spells(theirs, ours, they_are)
            for ours, theirs, typed, they_are in zip(
                key, other, self.typed, self.theirs.typed, strict=True
            )
        )

    def unmatched(self, null: bool) -> Invalid:
        cause = "the key is null" if null else "no record of the other input has this key"
        return self._problem("no_match", f"{cause}; `missing: null` would keep the record")

    def too_many(self, count: int) -> Invalid:
        cause = f"{count:,} records of the other input have this key"
        return self._problem("many_matches", f"{cause}; `many` can be first or all")

    def _problem(self, code: str, message: str) -> Invalid:
        on = self.matching.on
        return Invalid(Problem(on[0][0].name if len(on) == 1 else None, code, message))


def _spells(text: Any, number: Any, typed: bool) -> bool:
    return isinstance(text, str) and not (typed or isinstance(number, str | bool))


def clash(matching: Matching, name: str) -> RunError:
    fix = f'list the fields to add under "take", or rename it there, as in {{their_{name}: {name}}}'
    return matching.error(f'both inputs have the field "{name}"', fix)
