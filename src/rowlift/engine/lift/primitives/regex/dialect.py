"""Python's patterns and templates in lifted functions."""

from __future__ import annotations

import re
from functools import lru_cache

import polars as pl

from rowlift.engine.lift.characters import alphabet
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import Mask, either, mask_of
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns import regex
from rowlift.model.regex_trees import UNBOUNDED, parse


class Translation(regex.Translation):
    def __init__(self, pattern: re.Pattern[str]) -> None:
        try:
            super().__init__(pattern)
        except regex.Untranslatable as feature:
            raise NoForm(f"a regular expression with {feature} has no lifted form") from None

    def source_for(self, rows: Rows, text: pl.Series) -> tuple[str, Mask]:
        """The pattern to use on these texts, and the rows where it may not agree with Python."""
        # Python's `$` also matches before a last line break.
        unsure = self.dollar and mask_of(text.str.ends_with("\n"))
        if alphabet(rows, text).isascii():
            return self.narrow, unsure
        source, disputed = self.wide
        return source, either(unsure, mask_of(text.str.contains(disputed)))


translated = lru_cache(maxsize=256)(Translation)


@lru_cache(maxsize=256)
def class_repeats(pattern: re.Pattern[str]) -> bool | None:
    """Whether a pattern that is one class of characters has a `+`. None for any other pattern."""
    tree = parse(pattern.pattern, pattern.flags)
    repeats = len(tree) == 1 and tree[0][0].name == "MAX_REPEAT"
    if repeats and tree[0][1][:2] == (1, UNBOUNDED):
        tree = tree[0][1][2]
    alone = len(tree) == 1 and tree[0][0].name in ("LITERAL", "NOT_LITERAL", "ANY", "IN")
    return repeats if alone and isinstance(pattern.pattern, str) else None


def compiled(pattern: str | re.Pattern[str], flags: int) -> re.Pattern[str]:
    try:
        return re.compile(pattern, flags)
    except (re.error, ValueError, OverflowError) as error:
        raise NoForm(f"the regular expression is not valid: {error}") from None


@lru_cache(maxsize=256)
def replacement_of(pattern: re.Pattern[str], template: str) -> str:
    """A template for Polars, found by letting Python expand its own on a match of markers."""
    names = {number: f"?P<{name}>" for name, number in pattern.groupindex.items()}
    groups = range(1, pattern.groups + 1)
    markers = "".join(chr(0xD800 + number) for number in (0, *groups))
    probe = re.match("." + "".join(f"({names.get(number, '')}.)" for number in groups), markers)
    assert probe
    try:
        template.encode()
        expanded = probe.expand(template).replace("$", "$$").replace(markers, "${0}")
    except (re.error, IndexError, UnicodeError) as error:
        raise NoForm(f"the replacement is not valid: {error}") from None
    return expanded.translate({0xD800 + number: f"${{g{number}}}" for number in groups})
