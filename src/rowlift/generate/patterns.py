"""Text built from parts. Regexes, placeholders and random text all come down to these."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, count, pairwise, product

import numpy as np
import polars as pl
from msgspec.structs import replace

from rowlift.generate.draws import Draws, Values, choice, place_values

LONGEST = 1 << 20
"""The most characters in one value."""
MOST_PARTS = 2000
_ENOUGH_CODES = 1 << 40
_LARGEST_TABLE = 4096
_MOST_TABLES = 4
"""Joining texts from up to this many tables is quicker than drawing each character."""


class Pattern(Values, frozen=True):
    """A generator of text. Its `weight` is the most characters that it gives."""

    shortest: int = 0
    alphabet: frozenset[str] = frozenset()
    parts: int = 1
    listed: tuple[str, ...] = ()
    """Every text that the pattern gives, if it is a list of equally likely texts."""
    pieces: tuple[Pattern, ...] = ()
    """The pattern's pieces, if it is a plain sequence, so that a longer sequence can flatten it."""

    @property
    def is_fixed(self) -> bool:
        return self.shortest == self.weight


def _limited(longest: int, parts: int) -> None:
    if longest > LONGEST:
        raise ValueError(f"gives more than {LONGEST:,} characters")
    if parts > MOST_PARTS:
        raise ValueError(f"has more than {MOST_PARTS:,} parts once its repeats are written out")


def words(texts: Iterable[str]) -> Pattern:
    listed = tuple(dict.fromkeys(texts))
    return Pattern(
        choice(pl.Series(listed, dtype=pl.String)).draw,
        len(listed),
        max(map(len, listed)),
        shortest=min(map(len, listed)),
        alphabet=frozenset("".join(listed)),
        listed=listed,
    )


@lru_cache(maxsize=256)
def characters(alphabet: str, least: int, most: int) -> Pattern:
    """Random text from an alphabet, which must not have NUL, since that pads shorter values."""
    _limited(most, 1)
    base = len(alphabet)
    tabled = max(n for n in range(_LARGEST_TABLE.bit_length()) if base**n <= _LARGEST_TABLE)
    if least == most <= tabled:
        return words(map("".join, product(alphabet, repeat=most)))
    if least == most <= tabled * _MOST_TABLES:
        widths = [min(tabled, most - start) for start in range(0, most, tabled)]
        return sequence([characters(alphabet, width, width) for width in reversed(widths)])
    is_ascii = alphabet.isascii()
    letters = np.array(list(map(ord, alphabet)), np.uint8 if is_ascii else np.uint32)
    by_lane = letters[np.arange(1 << 16, dtype=np.int64) * base >> 16]
    # A code is spelled by the first characters. If all of them are needed, it sets the length too.
    digits = next(n for n in count() if n == most or base**n >= _ENOUGH_CODES)
    starts = [0, *accumulate(base**n for n in range(min(least, digits), digits + 1))]

    def draw(draws: Draws) -> pl.Series:
        grid = by_lane.take(draws.wide_bits(-(-most // 4)).view(np.uint16)[:, :most])
        codes, low = draws.codes, least if draws.codes is None else max(least, digits)
        lengths = draws.fork("length").between(low, most) if low < most else None
        if codes is not None and digits == most and least < most:
            ends = np.array(starts, np.uint64)
            extra = np.searchsorted(ends, codes, side="right") - 1
            codes, lengths = codes - ends[extra], extra + least
        if codes is not None:
            for column in range(digits)[:: -1 if least == most else 1]:
                codes, digit = np.divmod(codes, base)
                grid[:, column] = letters[digit]
        if lengths is not None:
            grid *= np.arange(most, dtype=np.int32) < lengths.astype(np.int32)[:, None]
        texts = grid.view(f"{'S' if is_ascii else 'U'}{most}").ravel()
        return pl.Series(texts).cast(pl.String)

    size = starts[-1] if digits == most else base**digits
    return Pattern(draw, size, most, shortest=least, alphabet=frozenset(alphabet))


def _joined(columns: Sequence[pl.Series | pl.Expr]) -> pl.Series:
    return pl.select(pl.concat_str(columns)).to_series()


def _merged(parts: Iterable[Pattern]) -> list[Pattern]:
    """Neighbouring lists become one while that stays short, which saves a draw and a copy."""
    merged: list[Pattern] = []
    for part in parts:
        before, after = merged[-1].listed if merged else (), part.listed
        pairs = len(before) * len(after)
        if pairs and (pairs <= _LARGEST_TABLE or 1 in (len(before), len(after))):
            merged[-1] = words(first + second for first in before for second in after)
        else:
            merged.append(part)
    return merged


def _splits_one_way(parts: Sequence[Pattern]) -> bool:
    """Whether a text shows where each part ends, so that different parts give different texts."""
    if not all(part.size for part in parts):
        return False
    varying = [index for index, part in enumerate(parts) if not part.is_fixed]
    middle = parts[varying[0] : varying[-1] + 1] if varying else []
    return all(
        part.is_fixed or (following.shortest and part.alphabet.isdisjoint(following.alphabet))
        for part, following in pairwise(middle)
    )


def sequence(written: Sequence[Pattern]) -> Pattern:
    _limited(sum(part.weight for part in written), sum(part.parts for part in written))
    parts = _merged(it for part in written for it in part.pieces or [part]) or [words([""])]
    if len(parts) == 1:
        return parts[0]
    size, places = place_values([part.size for part in parts])
    provable = any(map(_splits_one_way, (written, parts)))

    def column(index: int, draws: Draws) -> pl.Series | pl.Expr:
        part, codes = parts[index], None
        if len(part.listed) == 1:
            return pl.lit(part.listed[0])
        if draws.codes is not None and index in places:
            codes = draws.codes // places[index] % part.size
        return part.draw(draws.fork(index, codes))

    return Pattern(
        lambda draws: _joined([column(index, draws) for index in range(len(parts))]),
        size if provable else 0,
        sum(part.weight for part in parts),
        shortest=sum(part.shortest for part in parts),
        alphabet=frozenset().union(*(part.alphabet for part in parts)),
        parts=sum(part.parts for part in parts),
        pieces=tuple(parts),
    )


def either(branches: Sequence[Pattern]) -> Pattern:
    if all(len(branch.listed) == 1 for branch in branches):
        return words(branch.listed[0] for branch in branches)
    if len(branches) == 1:
        return branches[0]
    _limited(0, parts := sum(branch.parts for branch in branches))

    def draw(draws: Draws) -> pl.Series:
        picks = draws.below(len(branches))
        rows = [np.flatnonzero(picks == index) for index in range(len(branches))]
        drawn = [
            branch.draw(draws.fork(index).only(rows[index]))
            for index, branch in enumerate(branches)
        ]
        return pl.concat(drawn, rechunk=True).gather(np.argsort(np.concatenate(rows)))

    return Pattern(
        draw,
        0,
        max(branch.weight for branch in branches),
        shortest=min(branch.shortest for branch in branches),
        alphabet=frozenset().union(*(branch.alphabet for branch in branches)),
        parts=parts,
    )


def repeated(part: Pattern, least: int, most: int) -> Pattern:
    if part.listed and part.is_fixed and part.weight == 1 and "\0" not in part.alphabet:
        return characters("".join(part.listed), least, most)
    _limited(part.weight * most, part.parts * most)
    if least == most:
        return sequence([part] * most)

    def draw(draws: Draws) -> pl.Series:
        times = pl.lit(pl.Series(draws.between(least, most)))
        return _joined(
            [
                pl.when(times > n).then(part.draw(draws.fork(n))).otherwise(pl.lit(""))
                for n in range(most)
            ]
        )

    return replace(
        part,
        draw=draw,
        size=0,
        weight=part.weight * most,
        shortest=part.shortest * least,
        parts=part.parts * most,
        listed=(),
        pieces=(),
    )
