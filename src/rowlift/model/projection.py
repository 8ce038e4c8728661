"""The parts of a record that a pipeline reads.

A JSON reader builds only those. Every other value stays a `msgspec.Raw`, which holds its text and
is written out as it is. No step ever sees one, and it never moves to another path.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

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
    def of(cls, paths: Iterable[Iterable[str | None]]) -> Projection:
        """The values at these paths, whole."""
        return cls(frozenset(tuple(key for key in path if key is not None) for path in paths))

    def __or__(self, other: Projection) -> Projection:
        return Projection(self.whole | other.whole, self.entered | other.entered)

    @property
    def everything(self) -> bool:
        return () in self.whole

    def under(self, key: str) -> Projection | None:
        """What is read of the value at a key, or None if nothing is."""
        if self.everything:
            return self
        related = _first_keys(self).get(_stem(key))
        if related != {key}:
            # A step also looks for its field in another letter case, and under a key with dots.
            return EVERYTHING if related else None
        whole, entered = (
            frozenset(it[1:] for it in paths if it[:1] == (key,))
            for paths in (self.whole, self.entered)
        )
        return Projection(whole, entered)


@lru_cache(maxsize=256)
def _first_keys(projection: Projection) -> dict[str, set[str]]:
    by_stem: dict[str, set[str]] = {}
    for path in filter(None, projection.whole | projection.entered):
        by_stem.setdefault(_stem(path[0]), set()).add(path[0])
    return by_stem


def _stem(key: str) -> str:
    return fold(fold(key).partition(".")[0].partition("[")[0])


EVERYTHING = Projection(frozenset([()]))
PROJECTION = ContextVar("projection", default=EVERYTHING)
"""What the chunk that is being decoded must build. It reaches a reader through any wrapper."""


@contextmanager
def projected(projection: Projection) -> Iterator[None]:
    token = PROJECTION.set(projection)
    try:
        yield
    finally:
        PROJECTION.reset(token)
