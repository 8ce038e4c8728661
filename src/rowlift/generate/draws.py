"""Randomness with no state: every value is a function of a key and of its row's number.

So any row can be made alone, in any process, and a child can recompute its parent's key.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

Numbers = NDArray[np.uint64]

MOST_CODES = 1 << 62
_GOLDEN = 0x9E3779B97F4A7C15
_FEISTEL_ROUNDS = 4
_SMALL_RANGE = 1 << 18
"""Up to this size, 32 bits scale into a range with a bias too slight to measure."""
_LARGEST_SHUFFLED_TABLE = 1 << 12


def key_of(*parts: object) -> int:
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest())


def _mixed(state: Numbers) -> Numbers:
    """SplitMix64's output function. It works in place."""
    state ^= state >> 30
    state *= 0xBF58476D1CE4E5B9
    state ^= state >> 27
    state *= 0x94D049BB133111EB
    state ^= state >> 31
    return state


def numbers(start: int, stop: int) -> Numbers:
    return np.arange(start, stop, dtype=np.uint64)


class Draws(Struct, frozen=True):
    """One draw for each of some rows, or for each element of their arrays."""

    states: Numbers
    row: Numbers
    """Each draw's row number. An array's element has a number that no other element shares."""
    group: Numbers
    key: int = 0
    codes: Numbers | None = None
    """Codes to use in place of random bits.

    A generator gives different values for different codes.
    """

    @classmethod
    def of(
        cls, row: Numbers, group: Numbers | None = None, attempt: Numbers | None = None
    ) -> Draws:
        states = row * _GOLDEN
        if attempt is not None:
            states += _mixed(attempt.copy())
        return cls(states, row, row if group is None else group)

    def __len__(self) -> int:
        return len(self.states)

    def fork(self, label: object, codes: Numbers | None = None) -> Draws:
        """Draws that are independent of these."""
        return replace(self, key=key_of(self.key, label), codes=codes)

    def only(self, positions: NDArray[np.intp]) -> Draws:
        return Draws(self.states[positions], self.row[positions], self.group[positions], self.key)

    def bits(self) -> Numbers:
        return _mixed(self.states + self.key)

    def wide_bits(self, words: int) -> Numbers:
        """A matrix, with that many independent words for each draw."""
        return _mixed(self.bits()[:, None] + numbers(1, words + 1) * _GOLDEN)

    def below(self, size: int) -> Numbers:
        if self.codes is not None:
            return self.codes
        bits = self.bits()
        if size > _SMALL_RANGE:
            return bits % size
        bits >>= 32
        bits *= size
        bits >>= 32
        return bits

    def between(self, low: int, high: int) -> NDArray[np.int64]:
        """Integers from `low` to `high`, both included."""
        return self.below(high - low + 1).view(np.int64) + low

    def fractions(self) -> NDArray[np.float64]:
        """Floats from 0 up to, but not including, 1."""
        return (self.bits() >> 11).view(np.int64).astype(np.float64) * 2.0**-53

    def normals(self) -> NDArray[np.float64]:
        radius = np.sqrt(-2 * np.log1p(-self.fractions()))
        return np.asarray(radius * np.cos(2 * np.pi * self.fork("angle").fractions()))

    def weighted(self, weights: Sequence[float]) -> NDArray[Any]:
        """Indices into `weights`, each drawn in proportion to its weight."""
        if self.codes is not None or len(set(weights)) == 1:
            return self.below(len(weights))
        ends = np.cumsum(weights)
        return np.asarray(np.searchsorted(ends[:-1], self.fractions() * ends[-1], side="right"))

    def elements(self, lengths: NDArray[np.int64], longest: int) -> tuple[Draws, Numbers, Any]:
        """Draws for the elements of arrays, with each element's position and its array's."""
        owner = np.repeat(np.arange(len(self)), lengths)
        position = (np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]).view(np.uint64)
        states = self.bits()[owner] + position * _GOLDEN
        row = self.row[owner] * longest + position
        return Draws(states, row, self.group[owner], key_of(self.key, "item")), position, owner


class Values(Struct, frozen=True):
    """A generator of one column."""

    draw: Callable[[Draws], pl.Series]
    size: int = 0
    """Codes below this size give distinct values. 0 if the generator takes no codes."""
    weight: int = 8
    """About how many bytes a value can take."""
    serial: bool = False
    """Whether different rows get different values even without codes."""
    ordered: bool = False
    """Whether the generator should count up, rather than be shuffled, to be unique."""

    def then(self, change: Callable[[pl.Series], pl.Series]) -> Values:
        return replace(self, draw=lambda draws: change(self.draw(draws)))

    def keyed(self, key: int) -> Values:
        return replace(self, draw=lambda draws: self.draw(replace(draws, key=key)))

    def coded(self, codes: Callable[[Numbers], Numbers]) -> Values:
        """A generator in which each row's value is chosen by a function of the row's number."""
        return Values(
            lambda draws: self.draw(replace(draws, codes=codes(draws.row))), weight=self.weight
        )

    def nulled(self, where: Callable[[Draws], NDArray[np.bool_]]) -> Values:
        def draw(draws: Draws) -> pl.Series:
            return pl.select(pl.when(pl.Series(~where(draws))).then(self.draw(draws))).to_series()

        return replace(self, draw=draw)


def choice(series: pl.Series, weights: Sequence[float] = (), weight: int = 8) -> Values:
    """One of some values, which all differ."""

    def draw(draws: Draws) -> pl.Series:
        picks = draws.weighted(weights) if weights else draws.below(len(series))
        return series.gather(picks.astype(np.uint32))

    return Values(draw, len(series), weight)


def place_values(sizes: Sequence[int]) -> tuple[int, dict[int, int]]:
    """Shares one code among parts, like the digits of a number.

    Gives how many codes there are, and the place value of each part that has a digit. When the
    code would grow too long, the smallest parts are left to chance.
    """
    total, chosen = 1, []
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        if sizes[index] and total * sizes[index] <= MOST_CODES:
            total *= sizes[index]
            chosen.append(index)
    places, place = {}, 1
    for index in sorted(chosen, reverse=True):
        places[index], place = place, place * sizes[index]
    return total, places


def shuffled(codes: Numbers, size: int, key: int) -> Numbers:
    """A keyed permutation of the numbers below `size`, which needs no memory of earlier ones."""
    if size <= _LARGEST_SHUFFLED_TABLE:
        return np.argsort(_mixed(numbers(0, size) * _GOLDEN + key)).view(np.uint64)[codes]
    result = _feistel(codes, size, key)
    # The network permutes a power of two, so what lands outside goes through it again.
    outside = np.flatnonzero(result >= size)
    while len(outside):
        result[outside] = _feistel(result[outside], size, key)
        outside = outside[result[outside] >= size]
    return result


def _feistel(codes: Numbers, size: int, key: int) -> Numbers:
    bits = (size - 1).bit_length()
    left_bits, right_bits = bits - bits // 2, bits // 2
    left, right = codes >> right_bits, codes & ((1 << right_bits) - 1)
    for turn in range(_FEISTEL_ROUNDS):
        left ^= _mixed(right + key_of(key, turn)) >> (64 - left_bits)
        left, right, left_bits, right_bits = right, left, right_bits, left_bits
    return np.asarray(left << right_bits | right, np.uint64)
