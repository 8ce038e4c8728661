"""Lines of JSON that stay text. A column is cut out of them, and its new values are spliced in.

Building, checking and writing dicts costs several times what the steps do. Only the lines that
match a `Template` stay text, and the others are decoded as usual.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise
from types import NoneType
from typing import Any, cast

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.json.encoding import Refused, encode_lines
from rowlift.io.formats.json.records import RecordDecoder
from rowlift.io.formats.json.tables import scalars_of, spelled
from rowlift.io.formats.json.templates import Template, fits
from rowlift.model.columns import Column, SeriesColumn
from rowlift.model.columns.codes import positions
from rowlift.model.columns.values import CLASS_DTYPES, FLOAT, TEXT
from rowlift.model.projection import Keys
from rowlift.model.rows import column_at
from rowlift.model.types import Row

_EXAMPLES = 300
_LONGEST_PATTERN = 60_000
"""Beyond this, the regular expression has more states than its engine keeps."""
_LEAST_USUAL_SHARE = 0.6
_REST_CHUNKS = 15
"""How many chunks pass before a template is learnt again, after one that did not pay."""
_MOST_RESCANNED_BYTES = 1000
"""If finding the values takes the pattern over more of each line than this, dicts are quicker."""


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
        changes = [
            (left(cut.starts), left(cut.ends), spelled(columns[path], nesting - len(path), refused))
            for path, cut in self.cuts.items()
            if path in columns
        ]
        if refused:
            return None
        position: Any = 0
        for starts, ends, text in _in_line_order(changes):
            parts += [data.slice(position, starts - position).cast(TEXT), *text]
            position = ends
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
        return pl.concat([lines, pl.Series([""])]).str.join("\n").cast(pl.Binary).item(), []


_Change = tuple[pl.Series, pl.Series, list[pl.Expr]]
"""In each line, the start and the end of an old value, and the parts of the new one's text."""


def _in_line_order(changes: list[_Change]) -> list[_Change]:
    """Sort the changes of each line by their starts, since lines may order their keys otherwise."""
    changes = sorted(changes, key=lambda it: it[0].sum())
    if all((one[0] < other[0]).all() for one, other in pairwise(changes)):
        return changes
    each = [(*span, pl.select(pl.concat_str(text)).to_series()) for *span, text in changes]
    for first, second in combinations(range(len(each)), 2):
        if (late := each[first][0] > each[second][0]).any():
            pairs = list(zip(each[first], each[second], strict=True))
            each[first] = tuple(other.zip_with(late, one) for one, other in pairs)
            each[second] = tuple(one.zip_with(late, other) for one, other in pairs)
    return [(starts, ends, [pl.lit(text)]) for starts, ends, text in each]


def _lines_in(data: bytes) -> pl.Series:
    # Polars would take some first bytes for those of a compressed stream.
    guard = b"" if data.startswith(b"{") else b"\n"
    return pl.read_lines(guard + data).to_series().slice(len(guard)).rechunk()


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
        sizes, rescanned = lines.str.len_bytes().cast(pl.Int64), 0
        for path in self._paths:
            searched = _after_only(lines, path[-1])
            rests = _after(lines, template, path, searched)
            starts = sizes - rests.str.len_bytes()
            spans, values, sound = _parsed(rests, self._dtypes[path])
            found[path], exact = (values, starts, starts + spans), exact & sound
            rescanned += int(starts.filter(searched.is_null()).sum())
            if rescanned > _MOST_RESCANNED_BYTES * len(lines):
                return TextRecords(lines.clear(), numbers.clear(), [], [], self._decoder)
        if not exact.all():
            lines, numbers = lines.filter(exact), numbers.filter(exact)
            found = {path: cast(Any, [it.filter(exact) for it in found[path]]) for path in found}
        cuts = {path: Cut(SeriesColumn(values), *span) for path, (values, *span) in found.items()}
        return TextRecords(lines, numbers, [], [], self._decoder, cuts)


def _after_only(lines: pl.Series, key: str) -> pl.Series:
    """Each line from the start of the key's value, or null unless the key stands there just once.

    Each line has the key at the wanted path, so its only place must be that one.
    """
    if not key[:1].isalnum():
        return lines.clear(len(lines))
    member = f"{dumps(key).decode()}:"
    rests = lines.str.slice(lines.str.find(member, literal=True) + len(member))
    again = rests.str.contains(member, literal=True)
    return rests.set(again, None) if again.any() else rests


def _after(lines: pl.Series, template: Template, path: Keys, known: pl.Series) -> pl.Series:
    """Each line from the start of its value at the path. Some of the results are `known`."""
    if not known.has_nulls():
        return known
    found, before = known.is_not_null(), rf"\A{template.pattern(path)}"
    return known.zip_with(found, lines.set(found, None).str.replace(before, ""))


def _parsed(rests: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series, pl.Series]:
    """The sizes in bytes of the values that start these texts, and the values.

    Also whether each is null, or of this dtype and spelled as the encoder would.
    """
    if dtype != TEXT:
        sizes = rests.str.find("[,}]")
        return sizes, *scalars_of(rests.str.slice(0, sizes), dtype)
    inner, null = rests.str.slice(1), rests.str.starts_with("n")
    values = inner.str.slice(0, inner.str.find('"', literal=True))
    sizes = values.str.len_bytes() + 2
    # The encoder may spell an escape in another way.
    exact = rests.str.starts_with('"') & ~values.str.contains("\\", literal=True)
    if not null.any():
        return sizes, values, exact
    return sizes.set(null, len("null")), values.set(null, None), exact | null
