"""The functions of `re`, and the methods of a compiled pattern."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import Mask, either, mask_of
from rowlift.engine.lift.per_value import except_where, per_value
from rowlift.engine.lift.primitives.regex.dialect import (
    class_repeats,
    compiled,
    replacement_of,
    translated,
)
from rowlift.engine.lift.primitives.regex.matches import matches_of
from rowlift.engine.lift.primitives.text import fits_tape
from rowlift.engine.lift.registry import TextColumn, Texts, plain, primitive, pure
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.tape import Tape
from rowlift.engine.lift.texts import Pieces, on_tape, tape_of, words_of
from rowlift.engine.lift.values import Value, Vec

Pattern = str | re.Pattern[str]
Flags = int | re.RegexFlag

_CUT = "\0"
"""Marks where a text is to be split, as Polars splits only at literal text."""

plain(re.Pattern, re.RegexFlag)
pure(re.compile, re.escape)


def _register_search(function: Callable[..., Any], form: str) -> None:
    @primitive(function)
    def by_function(rows: Rows, pattern: Pattern, string: Texts, flags: Flags = 0) -> Vec:
        return matches_of(rows, translated(compiled(pattern, flags)), string, form)

    # From Python 3.15 on, `match` is also called `prefixmatch`.
    @primitive(*((re.Pattern, name) for name in re.__all__ if getattr(re, name) is function))
    def by_method(rows: Rows, pattern: re.Pattern[str], /, string: Texts) -> Vec:
        return matches_of(rows, translated(pattern), string, form)


_register_search(re.search, "{}")
_register_search(re.match, r"\A{}")
_register_search(re.fullmatch, r"\A{}\z")


def _replace(
    rows: Rows, pattern: re.Pattern[str], text: pl.Series, template: str, count: int
) -> tuple[pl.Series, Mask]:
    """Replace matches by a Polars template. Also gives the rows where the result may be wrong."""
    translation = translated(pattern)
    # The engines go on differently after an empty match, which cannot show if it gives nothing.
    empty = translation.can_be_empty and count == 0 and (template or not translation.greedy)
    if empty or count not in (0, 1):
        raise NoForm("the engines may find different matches")
    source, unsure = translation.source_for(rows, text)
    replace = text.str.replace if count else text.str.replace_all
    return replace(source, template), unsure


def _pieces(
    rows: Rows, pattern: re.Pattern[str], text: pl.Series, template: str, count: int
) -> tuple[pl.Series, Mask]:
    marked, unsure = _replace(rows, pattern, text, template, count)
    return marked.str.split(_CUT), either(unsure, mask_of(text.str.contains(_CUT, literal=True)))


def _or_python(
    rows: Rows,
    lifted: Callable[[], tuple[pl.Series, Mask]],
    gives: type,
    method: Callable[..., Any],
    *arguments: Any,
) -> Value:
    """Use Polars' engine where it is right, and call Python's for each of the other values."""
    try:
        result, unsure = lifted()
    except NoForm:
        return per_value(rows, method, gives, *arguments)
    return except_where(rows, unsure, result, method, *arguments)


def _marked(pattern: re.Pattern[str], tape: Tape) -> Tape:
    """Put a mark in place of each match of a pattern that is one class of characters."""
    flags = tape.passing(pattern.match)
    return tape.marking_runs(flags) if class_repeats(pattern) else tape.marking_each(flags)


@primitive(re.sub)
def substitute(
    rows: Rows, pattern: Pattern, repl: str, string: TextColumn, count: Flags = 0, flags: Flags = 0
) -> Value:
    return substitute_compiled(rows, compiled(pattern, flags), repl, string, int(count))


@primitive(re.Pattern.sub)
def substitute_compiled(
    rows: Rows, pattern: re.Pattern[str], /, repl: str, string: TextColumn, count: int = 0
) -> Value:
    template = replacement_of(pattern, repl)
    if class_repeats(pattern) is not None and not count and "\\" not in repl and fits_tape(repl):
        tape = tape_of(rows, string)
        return on_tape(string, tape, _marked(pattern, tape).filled(repl))
    lifted = partial(_replace, rows, pattern, string.series, template, count)
    return _or_python(rows, lifted, str, pattern.sub, repl, string, count)


@primitive(re.split)
def split(
    rows: Rows, pattern: Pattern, string: TextColumn, maxsplit: int = 0, flags: Flags = 0
) -> Value:
    return split_compiled(rows, compiled(pattern, flags), string, maxsplit)


@primitive(re.Pattern.split)
def split_compiled(
    rows: Rows, pattern: re.Pattern[str], /, string: TextColumn, maxsplit: int = 0
) -> Value:
    if pattern.groups:
        raise NoForm("splitting at a regular expression with groups has no lifted form")
    if class_repeats(pattern) is not None and not maxsplit:
        return Pieces(_marked(pattern, tape_of(rows, string)))
    lifted = partial(_pieces, rows, pattern, string.series, _CUT, maxsplit)
    return _or_python(rows, lifted, list, pattern.split, string, maxsplit)


@primitive(re.findall)
def find_all(rows: Rows, pattern: Pattern, string: TextColumn, flags: Flags = 0) -> Value:
    return find_all_compiled(rows, compiled(pattern, flags), string)


@primitive(re.Pattern.findall)
def find_all_compiled(rows: Rows, pattern: re.Pattern[str], /, string: TextColumn) -> Value:
    if pattern.groups > 1:
        raise NoForm("findall() with several groups has no lifted form")
    if class_repeats(pattern):
        tape = tape_of(rows, string)
        return words_of(tape, ~(tape.passing(pattern.match) | tape.boundaries))

    def lifted() -> tuple[pl.Series, Mask]:
        if pattern.groups or translated(pattern).can_be_empty:
            kept = "${g1}" if pattern.groups else "${0}"
            pieces, unsure = _pieces(rows, pattern, string.series, _CUT + kept + _CUT, 0)
            return pieces.list.gather_every(2, 1), unsure
        source, unsure = translated(pattern).source_for(rows, string.series)
        return string.series.str.extract_all(source), unsure

    return _or_python(rows, lifted, list, pattern.findall, string)
