"""Columns of text, and of lists of text, that are cut into rows only if something needs that."""

from __future__ import annotations

from functools import cached_property

import polars as pl

from rowlift.engine.lift.masks import Mask, flags_of, mask_of, opposite
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.tape import BOUNDARY, GAP, MARK, Tape, steps_between
from rowlift.engine.lift.values import Deferred, Vec
from rowlift.model.columns.codes import byte, counting, moved, positions, spread
from rowlift.model.columns.values import INT


class Taped(Deferred):
    kind = str

    def __init__(self, tape: Tape) -> None:
        self.tape = tape

    def build(self) -> pl.Series:
        return self.tape.texts()


def tape_of(rows: Rows, text: Vec | pl.Series) -> Tape:
    """The column as a tape. Rows that a tape cannot hold become doubtful."""
    if isinstance(text, Taped):
        return text.tape
    tape = rows.fact(text.series if isinstance(text, Vec) else text, Tape.of)
    rows.doubt(tape.spoiled)
    return tape


def on_tape(text: Vec, before: Tape, after: Tape) -> Vec:
    """The text on the tape `after`. If the tape is unchanged, the original column is reused."""
    return text if after is before else Taped(after)


class Concatenation(Deferred):
    """A chain of `+`, whose texts are copied once."""

    kind = str

    def __init__(self, *operands: Vec | str) -> None:
        self.pieces: list[pl.Series | str] = []
        for operand in operands:
            if isinstance(operand, Concatenation) and not operand.is_built:
                self.pieces += operand.pieces
            else:
                self.pieces.append(operand if isinstance(operand, str) else operand.series)

    def build(self) -> pl.Series:
        return concatenated(*self.pieces)


def concatenated(*pieces: pl.Series | str) -> pl.Series:
    """Concatenate pieces, at least one of them a column. The result is null where any piece is."""
    columns = [piece for piece in pieces if isinstance(piece, pl.Series)]
    if len(pieces) == len(columns) <= 2:
        return columns[0] + columns[1] if columns[1:] else columns[0]
    template = "".join(
        piece.replace("{", "{{").replace("}", "}}") if isinstance(piece, str) else "{}"
        for piece in pieces
    )
    return pl.select(pl.format(template, *map(pl.lit, columns))).to_series()


class Pieces(Deferred):
    """Lists of text, as a tape with a mark between the items of a row."""

    kind = list

    def __init__(self, tape: Tape, vacant: Mask = False) -> None:
        self.tape = tape
        self.vacant = vacant
        """The rows with no items. On the tape they look like lists of one empty text."""

    @cached_property
    def _marks(self) -> pl.Series:
        return self.tape.codes == byte(MARK)

    @cached_property
    def flat(self) -> Tape:
        """A tape with one row for each item, and one for each vacant row."""
        height = self.tape.height + int(self._marks.sum())
        return Tape(byte(0).zip_with(self._marks, self.tape.codes), height)

    @cached_property
    def items(self) -> Taped:
        return Taped(self.flat)

    @cached_property
    def _is_last(self) -> pl.Series:
        """For each row of `flat`, whether it ends a list."""
        ends_list = self.tape.codes.filter(self.flat.boundaries) == byte(0)
        return ends_list.append(flags_of(True, min(self.tape.height, 1))).rechunk()

    @cached_property
    def _lasts(self) -> pl.Series:
        return positions(self._is_last).cast(INT)

    @cached_property
    def _width(self) -> int | None:
        """How many rows of `flat` each list has, if all have the same."""
        width, spare = divmod(self.flat.height, self.tape.height or 1)
        even = (
            width
            and not spare
            and self._is_last[counting(self.tape.height) * width + (width - 1)].all()
        )
        return width if even else None

    @cached_property
    def _spans(self) -> pl.Series:
        if self._width:
            return pl.Series([self._width]).new_from_index(0, self.tape.height)
        return steps_between(self._lasts)

    @cached_property
    def owners(self) -> pl.Series:
        """For each row of `flat`, the row whose item it is."""
        return moved(self._is_last, 1).cum_sum()

    @cached_property
    def sizes(self) -> pl.Series:
        if self.vacant is False:
            return self._spans
        return self._spans - flags_of(self.vacant, self.tape.height).cast(INT)

    def real(self) -> Mask:
        """The rows of `flat` that are items."""
        vacant = self.vacant
        return opposite(vacant if isinstance(vacant, bool) else mask_of(vacant.gather(self.owners)))

    def item(self, position: int) -> pl.Series:
        """The item at `position` of each list. The value is arbitrary where a list is too short."""
        if (width := self._width) and -width <= position < width:
            return self.items.series[counting(self.tape.height) * width + position % width]
        first = self._lasts + 1 if position < 0 else self._lasts - self._spans + 1
        return self.items.series.gather((first + position).clip(0, max(self.flat.height - 1, 0)))

    def window(self, offset: pl.Series, size: pl.Series) -> Pieces:
        """`size` items of each list, from `offset` on. Every list must have them."""
        first = (self._lasts - self._spans + 1 + offset).gather(self.owners)
        at = pl.int_range(self.flat.height, eager=True) - first
        return self.with_items(self.flat, mask_of((at >= 0) & (at < size.gather(self.owners))))

    def with_items(self, items: Tape, kept: Mask) -> Pieces:
        """Lists of a new text for each row of `flat` that is kept."""
        last, flags = self._is_last, flags_of(kept, items.height)
        items = items.only_in(flags)
        begun = flags if kept is True else spread(flags, ~moved(last, 1, True))
        between = byte(MARK).zip_with(begun & moved(flags, -1), byte(GAP))
        joints = byte(0).zip_with(last, between).head(-1)
        codes = items.codes.clone().scatter(positions(items.boundaries), joints)
        tape = Tape(codes, self.tape.height).without(codes == byte(GAP))
        return Pieces(tape, mask_of(~begun.filter(last)))

    def build(self) -> pl.Series:
        # Once the rows are cut apart, their boundary is free to stand between the items.
        lists = self.tape.cut(self.flat.codes).str.split(BOUNDARY)
        return lists if self.vacant is False else lists.list.head(pl.lit(self.sizes))


def words_of(tape: Tape, gaps: pl.Series) -> Pieces:
    """The texts that the runs of flagged bytes leave."""
    marked = tape.marking_runs(gaps)
    marked = marked.stripped(marked.codes == byte(MARK))
    return Pieces(marked, mask_of(marked.sizes == 0))


def lists_of(owners: pl.Series, results: pl.Series, kept: Mask) -> Vec:
    """A list for each owner, of its results that are kept. Every owner has a row, in order."""
    flat = pl.DataFrame({"owner": owners.set_sorted(), "item": results})
    item = pl.col("item")
    if kept is not True:
        flat, item = flat.with_columns(kept=flags_of(kept, len(owners))), item.filter("kept")
    return Vec(list, flat.group_by("owner", maintain_order=True).agg(item)["item"])
