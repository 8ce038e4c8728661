"""The cell styles that calamine takes for dates although they show something else."""

from __future__ import annotations

import re
from typing import Literal
from xml.etree.ElementTree import Element

Meaning = Literal["number", "clock"]

_BUILT_IN_CLOCKS = ("18", "19", "20", "21", "45", "47")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|(?<=s)\.0+|am/pm|a/p')
_LETTER = re.compile(r"(?!e[-+])[a-z]")
_DIGIT_PLACE = re.compile(r"[0#?]|general")
_DATE_PARTS = re.compile(r"yy|d[-/. ]m|m[-/. ]d|h:m|m:s")


def misleading_styles(styles: Element) -> dict[int, Meaning]:
    """The real meaning of each such style, by the index in a cell's `s` attribute."""
    meanings: dict[str | None, Meaning | None] = dict.fromkeys(_BUILT_IN_CLOCKS, "clock")
    for it in styles.iterfind("{*}numFmts/{*}numFmt"):
        meanings[it.get("numFmtId")] = _meaning(it.get("formatCode", ""))
    formats = (meanings.get(it.get("numFmtId")) for it in styles.iterfind("{*}cellXfs/{*}xf"))
    return {index: meaning for index, meaning in enumerate(formats) if meaning}


def _meaning(code: str) -> Meaning | None:
    letters = _LITERAL.sub("", code.lower()).partition(";")[0]
    if not _LETTER.search(letters.replace("general", "")):
        return None
    # Programs leave a currency or a unit unquoted, as in 0.00 USD.
    if _DIGIT_PLACE.search(letters) and not _DATE_PARTS.search(letters):
        return "number"
    return "clock" if re.search("[hs]", letters) and not re.search("[yd]|mmm", letters) else None
