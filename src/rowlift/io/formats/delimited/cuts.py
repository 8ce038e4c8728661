"""Where a chunk may end. Every cut is a place where reading the whole file ends a record.

An even run of quotes never changes whether a cell is open, and an odd run opens one only at the
start of a cell. So a line end is outside quotes, whatever came before, if the last odd run ahead
of it stands anywhere else. That settles nearly every cut from its last few bytes. With
backslash quoting, every record is framed instead.
"""

from __future__ import annotations

import re

from rowlift.io.formats.delimited import mysql
from rowlift.io.formats.delimited.dialect import Dialect, grammar_of
from rowlift.io.formats.delimited.records import Framer, end_of
from rowlift.io.formats.text_table import LINE_END, last_line_end, to_bytes, to_text

_LAST_ODD_RUN = re.compile(rb'.*"(?<!"")((?:"")*+)(?!")', re.DOTALL)
_STEPS_BACK = 16


def cut(data: bytes | bytearray, dialect: Dialect, *, at_limit: bool, at_end: bool) -> int:
    """The end of a whole record, late in bytes that start at one; 0 if there is none yet."""
    if dialect.quoting == "mysql":
        return len(data) if at_end else mysql.last_record_end(data)
    stop = len(data) if at_end else last_line_end(data, len(data))
    if dialect.quoting == "backslash":
        end = _framing(data[:stop], dialect)
    elif dialect.quoting == "standard":
        end = _looking_back(data, stop, dialect) or _framing(data[:stop], dialect)
    else:
        end = stop
    if not end and stop and (at_limit or at_end):
        # The first record's quote will not be closed, nor will any that opens on the lines after
        # it. Past the last of them, the text is ordinary again.
        standard = dialect.quoting == "standard"
        last = _last_odd_run(data, stop) if standard else data.rfind(b'"', 0, stop)
        end = _line_end_after(data, last, stop)
    if dialect.span == 1:
        # Blank lines go with the value after them, which shows that they are nulls.
        last_value = len(data[:end].rstrip(b"\r\n"))
        end = _line_end_after(data, last_value, end) if last_value else 0
    return end


def cut_in_tail(data: bytes, dialect: Dialect) -> int:
    """Like `cut`, for bytes that start anywhere. Returns 0 if earlier bytes could matter."""
    if dialect.span == 1 or dialect.quoting in ("backslash", "mysql"):
        return 0
    stop = last_line_end(data, len(data))
    if dialect.quoting != "standard":
        return stop
    # Start after a line end, so that each run of quotes is seen whole, with what precedes it.
    start = _line_end_after(data, 0, stop)
    end = _looking_back(data[start:], stop - start, dialect, from_record=False)
    return end and start + end


def _looking_back(
    data: bytes | bytearray, end: int, dialect: Dialect, *, from_record: bool = True
) -> int:
    mark = dialect.delimiter.encode()
    before_cell = (b"\n", b"\r", mark, mark + b" " * dialect.spaced)
    for _ in range(_STEPS_BACK):
        run = _last_odd_run(data, end)
        if run < 0:
            return end if from_record else 0
        if run > 0 and not data.endswith(before_cell, 0, run):
            return end
        end = last_line_end(data, run)
    return 0


def _last_odd_run(data: bytes | bytearray, stop: int) -> int:
    found = _LAST_ODD_RUN.match(data, 0, data.rfind(b'"', 0, stop) + 1)
    return found.start(1) - 1 if found else -1


def _framing(data: bytes | bytearray, dialect: Dialect) -> int:
    text = to_text(data)
    framer, closed_lines = Framer(text, dialect), grammar_of(dialect).closed_lines
    start = 0
    while (start := end_of(closed_lines, text, start, len(text))) < len(text):
        _, following, _ = framer.frame(start)
        if framer.open_ended:
            return len(to_bytes(text[:start]))
        start = following
    return len(data)


def _line_end_after(data: bytes | bytearray, start: int, stop: int) -> int:
    found = LINE_END.search(data, start, stop)
    return found.end() if found else stop
