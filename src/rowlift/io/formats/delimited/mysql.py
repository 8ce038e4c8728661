"""Text as MySQL dumps it: no cell is quoted, and a backslash escapes the character after it.

MySQL escapes only the line end that it writes. So a carriage return is part of a value, except
before a line feed in a file whose lines end in CRLF.
"""

from __future__ import annotations

import re
from functools import lru_cache

from rowlift.io.formats.delimited.dialect import Dialect, quoted

_NULL = r"\N"
_ESCAPED = r"\\(?:\r\n|[\s\S]|\Z)"
_RECORD = re.compile(rf"(?:[^\\\n]++|{_ESCAPED})*+")
_ESCAPE = re.compile(r"\\([\s\S])")
_CONTROLS = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}


def frame(text: str, start: int, crlf: bool) -> tuple[int, int]:
    """Where the text of a record ends, and where the next record starts."""
    found = _RECORD.match(text, start)
    assert found
    end = found.end()
    return end - (crlf and text.startswith("\r\n", max(end - 1, start))), min(end + 1, len(text))


def starts_with_crlf_line(text: str) -> bool:
    return frame(text, 0, crlf=True) != frame(text, 0, crlf=False)


def split(record: str, dialect: Dialect, most: int) -> list[str]:
    """Split a record at most `most` times, into cells as standard quoting would write them."""
    mark = dialect.delimiter
    if "\\" + mark in record:
        cells = _cells(mark).findall(mark + record)[: most + 1]
    else:
        cells = record.split(mark, most)
    return ["" if cell == _NULL else quoted(_unescaped(cell)) for cell in cells]


@lru_cache(maxsize=8)
def _cells(delimiter: str) -> re.Pattern[str]:
    mark = re.escape(delimiter)
    return re.compile(rf"{mark}((?:[^\\{mark}]++|{_ESCAPED})*+)")


def _unescaped(cell: str) -> str:
    return _ESCAPE.sub(lambda it: _CONTROLS.get(it[1], it[1]), cell) if "\\" in cell else cell


def last_record_end(data: bytes | bytearray) -> int:
    """The offset after the last unescaped line feed, or 0. `data` must start at a record."""
    stop = len(data)
    while (feed := data.rfind(b"\n", 0, stop)) >= 0:
        end = stop = feed - data.endswith(b"\r", 0, feed)
        while data.endswith(b"\\", 0, stop):
            stop -= 1
        if (end - stop) % 2 == 0:
            return feed + 1
    return 0
