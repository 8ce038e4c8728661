"""Lines of JSON that stay text. A column is cut out of them, and its new values are spliced in.

For short records, building and writing dicts costs several times what the steps do. Only the lines
that match a `Template` stay text, and the others are decoded as usual.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import pairwise
from types import NoneType
from typing import Any, cast

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.json.encoding import Refused, encode_lines
from rowlift.io.formats.json.records import RecordDecoder
from rowlift.io.formats.json.tables import spelled
from rowlift.io.formats.json.templates import Template, fits
from rowlift.model.columns import Column, SeriesColumn
from rowlift.model.columns.codes import positions
from rowlift.model.columns.values import BOOL, CLASS_DTYPES, FLOAT, TEXT
from rowlift.model.projection import Keys
from rowlift.model.rows import column_at
from rowlift.model.types import Row

_EXAMPLES = 300
_LONGEST_PATTERN = 20_000
"""Beyond this, the regular expression's states no longer fit in the processor's cache."""
_LEAST_USUAL_SHARE = 0.6
_REST_CHUNKS = 15
"""How many chunks pass before a template is learnt again, after one that did not pay."""
_TOKEN = r'\A(?:"[^"\\]*"|[^",}]*)'
"""A scalar's text. It is empty for a string with an escape, which the encoder may respell."""


class Cut(Struct, frozen=True):
    """The value at one path in each line, and the bytes that it spans there."""

    column: Column
    starts: pl.Series
    ends: pl.Series


class TextRecords(Struct, frozen=True):
    """A `Columnar` of lines, among which stand some decoded records."""

    lines: pl.Series
    numbers: pl.Series
    """The number of each line's record. With `other_numbers`, they give the order."""
    others: list[Row]
    other_numbers: list[int]
    decoder: RecordDecoder
    cuts: Mapping[Keys, Cut] = {}
    """The cuts, in the order that they have in every line."""

    def __len__(self) -> int:
        return len(self.lines) + len(self.others)

    def numbers_lacking(self, count: int) -> list[int]:
        return pl.repeat(True, count, eager=True).scatter(self.numbers, False).arg_true().to_list()

    def among(self, rows: list[Row], lines: list[int], gaps: list[int]) -> TextRecords:
        """Add the records of other lines, and close the `gaps`, which are lines with no record."""
        skipped = pl.Series(gaps, dtype=self.numbers.dtype)
        own, other = (
            it - skipped.search_sorted(it)
            for it in (self.numbers, pl.Series(lines, dtype=skipped.dtype))
        )
        return replace(self, numbers=own, others=rows, other_numbers=other.to_list())

    def all_numbers(self) -> pl.Series:
        return self._unsorted().sort() if self.others else self.numbers

    def _unsorted(self) -> pl.Series:
        return pl.concat([self.numbers, pl.Series(self.other_numbers, dtype=self.numbers.dtype)])

    def rows(self) -> list[Row]:
        lines = self.lines.cast(pl.Binary).to_list()
        rows = [
            it or self.decoder.load(line)
            for it, line in zip(self.decoder.values(lines), lines, strict=True)
        ]
        return list(map((rows + self.others).__getitem__, self._unsorted().arg_sort()))

    def spliced(
        self, numbers: pl.Series, columns: Mapping[Keys, Column], nesting: int
    ) -> pl.Series | None:
        """The lines of these records with new values, or None if JSON cannot hold one of them."""
        kept = None if len(numbers) == len(self.numbers) else self.numbers.search_sorted(numbers)

        def left(series: pl.Series) -> pl.Series:
            return series if kept is None else series[kept]

        data, parts = left(self.lines).cast(pl.Binary).bin, list[pl.Series | pl.Expr]()
        refused: set[int] = set()
        position: Any = 0
        for path, cut in self.cuts.items():
            if path in columns:
                parts.append(data.slice(position, left(cut.starts) - position).cast(TEXT))
                parts += spelled(columns[path], nesting - len(path), refused)
                position = left(cut.ends)
        rest = data.slice(position).cast(TEXT)
        created = [path for path in columns if path not in self.cuts]
        parts.append(rest.str.strip_suffix("}") if created else rest)
        for path in created:
            parts.append(pl.lit(f",{dumps(path[0]).decode()}:"))
            parts += spelled(columns[path], nesting - 1, refused)
        parts += [pl.lit("}")] if created else []
        return None if refused else pl.select(pl.concat_str(parts)).to_series()

    def encoded(self, nesting: int) -> tuple[bytes, Refused]:
        lines = self.lines
        if self.others:
            data, problems = encode_lines(self.others, nesting)
            if problems:
                return encode_lines(self.rows(), nesting)
            lines = pl.concat([lines, _lines_in(data)])[self._unsorted().arg_sort()]
        lines.to_frame().write_csv(output := BytesIO(), include_header=False, quote_style="never")
        return output.getvalue(), []


def _lines_in(data: bytes) -> pl.Series:
    # Polars would take some first bytes for those of a compressed stream.
    return pl.read_lines(b"\n" + data).to_series().slice(1).rechunk()


class Cutter:
    """Finds the usual lines of each chunk, and the values at the paths in them."""

    def __init__(self, decoder: RecordDecoder, paths: Sequence[Keys]) -> None:
        self._decoder, self._paths = decoder, paths
        self._template: Template | None = None
        self._pattern = ""
        self._dtypes: dict[Keys, pl.DataType] = {}
        self._resting = 0

    def usual(self, data: bytes) -> tuple[TextRecords, int] | None:
        """The usual lines, numbered as lines, and the count of all. None if they are too few."""
        self._resting -= 1
        if self._resting >= 0:
            return None
        try:
            return self._usual(_lines_in(data))
        # Some byte is not UTF-8, or the pattern is too large to compile.
        except pl.exceptions.PolarsError:
            self._template = None
            return None

    def _usual(self, lines: pl.Series) -> tuple[TextRecords, int] | None:
        found = self._cut(lines, self._template) if self._template else ()
        if len(found) < _LEAST_USUAL_SHARE * len(lines):
            self._template = self._learnt(lines.gather_every(len(lines) // _EXAMPLES + 1))
            found = self._cut(lines, self._template) if self._template else ()
        if found and len(found) >= _LEAST_USUAL_SHARE * len(lines):
            return found, len(lines)
        self._template, self._resting = None, _REST_CHUNKS
        return None

    def _learnt(self, lines: pl.Series) -> Template | None:
        decoded = self._decoder.each(lines.cast(pl.Binary).to_list())
        if not (rows := [it for it in decoded if it and fits(it, self._paths)]):
            return None
        for path in self._paths:
            kinds = Counter(map(type, column_at(rows, path)))
            del kinds[NoneType]
            # The one class that has no dtype is that of a fraction with an unusual spelling.
            self._dtypes[path] = CLASS_DTYPES.get(
                max(kinds or {str: 1}, key=kinds.__getitem__), FLOAT
            )
        template = Template(rows, self._paths)
        self._pattern = rf"\A{template.pattern()}\z"
        return template if len(self._pattern) <= _LONGEST_PATTERN else None

    def _cut(self, lines: pl.Series, template: Template) -> TextRecords:
        matches = lines.str.contains(self._pattern)
        lines, numbers = lines.filter(matches), positions(matches)
        found, exact = {}, pl.repeat(True, len(lines), eager=True)
        sizes = lines.str.len_bytes().cast(pl.Int64)
        for path in self._paths:
            rests = _rests(lines, path, template)
            starts, tokens = sizes - rests.str.len_bytes(), rests.str.extract(_TOKEN, 0)
            values, sound = _parsed(tokens, self._dtypes[path])
            found[path], exact = (values, starts, starts + tokens.str.len_bytes()), exact & sound
        found = dict(sorted(found.items(), key=lambda it: it[1][1].sum()))
        for (_, _, ends), (_, starts, _) in pairwise(found.values()):
            exact &= ends < starts
        if not exact.all():
            lines, numbers = lines.filter(exact), numbers.filter(exact)
            found = {path: cast(Any, [it.filter(exact) for it in found[path]]) for path in found}
        cuts = {path: Cut(SeriesColumn(values), *span) for path, (values, *span) in found.items()}
        return TextRecords(lines, numbers, [], [], self._decoder, cuts)


def _rests(lines: pl.Series, path: Keys, template: Template) -> pl.Series:
    """Each line from the start of its value at the path."""
    # Each line has the key at this path, so if the key stands only once, that is the place.
    if path[-1][:1].isalnum():
        key = f"{dumps(path[-1]).decode()}:"
        rests = lines.str.slice(lines.str.find(key, literal=True) + len(key))
        if not rests.str.contains(key, literal=True).any():
            return rests
    return lines.str.replace(rf"\A{template.pattern(path)}", "")


def _parsed(tokens: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """The values, and whether each is null, or of this dtype and spelled as the encoder would."""
    null = tokens == "null"
    if dtype == TEXT:
        values, sound = tokens.str.strip_chars('"'), tokens.str.starts_with('"')
    else:
        values = tokens == "true" if dtype == BOOL else tokens.cast(dtype, strict=False)
        sound = values.cast(TEXT).eq_missing(tokens)
        # Polars and the encoder spell exponents differently.
        sound &= ~tokens.str.contains("e", literal=True) if dtype == FLOAT else True
    return values.set(null, None) if null.any() else values, sound | null
