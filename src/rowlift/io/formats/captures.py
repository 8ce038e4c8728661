"""Columns that Polars finds in texts by a regular expression, with Python for the odd texts."""

from __future__ import annotations

import re
from collections.abc import Callable, Container

import polars as pl

from rowlift.model.errors import Problem
from rowlift.model.types import Row

Columns = dict[str, pl.Series]

GROUP = re.compile(r"\(\?P<g(\d+)>")
_MOST_GROUPS = 15
"""Polars has a one-pass engine, several times as fast as its others, for up to 16 groups."""


def captured(texts: pl.Series, source: str) -> tuple[list[pl.Series], pl.Series]:
    """Match each whole text. Gives the groups, which are named from `g1` on, and the failures."""
    groups: list[pl.Series] = []
    for start in range(1, len(GROUP.findall(source)) + 1, _MOST_GROUPS) or [1]:
        some = with_only(source, range(start, start + _MOST_GROUPS))
        # The last group takes part in every match, and so shows which texts matched.
        *found, matched = texts.str.extract_groups(rf"\A{some}\z(?P<end>)").struct.unnest()
        groups += found
    return groups, matched.is_null()


def with_only(source: str, numbers: Container[int]) -> str:
    return GROUP.sub(lambda it: it[0] if int(it[1]) in numbers else "(?:", source)


def texts_where(texts: pl.Series, mask: pl.Series) -> dict[int, str]:
    return dict(zip(mask.arg_true().to_list(), texts.filter(mask).to_list(), strict=True))


def patch(
    columns: Columns, texts: dict[int, str], parse: Callable[[str], Row | Problem]
) -> dict[int, Problem] | None:
    """Put in what Python reads from these texts. Gives the failures, or None for another shape."""
    rows, failed, names = dict[int, Row](), dict[int, Problem](), list(columns)
    for at, text in texts.items():
        if isinstance(parsed := parse(text), Problem):
            failed[at] = parsed
        elif list(parsed) != names or not {dict, list}.isdisjoint(map(type, parsed.values())):
            return None
        else:
            rows[at] = parsed
    positions = pl.Series(list(rows), dtype=pl.UInt32)
    for name in names if rows else ():
        values = pl.Series([row[name] for row in rows.values()], dtype=pl.String)
        columns[name] = columns[name].clone().scatter(positions, values)
    return failed
