"""Text."""

import operator

import polars as pl

from rowlift.lift.registry import Texts, primitive
from rowlift.lift.rows import Rows


@primitive(operator.add)
def concatenate(rows: Rows, left: Texts, right: Texts, /) -> pl.Series:
    return left + right


@primitive(bool)
def not_empty(rows: Rows, text: Texts, /) -> pl.Series:
    return text != ""


@primitive(operator.eq)
def equal(rows: Rows, left: Texts, right: Texts, /) -> pl.Series:
    return left == right
