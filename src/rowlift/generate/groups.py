"""How many rows a step has, and which group each belongs to."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rowlift.generate.draws import Draws, Numbers, numbers
from rowlift.generate.options import OptionMap, Warn, text_of, to_count
from rowlift.generate.ranges import exact_numbers
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import Cardinality
from rowlift.model.types import Type

_PAGE = 1 << 16
_MOST_ROWS = 10**15
_OF_A_RANGE = (
    *("min", "max", "distribution", "mean", "stddev"),
    *("distributionRateParam", "rateParameter"),
)


class Sizes(Struct, frozen=True):
    least: int
    most: int
    draw: Callable[[Draws], NDArray[np.int64]]


def sizes_between(least: int, most: int) -> Sizes:
    return Sizes(least, most, lambda draws: draws.between(least, most))


def sizes_of(options: OptionMap, default: int, warn: Warn) -> Sizes:
    """The sizes that the options of a `count` or a `perField` ask for."""
    options.refuse_others(("oneOf", *_OF_A_RANGE))
    if "oneOf" in options:
        for name in (name for name in _OF_A_RANGE if name in options):
            options.note_idle(warn, name, 'beside "oneOf"')
        sizes, weights = options.choices(lambda written: to_count(text_of(written)))
        return Sizes(min(sizes), max(sizes), lambda it: np.array(sizes)[it.weighted(weights)])
    if not options.written:
        return sizes_between(default, default)
    least, most = options.lengths("min", "max", 1, default)
    if options.written.keys() <= {"min", "max"}:
        return sizes_between(least, most)
    rate = options.written.get("distributionRateParam", options.written.get("rateParameter"))
    ranged = options.adding(min=least, max=most, distributionRateParam=rate)
    values = exact_numbers(ranged, Type("long"), warn)
    return Sizes(least, most, lambda draws: values.draw(draws).to_numpy())


def _by_ratio(ratio: float) -> Sizes:
    """Sizes that average `ratio`, spread evenly, so that 3.5 gives 3 and 4 in turn."""
    whole, rest = divmod(Fraction(ratio).limit_denominator(10**6), 1)
    top, bottom = rest.as_integer_ratio()

    def draw(draws: Draws) -> NDArray[np.int64]:
        return whole + (draws.row.view(np.int64) % bottom * top % bottom < top).astype(np.int64)

    return Sizes(whole, whole + bool(rest), draw)


def children_of(cardinality: Cardinality, place: Place | None, warn: Warn) -> Sizes:
    least, most, ratio = cardinality.min, cardinality.max, cardinality.ratio
    if (name := cardinality.distribution.lower()) not in ("uniform", "normal", "zipf"):
        cause = f'the distribution "{cardinality.distribution}" is not supported'
        raise PipelineError(cause, "use uniform, normal or zipf", place)
    if ratio is not None and 0 <= ratio < _MOST_ROWS:
        if (least, most, name) != (None, None, "uniform"):
            warn('"min", "max" and "distribution" have no effect beside "ratio"', place)
        return _by_ratio(ratio)
    if ratio is not None or least is None or most is None or not 0 <= least <= most:
        fix = 'give a "ratio" from 0, or "min" and a "max" that is no smaller'
        raise PipelineError("the cardinality does not say how many children", fix, place)
    if name == "uniform":
        return sizes_between(least, most)

    def draw(draws: Draws) -> NDArray[np.int64]:
        if name == "zipf":
            sizes = least - 1 + np.floor(float(most - least + 2) ** draws.fractions())
        else:
            sizes = np.rint((least + most) / 2 + (most - least) / 6 * draws.normals())
        return np.asarray(sizes.clip(least, most), np.int64)

    return Sizes(least, most, draw)


class Groups:
    """Runs of rows. Their sizes are drawn again when needed, a page at a time."""

    def __init__(
        self, count: int, sizes: Sizes | None = None, key: int = 0, place: Place | None = None
    ) -> None:
        self.count, self.sizes, self._key = count, sizes or sizes_between(1, 1), key
        self.is_even = self.sizes.least == self.sizes.most
        if count < 0 or not 0 <= count * self.sizes.most < _MOST_ROWS:
            cause = f"a count must be from 0 to below {_MOST_ROWS:,} rows"
            raise PipelineError(cause, "ask for fewer", place)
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
