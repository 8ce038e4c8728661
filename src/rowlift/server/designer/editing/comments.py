"""Finds the comments of a YAML text, and decides which entry each belongs to.

An entry owns the comments on its own lines, those under it that are indented further, and those
directly above it. An entry that has been commented out belongs to no other, and neither do the
comments above it, or those that open the file.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from rowlift.server.designer.editing.spans import Entry, Span, column, line_end, line_start

_COMMENT = re.compile(r"(?<!\S)#.*")
_KEY = r"""(?!(?i:note|todo|fixme):)(?:[\w.\[\]$/-]+|"[^"]*"|'[^']*'):"""
_COMMENTED_OUT = re.compile(rf"(?:- +(?:{_KEY}(?: .*)?|\{{.*)|-|{_KEY}(?: +(?:[\[{{'\"].*|\S+))?)")
"""Matches a commented-out entry after its `#`. Prose with a colon has more words after it."""


def comments_in(text: str, entry: Entry, end: int) -> list[str]:
    """The comments between the entry's start and `end`."""
    found, at = [], entry.start
    for start, after in [*_scalars(text, entry), (end, end)]:
        found += _COMMENT.findall(text, at, start)
        at = after
    return found


def _scalars(text: str, entry: Entry) -> Iterator[tuple[int, int]]:
    """The ranges in which a `#` is text."""
    value = entry.value
    yield entry.start, entry.key_end
    if value.kind == "block text":
        yield line_end(text, value.start), value.end
    elif value.kind == "scalar":
        yield value.start, value.end
    for child in value.entries:
        yield from _scalars(text, child)


def own_start(text: str, parent: Span, index: int) -> int:
    """The start of the entry's first line, or of the comments above it that it owns."""
    entry = parent.entries[index]
    floor = own_end(text, parent.entries[index - 1]) if index else 0
    starts = [line_start(text, entry.start)]
    while starts[0] > floor:
        above = line_start(text, starts[0] - 1)
        if above < floor or not text[above : starts[0]].lstrip().startswith("#"):
            break
        starts.insert(0, above)
    if starts[0] == 0:
        return starts[-1]
    lines = [text[start : line_end(text, start)] for start in starts[:-1]]
    return starts[_commented_out(lines, column(text, entry.start))]


def _commented_out(lines: list[str], margin: int) -> int:
    """How many of these lines of comments it takes to get past the last commented-out entry."""
    count, opening = 0, None
    for number, line in enumerate(lines, 1):
        written = line.replace("#", " ", 1)
        mark, depth = line.index("#"), len(written) - len(written.lstrip())
        continues = opening and depth > opening[1] and (mark == opening[0] or mark > margin)
        if not continues:
            is_entry = _COMMENTED_OUT.fullmatch(_COMMENT.sub("", written).strip())
            opening = (mark, max(depth, mark + len("# "))) if is_entry else None
        if opening:
            count = number
    return count


def own_end(text: str, entry: Entry) -> int:
    """Just after the entry's last line, or after the comments under it that it owns."""
    deeper = re.compile(rf"(?:(?:\n *)*\n {{{column(text, entry.start) + 1},}}#.*)*")
    comments = deeper.match(text, line_end(text, entry.value.end))
    assert comments
    return comments.end() + 1
