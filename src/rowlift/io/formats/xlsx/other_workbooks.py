"""xlsb and ods workbooks, made ready for calamine.

calamine misreads some OpenDocument cells, so it is given a copy in which they are text. Where
the value is not text, the copy holds it behind a mark, and `unmarked` gives it back.
"""

from __future__ import annotations

import re
import secrets
import tempfile
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import IO
from zipfile import ZipFile

import msgspec

from rowlift.io.formats.xlsx.package import ZippedParts

MARK = secrets.token_hex(16)
"""It is random, so that no cell's own text starts with it."""

_CONTENT = "content.xml"
_TAB = re.compile(rb"<text:tab(?:\s[^>]*)?/>")
_ATTRIBUTE = re.compile(rb"""\s+([\w:.-]+)\s*=\s*("[^"]*"|'[^']*')""")
_DOUBTFUL_CELL = re.compile(
    rb"<table:table-cell"
    rb"(?=[^>]*(?::formula|:time-value|.error)|(?![^>]*:value-type)[^>]*>\s*<text:p)"
    rb"(?P<attributes>(?:%b)*)\s*(?P<end>/?>)"
    % _ATTRIBUTE.pattern
    + rb"(?=\s*(?P<closed></table:table-cell>)|\s*(?P<text><text:p[^>]*(?<!/)>(?!</))|)"
)
_CLOCK = re.compile(rb"PT(?:[01]\d|2[0-3])H[0-5]\dM[0-5]\d(?:\.\d+)?S")
_VALUE = re.compile(rb"office:(?:\w+-)?value")
_TYPE = b"office:value-type"


def prepared(data: IO[bytes], zipped: ZippedParts) -> IO[bytes]:
    """The workbook, or a mended copy. Every part is checked against its stated size."""
    is_misread = False
    for path, part in zipped.parts.items():
        for block in zipped.blocks(part, b"row>" if path == _CONTENT else b">"):
            is_misread = is_misread or (path == _CONTENT and _mended(block) != block)
    if not is_misread:
        return data
    copy = tempfile.TemporaryFile()
    with ZipFile(copy, "w") as book:
        for path, part in zipped.parts.items():
            with book.open(part.filename, "w") as out:
                for block in zipped.blocks(part, b"row>" if path == _CONTENT else b">"):
                    out.write(_mended(block) if path == _CONTENT else block)
    return copy


def _mended(rows: bytes) -> bytes:
    # calamine drops the element that stands for a tab.
    return _DOUBTFUL_CELL.sub(_mended_cell, _TAB.sub(b"&#9;", rows))


def _mended_cell(cell: re.Match[bytes]) -> bytes:
    quoted = dict(_ATTRIBUTE.findall(cell["attributes"]))
    others = {name: it for name, it in quoted.items() if not _VALUE.match(name)}
    length, formula = quoted.get(b"office:time-value"), quoted.get(b"table:formula")
    has_value = any(map(_VALUE.fullmatch, quoted))
    if quoted.get(b"calcext:value-type", b"")[1:-1] == b"error" and b"office:value" in quoted:
        others[b"office:string-value"] = b'""'
    elif length and not _CLOCK.fullmatch(length[1:-1]):
        others[b"office:string-value"] = length[:1] + MARK.encode() + length[1:]
    elif formula and not has_value and (cell["end"] == b"/>" or cell["closed"]):
        # A formula whose saved result is empty text would have an empty paragraph.
        others[b"office:string-value"] = formula[:1] + MARK.encode() + b"=" + formula[1:]
    elif has_value or _TYPE in quoted or not cell["text"]:
        return cell[0]
    attributes = b"".join(b" %b=%b" % it for it in others.items())
    return b'<table:table-cell %b="string"%b%b' % (_TYPE, attributes, cell["end"])


def unmarked(text: str) -> tuple[time | timedelta | str, str | None]:
    """The value of a marked cell, and its formula if that has no saved result."""
    text = text.removeprefix(MARK)
    if text.startswith("="):
        return text, "=" + re.sub(r"^(?:\w+:(?==))?=?", "", text[1:])
    with suppress(msgspec.ValidationError):
        length = msgspec.convert(text, timedelta)
        return (length if length.days else (datetime.min + length).time()), None
    return text, None
