"""The parts of a record that a pipeline reads.

A JSON reader builds only those. Every other value stays a `msgspec.Raw`, which holds its text and
is written out as it is. No step ever sees one, and it never moves to another path.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import accumulate, takewhile
from typing import Any

from msgspec import Struct

from rowlift.model.names import fold

Keys = tuple[str, ...]
"""The keys that lead to a value. A list on the way stands for each of its elements."""


class Projection(Struct, frozen=True):
    whole: frozenset[Keys] = frozenset()
    """The values that are read, with all that they hold."""
    entered: frozenset[Keys] = frozenset()
    """The values of which only the type, the length and the keys are read."""

    @classmethod
    def of(cls, paths: Iterable[Sequence[Any]]) -> Projection:
        """The values at the paths that a step names, whole."""
        whole: set[Keys] = set()
        for path in paths:
            # An object with any keys may stand in for a list, so a list is read whole.
            whole |= {tuple(filter(_is_key, path)), tuple(takewhile(_is_key, path))}
        return cls(frozenset(whole))

    def __or__(self, other: Projection) -> Projection:
        return Projection(self.whole | other.whole, self.entered | other.entered)

    @property
    def everything(self) -> bool:
        return () in self.whole

    def under(self, key: str) -> Projection | None:
        """What is read of the value at a key, or None if nothing is."""
        if self.everything:
            return self
        related = _first_keys(self).get(_letters(key))
        # A step also looks for its field in another spelling, under a key with dots, and in an
        # object whose keys are numbers. See `paths.find`.
        if related != {key}:
            return EVERYTHING if related or (key.isdecimal() and any(self.whole)) else None
        whole, entered = (
            frozenset(it[1:] for it in paths if it[:1] == (key,))
            for paths in (self.whole, self.entered)
        )
        return Projection(whole, entered)


@lru_cache(maxsize=256)
def _first_keys(projection: Projection) -> dict[str, set[str]]:
    """The first key of each path, by the letters of each key that could stand for its start."""
    firsts: dict[str, set[str]] = {}
    for path in projection.whole | projection.entered:
        for start in accumulate(map(_letters, path)):
            firsts.setdefault(start, set()).add(path[0])
    return firsts


def _letters(key: str) -> str:
    return "".join(filter(str.isalnum, fold(key)))


def _is_key(part: str | None) -> bool:
    return part is not None


EVERYTHING = Projection(frozenset([()]))
PROJECTION = ContextVar("projection", default=EVERYTHING)
"""What the chunk that is being decoded must build. It reaches a reader through any wrapper."""


class Hints(Struct, frozen=True):
    """What else a reader may leave undone. Unlike the projection, they never change the output."""

    columns: Projection = EVERYTHING
    """What will probably be read of a table, whose other columns may wait until they are needed."""
    cut: tuple[Keys, ...] = ()
    """The paths of the scalars that the steps use, if lines of JSON may stay text beside those."""
    longest_cut: int = 0
    """The mean size of a line, in bytes, up to which that pays."""
    uneven: bool = False
    """Whether the records may be a table with the one column `WHOLE`."""
    in_blocks: bool = False
    """Whether the records may be `PendingRows`."""


NO_HINTS = Hints()
HINTS = ContextVar("hints", default=NO_HINTS)


@contextmanager
def projected(projection: Projection, hints: Hints = NO_HINTS) -> Iterator[None]:
    tokens = PROJECTION.set(projection), HINTS.set(hints)
    try:
        yield
    finally:
        PROJECTION.reset(tokens[0])
        HINTS.reset(tokens[1])
