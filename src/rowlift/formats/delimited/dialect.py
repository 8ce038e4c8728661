"""The grammar of delimited text, and how one file uses it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct, structs

from rowlift.model.errors import PipelineError

DELIMITERS = ",;\t|"
"""Those that a header can show."""

_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_QUOTED_ON_ONE_LINE = r'"[^"\r\n]*+(?:""[^"\r\n]*+)*+"'


class Dialect(Struct, frozen=True):
    delimiter: str
    spaced: bool = False
    """Whether a space after a separator belongs to the separator."""
    columns: tuple[str, ...] = ()
    trailing: int = 0
    """How many separators follow the last cell of a row."""
    pad: bool = False

    @property
    def span(self) -> int:
        """The cells of a regular line, counting the empty ones that trailing separators make."""
        return len(self.columns) + self.trailing

    def context(self) -> dict[str, Any]:
        return {"format": "csv", **structs.asdict(self), "columns": list(self.columns)}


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
    """Every repeat is possessive, so no pattern backtracks."""

    def __init__(self, dialect: Dialect) -> None:
        mark = re.escape(dialect.delimiter)
        separator = f"{mark} ?+" if dialect.spaced else mark
        unquoted = rf'[^"{mark}\r\n][^{mark}\r\n]*+'

        cell = f"(?:{_QUOTED}|{unquoted}|)"
        self.record = re.compile(f"{cell}(?:{separator}{cell})*+")
        """Stops short of the line's end at a quote that is not closed, or is followed by text."""
        self.cells = re.compile(f"{separator}({cell})")
        """Finds the cells of a record that has a separator put before it."""

        cell = f"(?:{_QUOTED_ON_ONE_LINE}|{unquoted}|)"
        self.closed_lines = re.compile(rf"(?:{cell}(?:{separator}{cell})*+(?:\r\n?|\n))*+")
        """A run of lines that are each a whole record."""

        spaces = "" if dialect.span == 1 else r"|[ \t]*+"
        self.blank = re.compile(f"(?:{separator})*+{spaces}")

        plain = rf'[^"{mark}\r\n]*+'
        inner = f"(?:{_QUOTED_ON_ONE_LINE}{separator}|{plain}{separator})"
        self.regular_lines = re.compile(
            rf"(?:(?!(?:{separator})*+[\r\n])"
            rf"{inner}{{{max(len(dialect.columns) - 1, 0)}}}(?:{_QUOTED_ON_ONE_LINE}|{plain})"
            rf"(?:{separator}){{{dialect.trailing}}}\r?\n)*+"
        )
        """A run of lines with the right number of cells, and quotes only around cells."""


grammar_of = lru_cache(maxsize=32)(Grammar)


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
