"""Finds a pattern's groups by cutting lines at its literals, which is quicker than capturing.

A shape is the pattern with one option taken at each choice that holds a group. A line is cut only
if it matches that shape and none that Python could prefer, and only at places that every way of
matching the shape must agree on. So the groups are those that Python gives.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import polars as pl
from msgspec import Struct

from rowlift.io.formats.captures import GROUP, captured, with_only
from rowlift.model.columns.regex import Translation, Untranslatable
from rowlift.model.regex_trees import parse

_LEAST_LINES = 500
"""Fewer lines do not repay the making of a shape."""
_SAMPLED_LINES = 16
_RANGE = re.compile(r"\\x\{(\w+)\}(?:-\\x\{(\w+)\})?")


class _Uncut(Exception):
    """The groups have to be captured."""


class _Part(Struct, frozen=True):
    source: str
    width: int | None
    """Its length in characters, if that is fixed."""
    group: int | None
    literal: str | None

    def may_hold(self, character: str) -> bool:
        # A translation spells out each character that it can match, alone or in a range.
        ranges = _RANGE.findall(self.source)
        return any(int(a, 16) <= ord(character) <= int(b or a, 16) for a, b in ranges)


class _Shape:
    def __init__(self, translation: Translation, present: frozenset[int]) -> None:
        self._write, self._present = translation.narrow_part, present
        self.parts: list[_Part] = []
        self._others: list[str] = []
        """A pattern for the lines that take another option, for each such option."""
        tree = translation.tree
        tree = tree[:-1] if self._write(tree[-1:]) == r"\z" else tree
        # The marks that `fits` adds would hide the end of the line from an anchor.
        if r"\z" in (source := self._write(tree)) or "$" in source:
            raise _Uncut
        self._spaces = [self._write(parse(it)) for it in (" ", r"\s", r"[ \t]")]
        self._add(tree, "")

    def _groups(self, tree: Any) -> set[int]:
        return set(map(int, GROUP.findall(self._write(tree))))

    def _add(self, tree: Any, after: str) -> None:
        for at, (operation, operand) in enumerate(tree):
            node, name = tree[at : at + 1], operation.name
            group = operand[0] if name == "SUBPATTERN" else None
            rest = self._write(tree[at + 1 :]) + after
            if self._groups(node) <= {group}:
                self._add_part(node, group, rest)
            elif name == "SUBPATTERN" and not any(operand[:3]):
                self._add(operand[3], rest)
            elif name == "BRANCH":
                self._choose(operand[1], rest)
            elif name.endswith("_REPEAT") and operand[:2] == (0, 1):
                options = [operand[2], tree[:0]]
                self._choose(options if name == "MAX_REPEAT" else options[::-1], rest)
            else:
                raise _Uncut

    def _add_part(self, node: Any, group: int | None, after: str) -> None:
        (operation, operand), (least, most) = node[0], node.getwidth()
        # Only a letter has another case, and so no other literal depends on the flags.
        plain = operation.name == "LITERAL" and not chr(operand).isalpha()
        width = least if least == most else None
        part = _Part(self._write(node), width, group, chr(operand) if plain else None)
        body = operand[2] if operation.name.endswith("_REPEAT") else node
        if not plain and (space := self._write(body)) in self._spaces:
            # A gap is taken to be as few spaces as it allows, which gives literals to cut at.
            self._note(rf"(?:{space}*[{space}--\x20]{space}*| {{{least + 1},}})", after)
            self.parts += [_Part(r"\x{20}", 1, None, " ")] * least
        else:
            self.parts.append(part)

    def _choose(self, options: list[Any], after: str) -> None:
        """`options` are in the order that Python tries them."""
        held = [self._groups(it) for it in options]
        taken = max(range(len(held)), key=lambda at: (bool(held[at] & self._present), not held[at]))
        # If every match comes here at the same character, Python never tries a later option.
        settled = all(
            a.width is not None or (b and b.literal and not a.may_hold(b.literal))
            for a, b in zip_longest(self.parts, self.parts[1:])
        )
        for option in options[:taken] + ([] if settled else options[taken + 1 :]):
            self._note(self._write(option), after)
        self._add(options[taken], after)

    def _note(self, option: str, after: str) -> None:
        self._others.append("".join(it.source for it in self.parts) + option + after)

    def fits(self, lines: pl.Series) -> pl.Series:
        """Which lines match this shape and none of the others."""
        own = with_only("".join(it.source for it in self.parts), ())
        if not self._others:
            return lines.str.contains(rf"\A{own}\z")
        # One pass answers both questions. Another shape is preferred, and takes both of the added
        # marks, where this one takes only the first. The empty class keeps Polars from merging
        # the starts of the branches, which would change its preference.
        others = with_only("|".join(self._others), ())
        found = (lines + "<>").str.extract(rf"\A(?:(?:{others})<>\z|{own}<|[a&&b])", 0)
        return found.str.len_bytes() == lines.str.len_bytes() + 1


_shape = lru_cache(maxsize=64)(_Shape)


def _sample(texts: pl.Series) -> pl.Series:
    return texts.gather_every(len(texts) // _SAMPLED_LINES + 1)


def _separators(parts: list[_Part], texts: pl.Series) -> Iterator[tuple[list[int], bool]]:
    """The places of each literal at which to cut, and whether a text must have no more of it."""
    sample = _sample(texts).drop_nulls().to_list()
    for literal in dict.fromkeys(it.literal for it in parts if it.literal):
        places = [at for at, it in enumerate(parts) if it.literal == literal]
        holders = (at for at, it in enumerate(parts) if not it.literal and it.may_hold(literal))
        first = next(holders, len(parts))
        usual = sum(it.count(literal) == len(places) for it in sample) > len(sample) * 0.75
        if first < places[-1] and usual:
            yield places, True
        elif first > places[0]:
            yield [at for at in places if at < first], False


def _cut(parts: list[_Part], texts: pl.Series, doubts: list[pl.Series]) -> dict[int, pl.Series]:
    """The groups of texts that match these parts. Adds masks of the texts that may be cut amiss."""
    groups: dict[int, pl.Series] = {}
    if not any(it.group for it in parts):
        return groups
    if len(parts) == 1:
        return {it.group: texts for it in parts if it.group}
    if (width := parts[0].width) is not None:
        head = _cut(parts[:1], texts.str.head(width), doubts)
        return head | _cut(parts[1:], texts.str.slice(width), doubts)
    if (width := parts[-1].width) is not None:
        tail = _cut(parts[-1:], texts.str.tail(width), doubts)
        return tail | _cut(parts[:-1], texts.str.head(-width) if width else texts, doubts)
    if not (best := max(_separators(parts, texts), key=lambda it: len(it[0]), default=None)):
        raise _Uncut
    places, counted = best
    literal = parts[places[0]].literal or ""
    pieces = texts.str.splitn(literal, len(places) + 1).struct.unnest().get_columns()
    if counted:
        doubts.append(pieces[-1].str.contains(literal, literal=True))
    for start, stop, piece in zip([-1, *places], [*places, len(parts)], pieces, strict=True):
        groups |= _cut(parts[start + 1 : stop], piece, doubts)
    return groups


def _by_cuts(lines: pl.Series, translation: Translation) -> tuple[dict[int, pl.Series], pl.Series]:
    """The groups of the commonest shape, and the lines for which they do not hold."""
    sample = _sample(lines)
    shapes = Counter(
        frozenset(n for n, it in enumerate(found.groups(), 1) if it is not None)
        for found in map(translation.pattern.fullmatch, filter(str.isascii, sample))
        if found
    )
    if not shapes:
        raise _Uncut
    shape, doubts = _shape(translation, shapes.most_common(1)[0][0]), list[pl.Series]()
    if shape.fits(sample).sum() < len(sample) / 2:
        raise _Uncut
    groups = _cut(shape.parts, lines, doubts)
    left = ~shape.fits(lines)
    for doubt in doubts:
        left |= doubt
    if (left := left.fill_null(True)).sum() > len(lines) * 0.75:
        raise _Uncut
    return groups, left


@lru_cache(maxsize=64)
def _translation(regex: re.Pattern[str]) -> Translation | None:
    try:
        return Translation(regex)
    except Untranslatable:
        return None


def groups_of(lines: pl.Series, regex: re.Pattern[str]) -> tuple[list[pl.Series], pl.Series]:
    """Match each whole line. Gives the groups and the failures, which hold for ASCII lines."""
    nulls = pl.repeat(None, len(lines), dtype=pl.String, eager=True)
    if not (translation := _translation(regex)):
        return [nulls] * regex.groups, nulls.is_null()
    # Polars raises ComputeError for a shape that is too large to compile.
    with suppress(_Uncut, pl.exceptions.ComputeError):
        if len(lines) >= _LEAST_LINES:
            cut, left = _by_cuts(lines, translation)
            groups = [cut.get(number + 1, nulls) for number in range(regex.groups)]
            if len(places := left.arg_true()):
                rest, missed = groups_of(lines.gather(places), regex)
                groups = [a.clone().scatter(places, b) for a, b in zip(groups, rest, strict=True)]
                left = left.scatter(places, missed)
            return groups, left
    return captured(lines, translation.narrow)
