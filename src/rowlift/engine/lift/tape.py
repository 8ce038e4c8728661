"""A column of text as one run of UTF-8 bytes.

Polars compares, selects and filters bytes many times as fast as it works through texts. So an
operation that can be put as masks over bytes is done here, and a chain of them pays only once to
join the texts and once to cut them apart.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache, reduce
from itertools import groupby
from operator import and_, or_

import polars as pl

from rowlift.engine.lift.masks import Mask, flags_of, mask_of
from rowlift.model.columns.codes import BYTES, byte, codes_of, moved, positions, slices, spread
from rowlift.model.columns.values import INT, TEXT

BOUNDARY = "\0"
"""Separates the rows. It has no case, is not a space, and neither combines nor decomposes."""
MARK, GAP = 0xFF, 0xFE
"""Bytes that never occur in UTF-8. They are placeholders while a tape is being rewritten."""
ASCII = "".join(map(chr, range(128)))

_WIDE = 0x80
_LONGEST_COMPARED = 12
_FEW_LETTERS = 32
"""Searching for fewer characters than this is quicker than listing the tape's own."""


def _binary(codes: pl.Series) -> pl.Series:
    return codes.implode().cast(pl.Binary)


def text_of(codes: pl.Series) -> str:
    text: str = _binary(codes).item().decode()
    return text


def steps_between(places: pl.Series) -> pl.Series:
    """How far each place is from the one before, and the first from -1."""
    return places - pl.Series([-1]).append(places).slice(0, len(places))


@lru_cache(maxsize=256)
def _ranges(characters: str) -> list[tuple[int, int]]:
    codes = sorted({ord(it) for it in characters if it.isascii() and it != BOUNDARY})
    runs = (list(run) for _, run in groupby(enumerate(codes), lambda it: it[1] - it[0]))
    return [(run[0][1], run[-1][1]) for run in runs]


class Tape:
    """`height` texts as one byte series, separated by boundaries. None is held as empty text."""

    def __init__(self, codes: pl.Series, height: int) -> None:
        self.codes, self.height = codes, height
        self.spoiled: Mask = False
        """The rows whose text contained the boundary character, which was left out."""
        self._like: pl.Series | None = None
        """Texts with the same sizes as the rows, if known.

        Measuring them beats finding the boundaries.
        """

    @staticmethod
    def of(text: pl.Series) -> Tape:
        solid = text.fill_null("") if text.has_nulls() else text
        tape = Tape(solid.str.join(BOUNDARY).cast(pl.Binary).cast(BYTES)[0], len(text))
        if tape.boundaries.sum() >= len(text) > 0:
            tape = Tape.of(solid.str.replace_all(BOUNDARY, "", literal=True))
            tape.spoiled = mask_of(solid.str.contains(BOUNDARY, literal=True))
        else:
            tape._like = solid
        return tape

    @cached_property
    def boundaries(self) -> pl.Series:
        return self.codes == byte(0)

    @cached_property
    def wide(self) -> pl.Series:
        """Flags the bytes of non-ASCII characters."""
        return self.codes >= byte(_WIDE)

    @cached_property
    def is_ascii(self) -> bool:
        return not self.wide.any()

    @cached_property
    def wide_text(self) -> str:
        return "" if self.is_ascii else text_of(self.codes.filter(self.wide))

    @cached_property
    def wide_letters(self) -> str:
        return "".join(set(self.wide_text))

    @cached_property
    def ends(self) -> pl.Series:
        if self._like is not None or "sizes" in vars(self):
            return (self.sizes + 1).cum_sum() - 1
        last = pl.Series([len(self.codes)] if self.height else [], dtype=INT)
        return positions(self.boundaries).cast(INT).append(last).rechunk()

    @cached_property
    def sizes(self) -> pl.Series:
        """The size of each row in bytes."""
        if self._like is not None:
            return self._like.str.len_bytes().cast(INT)
        return steps_between(self.ends) - 1

    def lengths(self) -> pl.Series:
        """The length of each row in characters."""
        return self.sizes if self.is_ascii else self.without(self.between(0x80, 0xBF)).sizes

    def texts(self) -> pl.Series:
        texts: pl.Series = _binary(self.codes).cast(TEXT).str.split(BOUNDARY)[0]
        # A tape of no rows has the same bytes as a tape of one empty row.
        return texts.head(self.height)

    def cut(self, codes: pl.Series) -> pl.Series:
        """Cut other bytes into texts at this tape's boundaries."""
        return slices(_binary(codes), self.ends - self.sizes, self.sizes).cast(TEXT)

    def between(self, low: int, high: int) -> pl.Series:
        if low == high:
            return self.codes == byte(low)
        return (self.codes - byte(low)) <= byte(high - low)

    def among(self, characters: str) -> pl.Series:
        """Flags the bytes of these characters. A boundary is never flagged."""
        masks = [self.between(*it) for it in _ranges(characters)]
        if not characters.isascii() and not self.is_ascii:
            wide = [it for it in set(characters) if not it.isascii()]
            present = self.wide_text if len(wide) < _FEW_LETTERS else self.wide_letters
            if found := [it for it in wide if it in present]:
                masks.append(self._wide_among(found))
        return reduce(or_, masks) if masks else flags_of(False, len(self.codes))

    def _wide_among(self, found: Iterable[str]) -> pl.Series:
        others = set(self.wide_letters).difference(found)
        if not others:
            return self.wide
        table = {ord(it): "01"[it not in others] * len(it.encode()) for it in self.wide_letters}
        answers = codes_of(self.wide_text.translate(table).encode())
        return self.wide & (self.codes.clone().scatter(positions(self.wide), answers) == ord("1"))

    def passing(self, test: Callable[[str], object]) -> pl.Series:
        return self.among("".join(filter(test, ASCII + self.wide_letters)))

    def counts(self, flags: pl.Series) -> pl.Series:
        """How many of each row's bytes are flagged."""
        return Tape(self.codes.filter(flags | self.boundaries), self.height).sizes

    def recoded(self, codes: pl.Series) -> Tape:
        """A tape with other bytes, and the same boundaries."""
        tape, known = Tape(codes, self.height), vars(self)
        kept = "boundaries", "sizes", "ends", "_like"
        vars(tape).update({it: known[it] for it in kept if it in known})
        return tape

    def without(self, flags: pl.Series) -> Tape:
        return Tape(self.codes.filter(~flags), self.height) if flags.any() else self

    def only_in(self, rows: pl.Series) -> Tape:
        """A tape in which every row outside `rows` is empty."""
        if rows.all():
            return self
        starts = (self.ends - self.sizes).filter(~rows & (self.sizes > 0))
        seeds = byte(0).new_from_index(0, len(self.codes)).scatter(starts, 1) == byte(1)
        return self.without(spread(seeds, ~self.boundaries))

    def put(self, flags: pl.Series, code: int) -> Tape:
        return self.recoded(byte(code).zip_with(flags, self.codes)) if flags.any() else self

    def rewritten(self, change: Callable[[str], str]) -> Tape:
        """Apply to all rows at once a change that keeps boundaries and does not look past them."""
        return Tape(codes_of(change(text_of(self.codes)).encode()), self.height)

    def _replaced(self, old: bytes, new: bytes) -> Tape:
        return Tape(codes_of(_binary(self.codes).item().replace(old, new)), self.height)

    def stripped(self, flags: pl.Series, steps: Iterable[int] = (1, -1)) -> Tape:
        """Remove the flagged bytes that start each text (a step of 1) or end it (-1)."""
        edges = ((flags & moved(self.boundaries, step, True), step) for step in steps)
        runs = [spread(seeds, flags, step) for seeds, step in edges if seeds.any()]
        return self.without(reduce(or_, runs)) if runs else self

    def marking(self, part: str) -> Tape:
        """Replace each occurrence of `part`, which has no boundary, with a mark."""
        data = part.encode()
        if len(data) > _LONGEST_COMPARED or overlaps_itself(part):
            return self._replaced(data, bytes([MARK]))
        equal = [self.codes == byte(code) for code in data]
        starts = reduce(and_, (moved(it, -at) if at else it for at, it in enumerate(equal)))
        rest = [moved(starts, at) for at in range(1, len(data))]
        marked = self.put(starts, MARK)
        return marked.without(reduce(or_, rest)) if rest else marked

    def marking_runs(self, flags: pl.Series) -> Tape:
        """Replace each run of flagged bytes with one mark."""
        return self.put(flags, MARK).without(flags & moved(flags, 1))

    def marking_each(self, flags: pl.Series) -> Tape:
        """Replace each flagged character with a mark."""
        marked = self.put(flags, MARK)
        return marked if self.is_ascii else marked.without(flags & self.between(0x80, 0xBF))

    def filled(self, text: str) -> Tape:
        """Replace each mark with `text`, which has no boundary."""
        marks, data = self.codes == byte(MARK), text.encode()
        if len(data) > 1 and marks.any():
            return self._replaced(bytes([MARK]), data)
        return self.put(marks, data[0]) if data else self.without(marks)


def overlaps_itself(part: str) -> bool:
    return any(part.startswith(part[at:]) for at in range(1, len(part)))
