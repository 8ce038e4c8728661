"""The grammar of delimited text, and how one file uses it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct, structs

from rowlift.model.errors import PipelineError
from rowlift.model.specs import Quoting, ReadOptions

DELIMITERS = ",;\t|"
"""The delimiters that can be detected from a header."""

QUOTED_ON_ONE_LINE = r'"[^"\r\n]*+(?:""[^"\r\n]*+)*+"'
_QUOTED = {
    "standard": (r'"[^"]*+(?:""[^"]*+)*+"', QUOTED_ON_ONE_LINE, QUOTED_ON_ONE_LINE),
    "backslash": (
        r'"[^"\\]*+(?:\\[\s\S][^"\\]*+)*+"',
        r'"[^"\\\r\n]*+(?:\\[^\r\n][^"\\\r\n]*+)*+"',
        r'"[^"\\\r\n]*+"',
    ),
    "none": ("(?!)",) * 3,
    "mysql": ("(?!)",) * 3,
}
"""Patterns for a quoted cell: any, one on a single line, and one that reads as standard."""
_BYTES_FOR_A_QUOTED_CELL = 128
"""Where quoted cells lie closer together than this, replacing them gains nothing."""


class Dialect(Struct, frozen=True):
    delimiter: str
    spaced: bool = False
    """Whether a space after a separator belongs to the separator."""
    columns: tuple[str, ...] = ()
    trailing: int = 0
    """How many separators follow the last cell of a row."""
    pad: bool = False
    quoting: Quoting = "standard"
    crlf: bool = False
    """Whether the lines of a MySQL dump end in CRLF."""
    assumed_quoting: bool = False
    """Whether no option gave `quoting`, so that a cell which looks like whole rows is in doubt."""

    @property
    def span(self) -> int:
        """The cells of a regular line, counting the empty ones that trailing separators make."""
        return len(self.columns) + self.trailing

    def context(self) -> dict[str, Any]:
        """What a replay needs to read a rejected row."""
        context = {"format": "csv", **structs.asdict(self), "columns": list(self.columns)}
        del context["crlf"], context["assumed_quoting"]
        return context

    def trusting(self) -> Dialect:
        """The dialect without the check on assumed quoting, for a read that must not fail."""
        return structs.replace(self, assumed_quoting=False)


def dialect_of(delimiter: str, options: ReadOptions) -> Dialect:
    return Dialect(
        delimiter,
        pad=options.short_rows == "pad",
        quoting=options.quoting or "standard",
        assumed_quoting=options.quoting is None,
    )


def delimiter_of(option: str | None, format_name: str | None) -> str:
    """The delimiter that the option names, or else the format's own."""
    if option is None:
        return "\t" if format_name == "tsv" else ","
    delimiter = "\t" if option in ("tab", r"\t") else option
    if len(delimiter) != 1 or delimiter in '"\r\n' or delimiter.isalnum():
        raise PipelineError(
            f"{option!r} cannot be a delimiter",
            'use one character that is not a letter, digit, quote or line break, or use "tab"',
        )
    return delimiter


class Grammar:
    """The patterns for one dialect. Every repeat is possessive, so none backtracks."""

    def __init__(self, dialect: Dialect) -> None:
        mark = re.escape(dialect.delimiter)
        separator = f"{mark} ?+" if dialect.spaced else mark
        anywhere, on_one_line, regular = _QUOTED[dialect.quoting]
        opener = "" if dialect.quoting in ("none", "mysql") else '"'
        unquoted = rf"[^{opener}{mark}\r\n][^{mark}\r\n]*+"
        # A repeat of one character is many times as fast as a repeat of a group.
        separators = f"{mark}++ ?+" if dialect.spaced else f"{mark}++"

        cell = f"(?:{anywhere}|{unquoted}|)"
        self.record = re.compile(f"{cell}(?:{separators}{cell})*+")
        """Matches a record, stopping at a quote that is not closed or is followed by text."""
        self.cells = re.compile(f"{separator}({cell})")
        """Finds the cells of a record that has a separator put before it."""

        cell = f"(?:{on_one_line}|{unquoted}|)"
        self.closed_lines = re.compile(rf"(?:{cell}(?:{separators}{cell})*+(?:\r\n?|\n))*+")
        """A run of lines that are each a whole record."""

        spaces = "" if dialect.span == 1 else r"|[ \t]*+"
        self.blank = re.compile(f"(?:{separators})*+{spaces}")

        plain, line_end = rf'[^"{mark}\r\n]*+', r"\r?\n"
        if dialect.quoting == "mysql":
            # In a MySQL dump an empty cell is not null, so a line that has one is not regular.
            plain, line_end = rf'[^"\\{mark}\r\n]++', line_end if dialect.crlf else r"\n"
        inner = f"(?:{regular}{separator}|{plain}{separator})"
        filled = "" if dialect.span == 1 else rf"(?!(?:{separator})*+[\r\n])"
        self.regular_lines = re.compile(
            rf"(?:{filled}"
            rf"{inner}{{{max(len(dialect.columns) - 1, 0)}}}(?:{regular}|{plain})"
            rf"(?:{separator}){{{dialect.trailing}}}{line_end})*+"
        )
        """A run of lines with the right number of cells, and quotes only around cells."""


grammar_of = lru_cache(maxsize=32)(Grammar)


def full_lines(text: str, dialect: Dialect) -> str | None:
    """The text with a NUL for each quoted cell, if its lines are plainly regular and end alike.

    This is many times as fast as `regular_lines`, and declines some texts that it matches.
    """
    if not (mark := dialect.delimiter).isascii():
        return None
    if '"' in text and dialect.quoting == "standard":
        cell = rf'"(?<![^{re.escape(mark)}\n]"){QUOTED_ON_ONE_LINE[1:]}(?![^{re.escape(mark)}\r\n])'
        text = re.sub(cell, "\0", text, count=len(text) // _BYTES_FOR_A_QUOTED_CELL + 1)
    marks, end = mark * (dialect.span - 1), "\r\n" if "\r" in text else "\n"
    text = text if text.endswith(end) else text + end
    kept = text.encode(errors="surrogateescape").translate(None, _all_but(mark + '"\r\n'))
    line = (marks + end).encode()
    count = len(kept) // len(line)
    if kept != line * count or (end != "\n" and text.count(end) != count):
        return None
    return None if text.startswith(marks + end) or end + marks + end in text else text


@lru_cache(maxsize=8)
def _all_but(kept: str) -> bytes:
    return bytes(range(256)).translate(None, kept.encode())


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
