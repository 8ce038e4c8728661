"""Match objects. A column of them holds the texts that matched; groups are found when asked for."""

from __future__ import annotations

import operator
import re
from typing import Annotated

import polars as pl
from msgspec import Struct

from rowlift.engine.lift.containers import record_of, tuple_of
from rowlift.engine.lift.masks import mask_of, opposite
from rowlift.engine.lift.primitives.composite import where
from rowlift.engine.lift.primitives.regex.dialect import Translation
from rowlift.engine.lift.registry import plain, primitive, pure
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Const, Value, Vec, choose

Matches = Annotated[Vec, re.Match]

plain(re.Match)
pure(re.Match.start, re.Match.end, re.Match.span)


class _Search(Struct, frozen=True):
    pattern: re.Pattern[str]
    source: str

    def groups(self, text: pl.Series) -> list[pl.Series]:
        return text.str.extract_groups(self.source).struct.unnest().get_columns()

    def whole(self, text: pl.Series) -> pl.Series:
        return text.str.extract(self.source, 0)


def matches_of(rows: Rows, translation: Translation, text: pl.Series, form: str) -> Vec:
    """Match the texts. `form` is a template that puts anchors around the pattern."""
    source, unsure = translation.source_for(rows, text)
    rows.doubt(unsure)
    search = _Search(translation.pattern, form.format(source))
    return Vec(re.Match, where(text, text.str.contains(search.source)), search)


def _group(rows: Rows, match: Vec, name: int | str, default: object = None) -> Value:
    search: _Search = match.detail
    number = search.pattern.groupindex.get(name, -1) if isinstance(name, str) else name
    if not 0 <= number <= search.pattern.groups:
        rows.stop(IndexError)
    if number == 0:
        return Vec(str, rows.fact(match.series, search.whole), nullable=False)
    text = rows.fact(match.series, search.groups)[number - 1]
    if default is None:
        return Vec(str, text)
    absent = mask_of(text.is_null())
    return choose([(absent, Const(default)), (opposite(absent), Vec(str, text, nullable=False))])


@primitive(bool)
def matched(rows: Rows, match: Matches, /) -> bool:
    return True


@primitive(re.Match.group)
def group(rows: Rows, match: Matches, /, *names: int | str) -> Value:
    found = [_group(rows, match, name) for name in names or (0,)]
    return tuple_of(*found) if len(found) > 1 else found[0]


@primitive(operator.getitem)
def item(rows: Rows, match: Matches, name: int | str, /) -> Value:
    return _group(rows, match, name)


@primitive(re.Match.groups)
def groups(rows: Rows, match: Matches, /, default: str | int | None = None) -> Value:
    numbers = range(1, match.detail.pattern.groups + 1)
    return tuple_of(*(_group(rows, match, number, default) for number in numbers))


@primitive(re.Match.groupdict)
def named_groups(rows: Rows, match: Matches, /, default: str | int | None = None) -> Value:
    names = match.detail.pattern.groupindex
    return record_of({name: _group(rows, match, name, default) for name in names})
