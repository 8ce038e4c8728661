"""Sets of rows.

A mask is True (every row), False (none), or a Boolean series without nulls. A series of no rows
stands for an unknown set, which is what makes lifting enter every branch.
"""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

Mask = pl.Series | bool
_YES, _NO = pl.Series([True]), pl.Series([False])


def mask_of(flags: Mask, *, null: bool = False) -> Mask:
    if isinstance(flags, bool) or flags.is_empty():
        return flags
    if flags.has_nulls():
        flags = flags.ne_missing(_NO) if null else flags.eq_missing(_YES)
    if not flags.any():
        return False
    return True if flags.all() else flags


def both(first: Mask, second: Mask) -> Mask:
    if isinstance(first, bool):
        return first and second
    if isinstance(second, bool):
        return second and first
    return first if first is second else mask_of(first & second)


def either(first: Mask, second: Mask) -> Mask:
    if isinstance(first, bool):
        return first or second
    if isinstance(second, bool):
        return second or first
    return first if first is second else mask_of(first | second)


def opposite(mask: Mask) -> Mask:
    return not mask if isinstance(mask, bool) else ~mask


def without(first: Mask, second: Mask) -> Mask:
    return False if first is second or first is False else both(first, opposite(second))


def any_of(masks: Iterable[Mask]) -> Mask:
    union: Mask = False
    for mask in masks:
        union = either(union, mask)
    return union


def all_of(masks: Iterable[Mask]) -> Mask:
    common: Mask = True
    for mask in masks:
        common = both(common, mask)
    return common


def flags_of(mask: Mask, height: int) -> pl.Series:
    return (_YES if mask else _NO).new_from_index(0, height) if isinstance(mask, bool) else mask


def count(mask: Mask, height: int) -> int:
    return height * mask if isinstance(mask, bool) else int(mask.sum())


def only_in(mask: Mask, series: pl.Series) -> pl.Series:
    """The series, with nulls outside the mask."""
    return series if mask is True else series.zip_with(flags_of(mask, len(series)), series.clear(1))
