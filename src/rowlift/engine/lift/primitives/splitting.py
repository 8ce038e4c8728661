"""Cutting text into parts, and joining parts into text."""

from functools import partial
from typing import Any

import polars as pl

from rowlift.engine.lift.characters import WHITESPACE, Spelled, part_of
from rowlift.engine.lift.containers import Items, tuple_of
from rowlift.engine.lift.dispatch import some_cases
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.iteration import collect, holding_none
from rowlift.engine.lift.masks import Mask, mask_of, only_in, without
from rowlift.engine.lift.per_value import last_resort
from rowlift.engine.lift.primitives.text import fits_tape, lengths_of, literal
from rowlift.engine.lift.registry import TextColumn, Texts, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.tape import MARK, overlaps_itself
from rowlift.engine.lift.texts import Pieces, Taped, concatenated, tape_of, words_of
from rowlift.engine.lift.values import Const, Mixed, Value, Vec, series_of
from rowlift.model.columns.codes import byte, moved
from rowlift.model.columns.values import TEXT, TEXT_LIST

_MAX_SPLITS = 8
_LINE_BREAKS = "".join(it for it in WHITESPACE if it.splitlines() == [""])


@primitive(str.split)
def split(rows: Rows, text: TextColumn, /, sep: str | None = None, maxsplit: int = -1) -> Value:
    if sep is None and maxsplit == -1:
        tape = tape_of(rows, text)
        return words_of(tape, tape.among(WHITESPACE))
    if not sep or not -1 <= maxsplit <= _MAX_SPLITS or not fits_tape(sep):
        raise NoForm("this use of split() has no lifted form")
    if maxsplit == -1:
        return Pieces(tape_of(rows, text).marking(sep))
    first, *rest = _first_parts(rows, text.series, sep, maxsplit + 1)
    later = [(mask_of(part.is_not_null()), Vec(str, part, nullable=False)) for part in rest]
    return Items(list, [(True, Vec(str, first, nullable=False)), *later])


@primitive(str.splitlines)
def split_lines(rows: Rows, text: TextColumn, /) -> Value:
    whole = tape_of(rows, text)
    tape = whole.without(whole.among("\r") & moved(whole.among("\n"), -1))
    marked = tape.marking_each(tape.among(_LINE_BREAKS))
    last_break = (marked.codes == byte(MARK)) & moved(marked.boundaries, -1, True)
    return Pieces(marked.without(last_break), mask_of(whole.sizes == 0))


def _first_parts(rows: Rows, text: pl.Series, sep: str, most: int) -> list[pl.Series]:
    parts = text.str.splitn(literal(sep), most).struct.unnest().get_columns()
    return [part_of(rows, text, part) for part in parts]


def _around_last(text: pl.Series, sep: str) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Whether the separator occurs, and what stands before and after its last occurrence."""
    if overlaps_itself(sep) or not literal(sep):
        raise NoForm("a separator that can overlap itself is found from the left")
    parts = text.str.split(sep)
    after = parts.list.last()
    return parts.list.len() > 1, text.str.head(-lengths_of(after) - len(sep)), after


@primitive(str.rsplit)
def split_last(rows: Rows, text: Texts, /, sep: str, maxsplit: int) -> Value:
    if maxsplit != 1:
        raise NoForm("this use of rsplit() has no lifted form")
    found, before, after = _around_last(text, sep)
    return Items(list, [(mask_of(found), Vec(str, before)), (True, Vec(str, after))])


def _if_found(found: pl.Series, sep: str) -> pl.Series:
    return pl.Series(["", sep]).gather(found.cast(pl.UInt32))


@primitive(str.partition)
def partition(rows: Rows, text: Texts, sep: str, /) -> Value:
    if not sep:
        rows.stop(ValueError)
    before, after = _first_parts(rows, text, sep, 2)
    return tuple_of(before, _if_found(after.is_not_null(), sep), after.fill_null(""))


@primitive(str.rpartition)
def partition_last(rows: Rows, text: Texts, sep: str, /) -> Value:
    found, before, after = _around_last(text, sep)
    return tuple_of(before, _if_found(found, sep), after)


@primitive(str.join)
def join(rows: Rows, sep: str, parts: Value, /) -> Value:
    if isinstance(parts, Mixed) and all(isinstance(it, Pieces) for _, it in parts.cases):
        return some_cases(rows, [(at, partial(_join, rows, sep, it)) for at, it in parts.cases])
    parts = collect(rows, parts)
    spelled = isinstance(parts, Spelled) and parts.dtype == TEXT and not sep
    if spelled and isinstance(parts, Spelled) and fits_tape("".join(parts.items.values())):
        return Taped(parts.joined())
    return some_cases(rows, [(at, partial(_join, rows, sep, it)) for at, it in rows.split(parts)])


def _join(rows: Rows, sep: str, parts: Value) -> Value:
    if isinstance(parts, Pieces) and fits_tape(sep):
        return Taped(parts.tape.filled(sep))
    if isinstance(parts, Vec):
        lists = parts.series.str.split("") if parts.kind is str else parts.series
        if lists.dtype != TEXT_LIST:
            rows.doubt(lists.list.len() > 0)
            return Const("")
        rows.doubt(holding_none(lists))
        return Vec(str, lists.list.join(literal(sep)))
    if not isinstance(parts, Items):
        rows.stop()
    texts = [found for entry in parts.entries if (found := _text_of(rows, *entry)) is not None]
    if all(isinstance(text, str) for text in texts):
        return Const(sep.join(texts))
    if not any(isinstance(text, pl.Series) and text.has_nulls() for text in texts):
        spaced = [it for text in texts for it in (sep, text)][1:]
        given = (it for it in spaced if not isinstance(it, str) or literal(it))
        return Vec(str, concatenated(*given))
    pieces = [pl.lit(literal(text) if isinstance(text, str) else text) for text in texts]
    whole = pl.concat_str(pieces, separator=literal(sep), ignore_nulls=True)
    return Vec(str, pl.select(whole).to_series())


def _text_of(rows: Rows, present: Mask, item: Value) -> Any:
    """The item as a constant, or as a series that is null where it is absent."""
    cases = rows.within(present, partial(rows.split, item)) or []
    texts = [(mask, part) for mask, part in cases if part.kind is str]
    rows.doubt(without(present, texts[0][0] if texts else False))
    if not texts:
        return None
    part, everywhere = texts[0][1], without(rows.active, present) is False
    if everywhere and isinstance(part, Const):
        return part.value
    series = series_of(part, rows.height)
    if series is None:
        raise NoForm("text with a lone surrogate has no lifted form")
    return series if everywhere else only_in(present, series)


last_resort(list, str.split, str.rsplit, str.splitlines)
