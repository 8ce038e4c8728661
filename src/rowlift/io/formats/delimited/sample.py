"""The first records of delimited text, which are split into cells only if someone looks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain, groupby

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.delimited.dialect import (
    DELIMITERS,
    QUOTED_ON_ONE_LINE,
    Dialect,
    full_lines,
)
from rowlift.io.formats.text_table import (
    Forms,
    Parse,
    UnsplitRows,
    first_rows,
    has_bad_bytes,
    sample_texts,
    with_newlines,
)
from rowlift.model.flow import Wanted
from rowlift.model.types import Row


def sample_of(file: InputFile, wanted: Wanted, dialect: Dialect, parse: Parse) -> Sequence[Row]:
    if not wanted.sample_rows:
        return []
    texts = sample_texts(file, wanted.sample_rows)
    text, last = next(texts)
    if _is_ordinary(dialect):
        full = full_lines(text, dialect)
        if last or _sure_records(text, full, dialect) >= wanted.sample_rows:
            return UnsplitRows(
                lambda: first_rows([text], wanted, dialect.columns, parse),
                partial(_has_forms, full or text, dialect, bool(full)),
            )
    return first_rows(chain([text], (it for it, _ in texts)), wanted, dialect.columns, parse)


def _is_ordinary(dialect: Dialect) -> bool:
    unusual = dialect.spaced or dialect.trailing or dialect.quoting != "standard"
    return dialect.delimiter in DELIMITERS and dialect.span > 1 and not unusual


def _sure_records(text: str, full: str | None, dialect: Dialect) -> int:
    """A lower bound on the records in the text, found by counting separators."""
    if has_bad_bytes(text) or '"' in (text := full or text):
        return 0
    # Among tabs, a line of spaces is blank.
    if full and dialect.delimiter != "\t":
        return full.count("\n")
    mark, marks = dialect.delimiter, dialect.span - 1
    lines = with_newlines(text).split("\n")
    return sum(line.count(mark) == marks and len(line) > marks for line in lines if line.strip())


def _has_forms(text: str, dialect: Dialect, full: bool, forms: Forms) -> bool:
    return bool(_lines_with(forms, dialect, '"' in text, full).fullmatch(text))


@lru_cache(maxsize=32)
def _lines_with(forms: Forms, dialect: Dialect, quotes: bool, full: bool) -> re.Pattern[str]:
    """Lines whose cells in the named columns are empty or have those forms.

    Each record starts a line, so what follows the last of those cells need not be looked at.
    """
    mark, form_of = re.escape(dialect.delimiter), dict(forms)
    # A search for one character is far quicker, and in `full` lines it cannot pass a line's end.
    other, rest = (f"[^{mark}]*+", r"[^\n]*+") if full else (rf'[^"{mark}\r\n]*+', r"[^\r\n]*+")
    other = f"(?:{QUOTED_ON_ONE_LINE}|{other})" if quotes else other
    width = max((at for at, it in enumerate(dialect.columns) if it in form_of), default=0) + 1
    columns = dialect.columns[:width]
    *inner, last = (f"(?:{form_of[it]}|)" if it in form_of else other for it in columns)
    runs = "".join(_repeated(cell + mark, len(list(run))) for cell, run in groupby(inner))
    return re.compile(rf"(?:{runs}{last}(?:{mark}{rest}|)(?:\r?\n|\Z))*+[\r\n]*+")


def _repeated(pattern: str, count: int) -> str:
    return pattern if count == 1 else f"(?:{pattern}){{{count}}}+"
