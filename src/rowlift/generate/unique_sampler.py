"""Uniqueness for values that cannot be numbered: draw, and draw again where a value repeats.

It remembers a hash of each key, so this is the one way in which memory grows with the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Protocol

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from rowlift.generate.draws import Numbers
from rowlift.generate.paths import Path
from rowlift.model.errors import PipelineError, Place

_MIN_MISSES = 200_000
_MISSES_PER_ROW = 20
"""The last of N equally likely values escapes 20 N draws once in 500 million runs."""


class UniqueKey(Struct, frozen=True):
    """Fields that are unique as a tuple."""

    paths: tuple[Path, ...]
    place: Place | None
    among: str = "rows"

    def shortfall(self, step: str, wanted: int, found: str) -> PipelineError:
        names = ", ".join(f'"{".".join(path)}"' for path in self.paths)
        cause = f'step "{step}": {names} must be unique in {wanted:,} {self.among}, but {found}'
        return PipelineError(cause, "allow more values, or ask for fewer rows", self.place)


class Judge(Protocol):
    """Refuses rows for a reason other than a repeat."""

    def passes(self, frame: pl.DataFrame) -> NDArray[np.bool_]: ...

    def shortfall(self, step: str, wanted: int, found: str) -> PipelineError: ...


def columns_at(frame: pl.DataFrame, paths: Sequence[Path]) -> pl.DataFrame:
    """The columns at these paths, named by their positions."""
    found = (reduce(lambda it, name: it.struct.unnest()[name], p[1:], frame[p[0]]) for p in paths)
    return pl.DataFrame({str(position): series for position, series in enumerate(found)})


class _Seen:
    """A set of hashes, kept as sorted runs that are merged when they reach the same size."""

    def __init__(self) -> None:
        self._runs: list[Numbers] = []

    def has(self, hashes: Numbers) -> NDArray[np.bool_]:
        order = np.argsort(hashes)
        wanted, found = hashes[order], np.zeros(len(hashes), bool)
        for run in self._runs:
            found[order] |= run.take(np.searchsorted(run, wanted), mode="clip") == wanted
        return found

    def add(self, hashes: Numbers) -> None:
        run = np.sort(hashes)
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        self._runs += [run] if len(run) else []


def _firsts(keys: Numbers) -> NDArray[np.bool_]:
    return pl.Series(keys).is_first_distinct().to_numpy()


class UniqueSampler:
    def __init__(
        self, step: str, constraints: Sequence[UniqueKey], total: int, judge: Judge | None
    ) -> None:
        self._step, self._constraints, self._total = step, constraints, total
        self._seen = [_Seen() for _ in constraints]
        self._found, self._judge = 0, judge

    def block(
        self, rows: Numbers, draw: Callable[[Numbers, Numbers], pl.DataFrame], most: int
    ) -> pl.DataFrame:
        """Make the next block. `draw` is given rows and their attempt numbers, `most` at a time."""
        frames, placed, attempt, misses = [], [], 0, 0
        while len(rows):
            copies = max(1, min(attempt, most // len(rows)))
            tried = np.tile(rows, copies)
            attempts = np.repeat(np.arange(attempt, attempt + copies, dtype=np.uint64), len(rows))
            frame = draw(tried, attempts)
            kept, blamed = self._admit(frame, tried)
            frames.append(frame[kept])
            placed.append(tried[kept])
            rows, attempt = rows[~np.isin(rows, tried[kept])], attempt + copies
            self._found += len(kept)
            misses = 0 if len(kept) else misses + len(tried)
            if misses > max(_MIN_MISSES * most >> 16, _MISSES_PER_ROW * self._found, 100):
                found = f"only {self._found:,} value{'s' * (self._found != 1)} turned up"
                raise blamed.shortfall(self._step, self._total, found)
        return pl.concat(frames, rechunk=True)[np.argsort(np.concatenate(placed))]

    def _admit(
        self, frame: pl.DataFrame, rows: Numbers
    ) -> tuple[NDArray[np.intp], UniqueKey | Judge]:
        """Accept at most one new candidate per row, and name the key that refused the most."""
        keys = [columns_at(frame, constraint.paths) for constraint in self._constraints]
        hashes = [key.hash_rows().to_numpy() for key in keys]
        # As in SQL, a key with a null is never a duplicate.
        whole = [np.all([it.is_not_null().to_numpy() for it in key], axis=0) for key in keys]
        repeats = [seen.has(it) for seen, it in zip(self._seen, hashes, strict=True)]
        judges = [self._judge] if self._judge else []
        refused = [*repeats, *(~it.passes(frame) for it in judges)]
        kept = np.flatnonzero(~np.any(refused, axis=0))
        kept = kept[_firsts(rows[kept])]
        for hashed, counts in zip(hashes, whole, strict=True):
            kept = kept[_firsts(hashed[kept]) | ~counts[kept]]
        for seen, hashed, counts in zip(self._seen, hashes, whole, strict=True):
            seen.add(hashed[kept[counts[kept]]])
        causes: list[UniqueKey | Judge] = [*self._constraints, *judges]
        return kept, causes[int(np.argmax(np.sum(refused, axis=1)))]
