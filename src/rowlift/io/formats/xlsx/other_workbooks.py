"""xlsb and ods workbooks, made ready for calamine."""

from __future__ import annotations

import re
import tempfile
from typing import IO
from zipfile import ZipFile

from rowlift.io.formats.xlsx.package import ZippedParts

_CONTENT = "content.xml"
_TAB = re.compile(rb"<text:tab(?:\s[^>]*)?/>")


def prepared(data: IO[bytes], zipped: ZippedParts) -> IO[bytes]:
    """The workbook, or a mended copy. Every part is checked against its stated size."""
    has_tabs = False
    for path, part in zipped.parts.items():
        for block in zipped.blocks(part, b">"):
            has_tabs |= path == _CONTENT and b"<text:tab" in block
    if not has_tabs:
        return data
    # calamine drops the element that stands for a tab in an OpenDocument cell.
    copy = tempfile.TemporaryFile()
    with ZipFile(copy, "w") as book:
        for path, part in zipped.parts.items():
            with book.open(part.filename, "w") as out:
                for block in zipped.blocks(part, b">"):
                    out.write(_TAB.sub(b"&#9;", block) if path == _CONTENT else block)
    return copy
