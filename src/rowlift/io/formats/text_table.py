"""What the readers of delimited and fixed-width text share.

Text is decoded with `surrogateescape`, so a bad byte spoils only the record that holds it.
"""

from __future__ import annotations

import codecs
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import msgspec
from msgspec import Struct

from rowlift.io.files.input_file import InputFile
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.flow import Columnar, Original, Replay, Wanted
from rowlift.model.rows import rows_from
from rowlift.model.specs import MIB
from rowlift.model.types import Row

BAD_BYTE = re.compile("[\udc80-\udcff]")
LINE_END = re.compile(rb"\r\n?|\n")

_HEAD_BYTES = 1 << 16
_SAMPLE_BYTES = 32 * MIB

CellColumns = Sequence[Sequence[str | None]]
Parse = Callable[[str, Sequence[int]], CellColumns]
"""Gives the columns at these places in a text."""
Forms = tuple[tuple[str, str], ...]
"""Columns, each with a regular expression that matches no quote, NUL, line end or delimiter."""


def to_text(data: bytes | bytearray) -> str:
    return data.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def has_bad_bytes(text: str) -> bool:
    try:
        return not (text.isascii() or text.encode())
    except UnicodeEncodeError:
        return True


def bad_bytes(text: str) -> Problem | None:
    if text.isascii() or not (found := BAD_BYTE.search(text)):
        return None
    return Problem(
        None,
        "encoding",
        f"byte 0x{to_bytes(found[0])[0]:02X} is not text in this encoding; set input.encoding "
        "to the file's own, such as cp1252",
    )


def count_lines(text: str) -> int:
    ends = text.count("\n")
    if "\r" in text:
        ends += text.count("\r") - text.count("\r\n")
    return ends + (text[-1:] not in "\r\n")


def with_newlines(text: str) -> str:
    """The text with every kind of line end as a line feed."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def last_line_end(data: bytes | bytearray, stop: int) -> int:
    """Where the last whole line before `stop` ends. A final CR may be half of a CRLF."""
    feed = data.rfind(b"\n", 0, stop)
    return max(feed, data.rfind(b"\r", feed + 1, min(stop, len(data) - 1))) + 1


def start_text(file: InputFile) -> None:
    file.as_text()
    start = file.peek(0)[:64]
    if codecs.lookup(file.options.encoding).name.startswith(("utf-16", "utf-32")):
        return
    marked = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if marked or (len(start) > 3 and not (any(start[::2]) and any(start[1::2]))):
        raise RunError(
            f"the file is not {file.options.encoding}: it looks like UTF-16",
            "set input.encoding to utf-16",
            Place(file.name, 1),
        )


def skip_lines(file: InputFile, count: int) -> int:
    """Discard lines, and say how many there were."""
    for done in range(count):
        searched = 0
        while True:
            data = file.peek(searched + 1)
            found = LINE_END.search(data, max(searched - 1, 0))
            searched = found.end() if found else len(data)
            if searched > file.limits.record_bytes + 1:
                raise file.too_long()
            if file.ended or searched < len(data) or (found and found[0] != b"\r"):
                break
        if not data:
            return done
        file.discard(searched)
    return count


def heads(file: InputFile) -> Iterator[tuple[str, bool]]:
    """Yield ever more whole lines from the start, each time with whether no more can be had."""
    size = _HEAD_BYTES
    while True:
        data = file.peek(size, wait=False)[:size]
        whole = file.ended and len(data) < size
        end = len(data) if whole else last_line_end(data, size)
        yield to_text(data[:end]), whole or len(data) > file.limits.record_bytes
        if len(data) < size:
            file.peek(len(data) + 1)
        else:
            size = min(4 * size, file.limits.record_bytes + 1)


def sample_texts(file: InputFile, rows: int) -> Iterator[tuple[str, bool]]:
    """Ever more lines, likely to hold so many rows, and whether a sample may have no more.

    Never waits on a pipe.
    """
    start = file.peek(0 if file.stream else _HEAD_BYTES)[:_HEAD_BYTES]
    if file.ended and len(start) < _HEAD_BYTES:
        yield to_text(start), True
        return
    line_bytes = len(start) / (max(start.count(b"\n"), start.count(b"\r")) or 1)
    size, last = int(1.05 * line_bytes * rows) + _HEAD_BYTES, False
    while not last:
        size = min(size, _SAMPLE_BYTES)
        data = file.peek(0 if file.stream else size)[:size]
        last = len(data) < size or size == _SAMPLE_BYTES
        if not (file.ended and len(data) < size):
            del data[last_line_end(data, size) :]
        yield to_text(data), last
        size *= 2


def sample_rows(file: InputFile, wanted: Wanted, names: Sequence[str], parse: Parse) -> list[Row]:
    """The first records, with only the wanted columns if any are named."""
    if not wanted.sample_rows:
        return []
    return first_rows(
        (it for it, _ in sample_texts(file, wanted.sample_rows)), wanted, names, parse
    )


def first_rows(
    texts: Iterable[str], wanted: Wanted, names: Sequence[str], parse: Parse
) -> list[Row]:
    """The sample rows from the first text that holds enough, or else from the last."""
    kept = [at for at, name in enumerate(names) if name in wanted.names] or range(len(names))
    for text in texts:
        if len((columns := parse(text, kept))[0]) >= wanted.sample_rows:
            break
    return rows_of([names[at] for at in kept], [it[: wanted.sample_rows] for it in columns])


class UnsplitRows(Sequence[Row]):
    """Rows that stay text until one is asked for."""

    def __init__(self, split: Callable[[], list[Row]], fits: Callable[[Forms], bool]) -> None:
        self._split, self._fits = split, fits
        self._rows: list[Row] | None = None

    def surely_have(self, forms: Forms) -> bool:
        """Whether the text shows that each of these columns holds only its form, or nulls."""
        # Rows that were handed out may have been changed.
        return self._rows is None and self._fits(forms)

    def _all(self) -> list[Row]:
        if self._rows is None:
            self._rows = self._split()
        return self._rows

    def __getitem__(self, at: Any) -> Any:
        return self._all()[at]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __eq__(self, other: object) -> bool:
        return self._all() == other


def rows_of(names: Sequence[str], columns: CellColumns) -> list[Row]:
    return rows_from(names, zip(*columns, strict=True))


class LineLedger:
    """What became of each line of a chunk."""

    def __init__(self, context: dict[str, Any]) -> None:
        self._context = context
        self.records = self.lines = self.skipped = 0
        self.unreadable: list[tuple[Original, Problem]] = []
        # From each of these origins on, a record's line is its origin plus the matching lead.
        self._origins, self._leads = [0], [0]

    def keep(self, records: int, lines: int) -> None:
        """Note one record of any length, or several of one line each."""
        if (lead := self.lines - self.records) != self._leads[-1]:
            self._origins.append(self.records)
            self._leads.append(lead)
        self.records += records
        self.lines += lines

    def keep_all(self, records: int, origins: list[int], leads: list[int]) -> None:
        """Note a whole chunk of records, with the origins at which the line offset changes."""
        self._origins += origins
        self._leads += leads
        self.records, self.lines = records, records + self._leads[-1]

    def skip(self, lines: int = 1) -> None:
        self.skipped += lines
        self.lines += lines

    def reject(self, raw: str, problem: Problem) -> None:
        original = Original(self.lines, raw=to_bytes(raw), context=self._context)
        self.unreadable.append((original, problem))
        self.lines += count_lines(raw)

    def lines_of(self, origins: Sequence[int]) -> Sequence[int]:
        if len(self._leads) == 1:
            return origins
        return [at + self._leads[bisect_right(self._origins, at) - 1] for at in origins]


class DecodedText(Struct, frozen=True):
    records: list[Row] | Columnar
    ledger: LineLedger
    as_json: Callable[[Sequence[int]], Iterable[bytes]]
    """Gives the records at these origins as JSON, as they were read."""

    @classmethod
    def of_cells(
        cls, names: Sequence[str], columns: CellColumns, ledger: LineLedger
    ) -> DecodedText:
        def as_json(origins: Sequence[int]) -> Iterable[bytes]:
            cells = [[column[at] for at in origins] for column in columns]
            return map(msgspec.json.encode, rows_of(names, cells))

        return cls(rows_of(names, columns), ledger, as_json)

    @property
    def unreadable(self) -> Sequence[tuple[Original, Problem]]:
        return self.ledger.unreadable

    @property
    def skipped(self) -> int:
        return self.ledger.skipped

    @property
    def line_count(self) -> int:
        return self.ledger.lines

    @property
    def replays(self) -> Mapping[int, Replay]:
        return {}

    def originals(self, origins: Sequence[int]) -> list[Original]:
        return list(map(Original, self.ledger.lines_of(origins), self.as_json(origins)))


def only_row(decoded: DecodedText) -> Row:
    """The record of text that should hold exactly one. Raises `Invalid`."""
    if decoded.unreadable:
        raise Invalid(decoded.unreadable[0][1])
    if (count := len(decoded.records)) != 1:
        raise Invalid.because("syntax", f"the text holds {count} rows; give each reject one")
    return cast(list[Row], decoded.records)[0]
