"""Comparing, searching, cutting and padding text."""

import operator
from collections.abc import Callable
from typing import Any

import polars as pl
from polars.series.string import StringNameSpace

from rowlift.engine.lift.characters import WHITESPACE, alphabet, part_of
from rowlift.engine.lift.containers import Items
from rowlift.engine.lift.dispatch import apply, truth
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.expressions import boolean
from rowlift.engine.lift.iteration import fixed_items
from rowlift.engine.lift.masks import any_of
from rowlift.engine.lift.per_value import except_where, last_resort, per_value
from rowlift.engine.lift.primitives.numbers import magnitude
from rowlift.engine.lift.registry import Ints, TextColumn, Texts, primitive, pure
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.tape import BOUNDARY, Tape
from rowlift.engine.lift.texts import Concatenation, Taped, on_tape, tape_of
from rowlift.engine.lift.values import Const, Objects, Value, Vec, single
from rowlift.model.columns.values import INT

MAX_WIDTH = 10_000
"""Python takes the rows that pad or repeat beyond this, so a stray number cannot fill memory."""
_FAR = 2**31 - 1
_SHORT_RUN = 100
_LONG_BYTES = 200

pure(*(getattr(str, name) for name in dir(str) if not name.startswith("_")), ord, chr)


def literal(text: str) -> str:
    """The constant, if Polars can hold it."""
    if single(Const(text)) is None:
        raise NoForm("text with a lone surrogate has no lifted form")
    return text


def lengths_of(text: pl.Series) -> pl.Series:
    return text.str.len_chars().cast(INT)


def fits_tape(*constants: str) -> bool:
    return not any(BOUNDARY in literal(constant) for constant in constants)


def _is_long(text: TextColumn) -> bool:
    """Whether texts are too long for a tape, on which each step passes over every byte."""
    if isinstance(text, Taped) or text.series.is_empty():
        return False
    return text.series.str.len_bytes().sum() > _LONG_BYTES * len(text.series)


def _comparison(compare: Callable[[Any, Any], Any]) -> None:
    @primitive(compare)
    def compare_text(rows: Rows, left: TextColumn, right: Texts | str, /) -> Any:
        if isinstance(left, Taped) and isinstance(right, str) and not right:
            return compare(left.tape.sizes, 0)
        return compare(left.series, literal(right) if isinstance(right, str) else right)


for _compare in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    _comparison(_compare)


@primitive(operator.add)
def concatenate(rows: Rows, left: TextColumn | str, right: TextColumn | str, /) -> Value:
    return Concatenation(*(literal(it) if isinstance(it, str) else it for it in (left, right)))


@primitive(bool)
def not_empty(rows: Rows, text: TextColumn, /) -> pl.Series:
    return text.tape.sizes > 0 if isinstance(text, Taped) else text.series != ""


@primitive(len)
def length_of_column(rows: Rows, text: TextColumn, /) -> pl.Series:
    return text.tape.lengths() if isinstance(text, Taped) else length(rows, text.series)


def length(rows: Rows, text: pl.Series) -> pl.Series:
    tape = rows.known(text, Tape.of)
    if tape is not None and tape.spoiled is False and tape.is_ascii:
        sizes: pl.Series = tape.sizes
        return sizes
    return rows.fact(text, lengths_of)


@primitive(operator.contains)
def contains(rows: Rows, text: Texts, part: Texts | str, /) -> pl.Series:
    return text.str.contains(literal(part) if isinstance(part, str) else pl.lit(part), literal=True)


@primitive(str.startswith)
def starts_with(rows: Rows, text: Texts, prefix: Texts, /) -> pl.Series:
    return text.str.starts_with(prefix)  # type: ignore[arg-type]


@primitive(str.endswith)
def ends_with(rows: Rows, text: Texts, suffix: Texts, /) -> pl.Series:
    return text.str.ends_with(suffix)  # type: ignore[arg-type]


def _any_affix(key: Any) -> None:
    @primitive(key)
    def has_any_affix(rows: Rows, text: Texts, affixes: tuple[str, ...], /) -> Value:
        if not all(type(affix) is str for affix in affixes):
            raise NoForm(f"{key.__name__}() is lifted only with text")
        return boolean(any_of(truth(rows, apply(rows, key, text, affix)) for affix in affixes))


_any_affix(str.startswith)
_any_affix(str.endswith)


@primitive(str.removeprefix)
def remove_prefix(rows: Rows, text: Texts, prefix: Texts, /) -> pl.Series:
    return part_of(rows, text, text.str.strip_prefix(prefix))


@primitive(str.removesuffix)
def remove_suffix(rows: Rows, text: Texts, suffix: Texts, /) -> pl.Series:
    return part_of(rows, text, text.str.strip_suffix(suffix))


def _stripping(key: Any, natively: Callable[..., pl.Series], *steps: int) -> None:
    @primitive(key)
    def strip(rows: Rows, text: TextColumn, chars: str | None = None, /) -> pl.Series | Value:
        if chars is None and _is_long(text):
            return part_of(rows, text.series, natively(text.series.str, WHITESPACE))
        tape = tape_of(rows, text)
        flags = tape.among(WHITESPACE if chars is None else chars)
        return on_tape(text, tape, tape.stripped(flags, steps))


_stripping(str.strip, StringNameSpace.strip_chars, 1, -1)
_stripping(str.lstrip, StringNameSpace.strip_chars_start, 1)
_stripping(str.rstrip, StringNameSpace.strip_chars_end, -1)


@primitive(str.replace)
def replace(
    rows: Rows, text: TextColumn, old: str, new: Texts | str, count: int = -1, /
) -> pl.Series | Value:
    if not literal(old) or not (-_FAR < count < 0 or count == 1):
        raise NoForm("this use of replace() has no lifted form")
    if isinstance(new, str) and fits_tape(new, old) and count < 0:
        if _is_long(text):
            return text.series.str.replace_many([old], [new])
        tape = tape_of(rows, text)
        return on_tape(text, tape, tape.marking(old).filled(new))
    change = text.series.str.replace if count == 1 else text.series.str.replace_all
    new = new if isinstance(new, str) or not new.has_nulls() else new.fill_null("")
    return change(old, new, literal=True)  # type: ignore[arg-type]


@primitive(str.count)
def count(rows: Rows, text: Texts, part: str, /) -> pl.Series:
    if not literal(part):
        return length(rows, text) + 1
    return text.str.count_matches(part, literal=True).cast(INT)


@primitive(str.find)
def find(rows: Rows, text: Texts, part: str, /) -> pl.Series:
    if not literal(part) or alphabet(rows, text).isascii():
        return text.str.find(part, literal=True).cast(INT).fill_null(-1)
    # Polars' `find` counts bytes, so measure the text before the match in characters.
    before, after = text.str.splitn(part, 2).struct.unnest().get_columns()
    return lengths_of(before).zip_with(after.is_not_null(), pl.Series([-1]))


@primitive(str.index)
def index(rows: Rows, text: Texts, part: str, /) -> pl.Series:
    position = find(rows, text, part)
    rows.fail(position < 0, ValueError)
    return position


@primitive(operator.getitem)
def character_at(rows: Rows, text: Texts, position: Ints | int, /) -> pl.Series:
    if isinstance(position, int):
        position = max(-_FAR, min(position, _FAR))
        size = -position if position < 0 else position + 1
        rows.fail((text == "") if size == 1 else length(rows, text) < size, IndexError)
    else:
        size_of = length(rows, text)
        rows.fail((position >= size_of) | (position < -size_of), IndexError)
        position = position.clip(-_FAR, _FAR)
    return part_of(rows, text, text.str.slice(position, 1))


def window(lengths: pl.Series, start: Any, stop: Any) -> tuple[pl.Series, pl.Series]:
    """The offset and size of a slice, whose bounds are None, ints or series."""

    def within(bound: Any) -> pl.Series:
        if isinstance(bound, int):
            bound = pl.Series([max(-_FAR, min(bound, _FAR))]).new_from_index(0, len(lengths))
        bound = bound.clip(-_FAR, _FAR)
        return (bound + lengths * (bound < 0).cast(INT)).clip(0).clip(upper_bound=lengths)  # type: ignore[no-any-return]

    offset = within(0 if start is None else start)
    return offset, ((lengths if stop is None else within(stop)) - offset).clip(0)


def bounds_of(rows: Rows, cut: slice | Items) -> list[Any]:
    """Start, stop and step, each None, an int or a series."""
    if isinstance(cut, slice):
        parts: list[Value] = [Const(part) for part in (cut.start, cut.stop, cut.step)]
    elif cut.kind is slice:
        parts = [_only_case(rows, part) for part in fixed_items(rows, cut)]
    if getattr(cut, "kind", slice) is not slice or any(
        part.kind not in (int, type(None)) or isinstance(part, Objects) for part in parts
    ):
        raise NoForm("a slice is lifted only with ints")
    return [part.series if isinstance(part, Vec) else part.value for part in parts]  # type: ignore[attr-defined]


def _only_case(rows: Rows, value: Value) -> Value:
    (_, first), *others = rows.split(value)
    rows.doubt(any_of(mask for mask, _ in others))
    return first


@primitive(operator.getitem)
def cut_text(rows: Rows, text: Texts, cut: slice | Items, /) -> pl.Series | Value:
    start, stop, step = bounds_of(rows, cut)
    if isinstance(step, int) and step == -1 and start is None and stop is None:
        # Polars reverses by grapheme, and Python by code point.
        return per_value(rows, operator.getitem, str, text, slice(None, None, -1))
    if step is not None:
        return per_value(rows, lambda text, *cut: text[slice(*cut)], str, text, start, stop, step)
    start = 0 if start is None else start
    simple = all(
        bound is None or (isinstance(bound, int) and abs(bound) < _FAR) for bound in (start, stop)
    )
    if simple and stop is None:
        part = text.str.slice(start) if start >= 0 else text.str.tail(-start)
    elif simple and start == 0:
        part = text.str.head(stop)
    elif simple and start > 0 and stop >= 0:
        part = text.str.slice(start, max(stop - start, 0))
    else:
        part = text.str.slice(*window(length(rows, text), start, stop))
    return part_of(rows, text, part)


def _width(rows: Rows, width: pl.Series) -> pl.Series:
    if width.is_between(0, MAX_WIDTH).all():
        return width
    rows.doubt(width > MAX_WIDTH)
    return width.zip_with(width <= MAX_WIDTH, pl.Series([0])).clip(0)


def _filler(fill: str) -> str:
    if len(literal(fill)) != 1:
        raise NoForm("text is padded with one character")
    return fill


@primitive(str.rjust)
def pad_left(rows: Rows, text: Texts, width: Ints, fill: str = " ", /) -> pl.Series:
    return text.str.pad_start(_width(rows, width), _filler(fill))


@primitive(str.ljust)
def pad_right(rows: Rows, text: Texts, width: Ints, fill: str = " ", /) -> pl.Series:
    return text.str.pad_end(_width(rows, width), _filler(fill))


@primitive(str.zfill)
def pad_with_zeros(rows: Rows, text: Texts, width: Ints, /) -> Value:
    signed = text.str.starts_with("-") | text.str.starts_with("+")
    return except_where(rows, signed, pad_left(rows, text, width, "0"), str.zfill, text, width)


@primitive(operator.mul)
def repeat(rows: Rows, text: Texts | str, times: Ints | int, /) -> pl.Series | Value:
    if isinstance(text, str) and isinstance(times, pl.Series) and len(text) == 1:
        times, fill = _width(rows, times), _filler(text)
        if (most := magnitude(times)) < _SHORT_RUN:
            return pl.Series([fill * size for size in range(most + 1)]).gather(times)
        return pl.Series([""]).new_from_index(0, rows.height).str.pad_start(times, fill)
    if isinstance(times, int) and 0 < times <= 8:
        return pl.select(pl.concat_str([pl.lit(text)] * times)).to_series()
    rows.doubt(times > MAX_WIDTH)
    return per_value(rows, operator.mul, str, text, times)


@primitive(operator.mul)
def repeat_reversed(rows: Rows, times: Ints | int, text: Texts | str, /) -> pl.Series | Value:
    return repeat(rows, text, times)


@primitive(str.center)
def centre(rows: Rows, text: Texts, width: Ints, fill: str = " ", /) -> pl.Series:
    width, size = _width(rows, width), length(rows, text)
    spare = (width - size).clip(0)
    left = pad_left(rows, text, size + spare // 2 + (spare & width & 1), fill)
    return pad_right(rows, left, width, fill)


last_resort(str, str.replace, str.strip, str.lstrip, str.rstrip, str.expandtabs, chr)
last_resort(int, str.count, str.find, str.rfind, str.index, str.rindex, ord)
last_resort(bool, str.startswith, str.endswith)
