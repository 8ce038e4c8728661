"""Finds where tags and records start and end in UTF-8 bytes. Expat reads what is in a record."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

NAME = rb"""[^\s<>/!?="']++"""
_ATTRIBUTES = rb"""(?:[^<>"'/]++|"[^<"]*+"|'[^<']*+')*+"""
_OPAQUE = rb"!--.*?-->|!\[CDATA\[.*?\]\]>|\?.*?\?>"
"""What follows the `<` of a comment, a CDATA section or an instruction, in which no tag counts."""
_QUOTED = rb""""[^"]*+"|'[^']*+'"""
_DOCTYPE = (
    rb"""!DOCTYPE(?:[^\[>"']++|%b)*+(?:\[(?:<(?>%b)|<(?!!--|\?)|[^\]<"']++|%b)*+\]\s*+)?>"""
    % (
        _QUOTED,
        _OPAQUE,
        _QUOTED,
    )
)

TOKEN = re.compile(
    rb"[^<]*+(?P<markup><)(?:(?P<start>%b)%b(?P<empty>/)?>|/(?P<end>%b)\s*+>|%b|(?P<doctype>%b))"
    % (NAME, _ATTRIBUTES, NAME, _OPAQUE, _DOCTYPE),
    re.DOTALL,
)
"""Any text, and then one piece of markup."""
ATTRIBUTE = re.compile(rb"""\s(%b)\s*+=\s*+(%b)""" % (NAME, _QUOTED))
# These start with the rarer character, since `re` searches quickly for a literal start.
_OPAQUE_STARTS = re.compile(rb"!(?<=<!)"), re.compile(rb"\?(?<=<\?)")


class _Patterns:
    """The patterns for the elements of one name."""

    def __init__(self, name: bytes) -> None:
        # Most tags differ from this name in their first letter, and a loop of their own is quicker.
        others = rb"[^<]*+(?:</?+[^!?<%b][^<]*+)*+" % re.escape(name[:1])
        name = (bare := re.escape(name)) + rb"(?=[\s/>])"
        start, end = rb"<%b%b" % (name, _ATTRIBUTES), rb"</%b\s*+>" % name
        content = rb"%b(?:<(?:(?![!?]|/?%b)|(?>%b))%b)*+" % (others, name, _OPAQUE, others)
        element = rb"%b(?:/>|>%b%b)" % (start, content, end)
        self.one = re.compile(element, re.DOTALL)
        """An element that holds none of its own name."""
        self.run = re.compile(rb"(?:\s*+%b)*+" % element, re.DOTALL)
        self.step = re.compile(rb"%b(?:%b(/>|>)|%b)" % (content, start, end), re.DOTALL)
        """Everything up to the end of the next tag of this name."""
        self.start = re.compile(start + b">")
        self.joints = re.compile(
            rb"%b(?:(?<=</%b)(?:\s*+>\s*+%b(>))?|(?<=<%b))" % (name, bare, start, bare)
        )
        """A tag of this name. The group is set for an end tag and the start tag that follows it."""


_patterns = lru_cache(maxsize=256)(_Patterns)


def element_end(data: bytes | bytearray, start: int, name: bytes) -> int:
    """Where the element that starts here ends, or 0. Only the tags of its own name are paired."""
    patterns, depth = _patterns(name), 0
    if found := patterns.one.match(data, start):
        return found.end()
    while found := patterns.step.match(data, start):
        start, depth = found.end(), depth + (found[1] == b">") - (found[1] is None)
        if not depth:
            return start
    return 0


def _plain_run_end(data: bytes | bytearray, start: int, name: bytes, stop: int) -> int:
    """As `run_end`, but looks only at the tags of this name. Gives 0 unless they alternate."""
    patterns, end = _patterns(name), b"</%b>" % name
    first = patterns.start.match(data, start, stop)
    if not first or (last := data.rfind(end, first.end(), stop)) < 0:
        return 0
    # The search stops at the first tag that is no joint, so a short run costs little.
    tags = patterns.joints.finditer(data, first.end(), last + len(end))
    last = next(it for it in tags if not it.lastindex).start() - len(b"</")
    hidden = any(it.search(data, start, last) for it in _OPAQUE_STARTS)
    return last + len(end) if data.startswith(end, last) and not hidden else 0


def run_end(data: bytes | bytearray, start: int, name: bytes, stop: int) -> int:
    """The end of some whole elements of this name: those before `stop`, or else the first."""
    if end := _plain_run_end(data, start, name, stop):
        return end
    found = _patterns(name).run.match(data, start, stop)
    return found.end() if found and found.end() > start else element_end(data, start, name)


def elements(data: bytes, start: int, stop: int, name: bytes) -> Iterator[tuple[int, int]]:
    """The span of each element in a run."""
    while (start := data.find(b"<", start, stop)) >= 0:
        end = element_end(data, start, name)
        yield start, end
        start = end


def count_lines(data: bytes | bytearray, start: int, stop: int) -> int:
    ends = data.count(b"\n", start, stop)
    return ends or data.count(b"\r", start, stop)
