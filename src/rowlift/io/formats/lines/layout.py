"""How lines become records: the fields of each, and which lines continue another."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import msgspec
from msgspec import Struct

from rowlift.io.formats.lines import logfmt
from rowlift.io.formats.lines.patterns import LOGFMT, compiled, pattern_of, with_year
from rowlift.io.formats.text_table import (
    LineLedger,
    bad_bytes,
    last_line_end,
    to_text,
)
from rowlift.model.errors import Problem
from rowlift.model.types import Row

CONTINUATION = "continuation"
_NO_MATCH = Problem(None, "no_match", "the line does not match input.pattern")


class Layout(Struct, frozen=True):
    written_at: float
    pattern: str | None = None
    continuation: bool | str = False
    year: int | None = None

    def parser(self) -> Callable[[str], Row | Problem]:
        """The definition of a line's fields."""
        if self.pattern == LOGFMT:
            return lambda line: bad_bytes(line) or logfmt.parse(line)
        pattern = pattern_of(self.pattern)
        match, dashed, yearless = pattern.regex.fullmatch, pattern.dashed, pattern.yearless

        def parse(line: str) -> Row | Problem:
            if not line.isascii() and (problem := bad_bytes(line)):
                return problem
            if not ((found := match(line)) and (self.pattern is None or line.strip())):
                return _NO_MATCH
            row = found.groupdict()
            for name in dashed:
                if row[name] == "-":
                    row[name] = None
            if yearless:
                row["time"] = with_year(row["time"], self.year, self.written_at)
            return row

        return parse

    def last_start(self, data: bytes | bytearray, _: bool = False) -> int:
        """Where the whole records end, given that the last may go on past the data."""
        end = last_line_end(data, len(data))
        parse = self.parser()
        while end and self.continuation:
            start = last_line_end(data, end - 1 - data.endswith(b"\r\n", 0, end))
            line, end = to_text(data[start:end]).rstrip("\r\n"), start
            if line.strip() and not self.continues(line, parse(line)):
                break
        return end

    def continues(self, line: str, parsed: Row | Problem | None) -> bool:
        if isinstance(self.continuation, str):
            return bool(compiled(CONTINUATION, self.continuation).match(line))
        if not (self.continuation and isinstance(parsed, Problem)):
            return False
        # A first line with a bad byte still starts a record, which is then rejected whole.
        return parsed.code == "no_match" or (
            parsed.code == "encoding"
            and isinstance(self.parser()(line.encode(errors="replace").decode()), Problem)
        )


class Grouping:
    """Which of a chunk's lines start a record, continue one, are rejected or are blank."""

    def __init__(self, layout: Layout, lines: Sequence[str], failed: dict[int, Problem]) -> None:
        self.ledger = ledger = LineLedger({"format": "lines", **msgspec.to_builtins(layout)})
        self.dropped: list[int] = []
        """The lines that start no record."""
        self.tails: dict[int, str] = {}
        """The continuation lines of each record that has any, by origin."""
        asked = range(len(lines)) if isinstance(layout.continuation, str) else failed
        blank = {at for at in asked if not lines[at].strip()}
        follows = {at for at in asked if layout.continues(lines[at], failed.get(at))} - blank
        # Only these lines, and the first lines of their records, need a closer look.
        for at in sorted({*failed, *blank, *(it - 1 for it in follows | blank if it)}):
            if at < ledger.lines:
                continue
            ledger.keep(at - ledger.lines, at - ledger.lines)
            if at in blank:
                ledger.skip()
                self.dropped.append(at)
                continue
            end = ahead = at + 1
            # Under `true`, the lines above the first record are rejected one by one.
            while (ahead in follows or ahead in blank) and not (
                layout.continuation is True and at in follows
            ):
                ahead += 1
                end = ahead if ahead - 1 in follows else end
            self._add(lines, at, end, failed)
        ledger.keep(len(lines) - ledger.lines, len(lines) - ledger.lines)

    def _add(self, lines: Sequence[str], start: int, end: int, failed: dict[int, Problem]) -> None:
        tail = "\n".join([lines[at] for at in range(start + 1, end)])
        if problem := failed.get(start) or bad_bytes(tail):
            self.ledger.reject(f"{lines[start]}\n{tail}" if tail else lines[start], problem)
            self.dropped += range(start, end)
            return
        if tail:
            self.tails[self.ledger.records] = tail
        self.ledger.keep(1, end - start)
        self.dropped += range(start + 1, end)
