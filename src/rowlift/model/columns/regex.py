"""Rewrites a parsed Python pattern for the engine in Polars.

Both engines prefer the same match at the same place, as long as no repeated part can match
nothing. They disagree about which characters are letters, digits, spaces or cases of each other,
so each class is spelled out as the characters that Python itself matches with it.
"""

from __future__ import annotations

import re
from array import array
from functools import cache, cached_property, lru_cache
from typing import Any

import polars as pl

from rowlift.model.regex_trees import UNBOUNDED, one_or_more, parse

_ASCII, _WIDE = 0x80, 0x20000
"""Where each alphabet ends. Scanning the rare higher planes would take nine times as long."""
_NOTHING = r"[^\x00-\x{10ffff}]"
_ANCHORS = {
    "AT_BEGINNING": r"\A",
    "AT_BEGINNING_STRING": r"\A",
    "AT_END": r"\z",
    "AT_END_STRING": r"\z",
}
_LINE_ANCHORS = {"AT_BEGINNING": "(?m:^)", "AT_END": "(?m:$)"}
_FEATURES = {
    "ASSERT": "a lookaround",
    "ASSERT_NOT": "a lookaround",
    "GROUPREF": "a backreference",
    "GROUPREF_EXISTS": "a conditional",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}


class Untranslatable(Exception):
    """The pattern has a feature, which the message names, that Polars lacks."""


def _character(code: int) -> str:
    return rf"\x{{{code:x}}}"


@cache
def _every_character(end: int) -> str:
    """A string with each code point below `end` at its own position."""
    return array("I", range(end)).tobytes().decode("utf-32", "surrogatepass")


@lru_cache(maxsize=1024)
def _class(operation: Any, operand: Any, flags: int, end: int) -> str:
    find = one_or_more(operation, operand, flags).finditer
    ranges = "".join(
        f"{_character(run.start())}-{_character(run.end() - 1)}"
        # Polars holds no surrogates.
        for start, stop in ((0, 0xD800), (0xE000, end))
        for run in find(_every_character(end), start, stop)
    )
    return f"[{ranges}]" if ranges else _NOTHING


def _word_class(end: int) -> str:
    return _Writer(end).write(parse(r"\w"), re.UNICODE)


class _Writer:
    """Writes a tree for text in one alphabet, noting the features that callers must allow for."""

    def __init__(self, end: int) -> None:
        self.end = end
        self.dollar = self.unicode_boundary = self.choices = False

    def write(self, tree: Any, flags: int) -> str:
        return "".join(self._node(operation, operand, flags) for operation, operand in tree)

    def _node(self, operation: Any, operand: Any, flags: int) -> str:
        match operation.name:
            case "LITERAL" if not flags & re.IGNORECASE and not 0xD800 <= operand < 0xE000:
                return _character(operand)
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                operand = tuple(operand) if isinstance(operand, list) else operand
                return _class(operation, operand, flags, self.end)
            case "BRANCH":
                self.choices = True
                branches = [self.write(branch, flags) for branch in operand[1]]
                # Polars reads `a+b|a+c` as `a+(?:b|c)`, which prefers other matches, unless a
                # branch starts differently.
                return f"(?:{'|'.join(branches)}|{_NOTHING})"
            case "SUBPATTERN":
                group, added, removed, body = operand
                if added & (re.ASCII | re.UNICODE):
                    raise Untranslatable("a change of alphabet")
                inside = self.write(body, (flags | added) & ~removed)
                return f"(?P<g{group}>{inside})" if group else f"(?:{inside})"
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = operand
                return self._repeat(least, most, body, flags, lazy=operation.name == "MIN_REPEAT")
            case "AT":
                return self._anchor(operand.name, flags)
        raise Untranslatable(_FEATURES.get(operation.name, "an unusual part"))

    def _repeat(self, least: int, most: int, body: Any, flags: int, *, lazy: bool) -> str:
        if most == 0 or (most > 1 and body.getwidth()[0] == 0):
            raise Untranslatable("a repeat that can match nothing")
        self.choices |= lazy
        bounds = f"{least},{'' if most == UNBOUNDED else most}"
        return f"(?:{self.write(body, flags)}){{{bounds}}}{'?' * lazy}"

    def _anchor(self, name: str, flags: int) -> str:
        if name == "AT_BOUNDARY":
            wide = self.end > _ASCII and not flags & re.ASCII
            self.unicode_boundary |= wide
            return r"\b" if wide else r"(?-u:\b)"
        if flags & re.MULTILINE and name in _LINE_ANCHORS:
            return _LINE_ANCHORS[name]
        if name not in _ANCHORS:
            raise Untranslatable(r"\B")
        self.dollar |= name == "AT_END"
        return _ANCHORS[name]


def _compiles(source: str) -> bool:
    try:
        pl.Series([""]).str.contains(source)
    except pl.exceptions.ComputeError:
        return False
    return True


class Translation:
    """A pattern for Polars, in which group `n` is named `gn`."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        if not isinstance(pattern.pattern, str):
            raise Untranslatable("bytes")
        self.pattern = pattern
        self.tree = parse(pattern.pattern, pattern.flags)
        self._flags = self.tree.state.flags
        writer = _Writer(_ASCII)
        self.narrow = f"(?:{writer.write(self.tree, self._flags)})"
        """The pattern for ASCII text."""
        if not _compiles(self.narrow):
            raise Untranslatable("so many repeats")
        self.dollar = writer.dollar
        self.can_be_empty: bool = self.tree.getwidth()[0] == 0
        self.greedy = not writer.choices
        """Whether the pattern gives an empty match only where it cannot match more."""

    def narrow_part(self, nodes: Any) -> str:
        """Some nodes of `tree` that have the pattern's own flags, for ASCII text."""
        return _Writer(_ASCII).write(nodes, self._flags)

    @cached_property
    def wide(self) -> tuple[str, str]:
        """The pattern for any text, and a class of the characters for which it may be wrong."""
        writer = _Writer(_WIDE)
        source = f"(?:{writer.write(self.tree, self._flags)})"
        if not _compiles(source):
            return self.narrow, r"[^\x00-\x7f]"
        disputed = rf"[\w~~{_word_class(_WIDE)}]" if writer.unicode_boundary else ""
        return source, rf"[{_character(_WIDE)}-\x{{10ffff}}{disputed}]"
