"""How many rows a step has, and which group each belongs to."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rowlift.generate.draws import Draws, Numbers, numbers
from rowlift.generate.options import Options, Warn, text_of, to_count
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import Cardinality

_PAGE = 1 << 16
_MOST_ROWS = 10**15


class Sizes(Struct, frozen=True):
    least: int
    most: int
    draw: Callable[[Draws], NDArray[np.int64]]


def sizes_between(least: int, most: int) -> Sizes:
    return Sizes(least, most, lambda draws: draws.between(least, most))


def sizes_of(options: Options, default: int, warn: Warn) -> Sizes:
    """From the options of a `count` or a `perField`."""
    options.warn_of_others(("min", "max", "oneOf"), warn)
    if "oneOf" in options:
        sizes, weights = options.choices(lambda written: to_count(text_of(written)))
        return Sizes(min(sizes), max(sizes), lambda it: np.array(sizes)[it.weighted(weights)])
    if "min" in options or "max" in options:
        return sizes_between(*options.lengths("min", "max", 1, default))
    return sizes_between(default, default)


def children_of(cardinality: Cardinality, place: Place | None) -> Sizes:
    least, most, ratio = cardinality.min, cardinality.max, cardinality.ratio
    if ratio is not None and 0 <= ratio < _MOST_ROWS:
        least = most = int(ratio)
    if least is None or most is None or not 0 <= least <= most:
        fix = 'give "ratio", or "min" and a "max" that is no smaller'
        raise PipelineError("the cardinality does not say how many children", fix, place)
    if cardinality.distribution.lower() == "uniform":
        return sizes_between(least, most)
    if cardinality.distribution.lower() != "normal":
        cause = f'the distribution "{cardinality.distribution}" is not supported'
        raise PipelineError(cause, "use uniform or normal", place)

    def draw(draws: Draws) -> NDArray[np.int64]:
        bell = (least + most) / 2 + (most - least) / 6 * draws.normals()
        return np.asarray(np.rint(bell).clip(least, most), np.int64)

    return Sizes(least, most, draw)


class Groups:
    """Runs of rows. Their sizes are drawn again when needed, a page at a time."""

    def __init__(
        self, count: int, sizes: Sizes | None = None, key: int = 0, place: Place | None = None
    ) -> None:
        self.count, self.sizes, self._key = count, sizes or sizes_between(1, 1), key
        self.is_even = self.sizes.least == self.sizes.most
        if count < 0 or not 0 <= count * self.sizes.most < _MOST_ROWS:
            raise PipelineError(f"a count must be from 0 to below {_MOST_ROWS:,} rows", "", place)
        pages = () if self.is_even else range(-(-count // _PAGE))
        self._starts = np.cumsum([0, *(self._page(page).sum() for page in pages)])
        self.rows = count * self.sizes.most if self.is_even else int(self._starts[-1])

    def _page(self, page: int) -> NDArray[np.int64]:
        groups = numbers(page * _PAGE, min((page + 1) * _PAGE, self.count))
        return self.sizes.draw(Draws.of(groups).fork(self._key))

    def of(self, rows: Numbers) -> Numbers:
        if self.is_even:
            return rows // self.sizes.most if self.sizes.most > 1 else rows
        signed, groups = rows.view(np.int64), np.empty_like(rows)
        pages = np.searchsorted(self._starts, signed, side="right") - 1
        for page in np.flatnonzero(np.bincount(pages)).tolist():
            ends, here = self._starts[page] + np.cumsum(self._page(page)), pages == page
            groups[here] = page * _PAGE + np.searchsorted(ends, signed[here], side="right")
        return groups
