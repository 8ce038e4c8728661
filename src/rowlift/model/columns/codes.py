"""Bytes as a series, and flags over them, which Polars works through far faster than texts."""

from __future__ import annotations

from functools import cache

import polars as pl

BYTES = pl.List(pl.UInt8)
_BLOCK = 1 << 18
"""Positions are found in blocks of this size, which fit in the processor's cache."""


@cache
def byte(code: int) -> pl.Series:
    return pl.Series([code], dtype=pl.UInt8)


def codes_of(data: bytes) -> pl.Series:
    codes: pl.Series = pl.Series([data], dtype=pl.Binary).cast(BYTES)[0]
    return codes


def slices(whole: pl.Series, starts: pl.Series, sizes: pl.Series) -> pl.Series:
    """Cut the one binary value of `whole` into pieces, by their offsets and sizes in bytes."""
    return pl.select(pl.lit(whole).bin.slice(starts, sizes)).to_series()


@cache
def _flag(value: bool) -> pl.Series:
    return pl.Series([value])


def moved(flags: pl.Series, by: int, edge: bool = False) -> pl.Series:
    """Shift the flags `by` places later, and fill the vacated places with `edge`."""
    size = min(abs(by), len(flags))
    kept = flags.slice(0 if by > 0 else size, len(flags) - size)
    filler = _flag(edge).new_from_index(0, size)
    return (filler.append(kept) if by > 0 else kept.append(filler)).rechunk()


def spread(seeds: pl.Series, through: pl.Series, step: int = 1) -> pl.Series:
    """Extend each seed over the run of `through` after it, or before it if `step` is -1."""
    while through.any():
        seeds = seeds | (through & moved(seeds, step))
        through, step = through & moved(through, step), 2 * step
    return seeds


@cache
def _block_numbers() -> pl.Series:
    return pl.int_range(_BLOCK, dtype=pl.UInt32, eager=True)


def counting(size: int) -> pl.Series:
    if size <= _BLOCK:
        return _block_numbers().slice(0, size)
    return pl.int_range(size, dtype=pl.UInt32, eager=True)


def positions(flags: pl.Series) -> pl.Series:
    """The indices of the true flags. `arg_true` takes several times as long."""
    found = counting(min(len(flags), _BLOCK)).filter(flags.slice(0, _BLOCK))
    for start in range(_BLOCK, len(flags), _BLOCK):
        block = flags.slice(start, _BLOCK)
        found.append(counting(len(block)).filter(block) + start)
    return found.rechunk()
