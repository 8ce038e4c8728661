"""One value in a YAML file.

A scalar keeps the text that was written. What it means is up to the reader, which asks for text,
a number or a flag: `007`, `1.10` and `NO` are all intact when it asks for text.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from rowlift.model.credentials import is_private, masked
from rowlift.model.durations import EXAMPLES, nanoseconds_in
from rowlift.model.errors import PipelineError, Place, nearest

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# These patterns are narrower than YAML's, where `007` would lose its zeros and `+49` its plus.
_INTEGER = r"-?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+|0o[0-7]+"
_FRACTION = r"-?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
_NOT_FINITE = r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
_LONGEST_QUOTE = 60


class Node(Struct, frozen=True):
    content: str | list[Node] | dict[str, Node]
    """A scalar's text, a list's items, or a mapping, whose keys are always text."""
    place: Place
    style: Literal["plain", "quoted", "block"] = "plain"
    """Only a plain scalar can be null, a number or a boolean in `value`."""
    key: str | None = None
    """The key that the node stands under, directly or as an item of a list."""
    key_place: Place | None = None
    """The place of the key. None for an item of a list and for the document."""

    @property
    def heading(self) -> Place:
        """Where the node is introduced: at its key, if it has one."""
        return self.key_place or self.place

    @property
    def label(self) -> str:
        if self.key is None:
            return "the document"
        return quoted(self.key) if self.key_place else f"this item of {quoted(self.key)}"

    @property
    def first_line(self) -> int:
        """The line on which a scalar's text starts."""
        return self.place.line + (self.style == "block")

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.content, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.content, list)

    @property
    def is_null(self) -> bool:
        return self.style == "plain" and self.content in _NULLS

    @property
    def is_blank(self) -> bool:
        """Whether nothing at all was written, as opposed to `null`."""
        return self.style == "plain" and self.content == ""

    def error(self, cause: str, fix: str = "") -> PipelineError:
        """An error that points at a scalar, or at the key that introduces any other node."""
        scalar = isinstance(self.content, str) and not self.is_blank
        return PipelineError(cause, fix, self.place if scalar else self.heading)

    def expected(self, wanted: str, fix: str = "") -> PipelineError:
        if self.is_blank:
            return self.error(f"{self.label} has no value", fix or f"give it {wanted}")
        if isinstance(self.content, str):
            found = "what is written" if is_private(self.key or "") else quoted(self.content)
        else:
            found = "a list" if self.is_list else "a mapping"
        return self.error(f"{self.label} must be {wanted}, not {found}", fix)

    def get(self, key: str) -> Node | None:
        """The node under `key`, or None unless this is a mapping that has the key."""
        return self.content.get(key) if isinstance(self.content, dict) else None

    def require(self, key: str) -> Node:
        if found := self.mapping().get(key):
            return found
        raise self.error(f"{self.label} has no {quoted(key)}", f'add "{key}: ..."')

    def mapping(self, known: Collection[str] | None = None) -> dict[str, Node]:
        """The entries in written order. With `known`, any other key is an error."""
        if not isinstance(self.content, dict):
            if self.is_list:
                fix = 'write "key: value" lines, with no "-" before them'
            elif re.match(r"[\w.-]+:\S", str(self.content)):
                fix = "put a space after the colon"
            else:
                fix = 'write "key: value" lines, indented under it' if self.key else ""
            raise self.expected("a mapping", fix)
        for key, node in self.content.items():
            if known is not None and key not in known:
                raise PipelineError(
                    f"unknown key {quoted(key)}", _fix_for_key(key, node, known), node.heading
                )
        return self.content

    def sequence(self) -> list[Node]:
        if not isinstance(self.content, list):
            raise self.expected("a list", 'write [a, b], or start each item\'s line with "- "')
        return [replace(item, key=self.key, key_place=None) for item in self.content]

    def text(self) -> str:
        """A scalar as written, whatever it looks like."""
        if isinstance(self.content, str) and not self.is_blank:
            return self.content
        if self.is_blank:
            raise self.expected("text", "give it a value, in quotes if it is a sign such as # or ,")
        raise self.expected("text", "put it in quotes if it is meant as text")

    def choice(self, known: Collection[str]) -> str:
        if isinstance(self.content, str) and self.content in known:
            return self.content
        options = ", ".join(map(quoted, known))
        close = nearest(self.content, known) if isinstance(self.content, str) else None
        fix = f'use "{close}"' if close else f"use one of {options}"
        if self.is_blank:
            raise self.expected("text", fix)
        raise self.error(f"{self.label} cannot be {quoted(self.text())}", fix)

    def flag(self) -> bool:
        """Read a boolean. Since nothing else can be meant, `yes` and `no` are understood too."""
        if isinstance(self.content, str) and self.content.lower() in _FLAGS:
            return _FLAGS[self.content.lower()]
        raise self.expected("true or false")

    def count(self) -> int:
        if isinstance(self.content, str) and re.fullmatch(r"[0-9]{1,18}", self.content):
            return int(self.content)
        raise self.expected("a whole number from 0")

    def duration(self, *, zero: bool = False) -> int:
        """Read a length of time, in nanoseconds. Only with `zero` may it be none."""
        nanos = nanoseconds_in(self.content) if isinstance(self.content, str) else None
        if nanos is None or not (nanos or zero):
            raise self.expected("a length of time with its unit", f"write it as {EXAMPLES}")
        return nanos

    def value(self, *, exact: bool = False) -> Any:
        """The node as plain Python data. Fractions are floats or, with `exact`, decimals."""
        if isinstance(self.content, dict):
            return {key: node.value(exact=exact) for key, node in self.content.items()}
        if isinstance(self.content, list):
            return [node.value(exact=exact) for node in self.content]
        return _resolve(self.content, exact) if self.style == "plain" else self.content


def _resolve(text: str, exact: bool) -> Any:
    if text in _NULLS:
        return None
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if text[0] not in "0123456789-+.":
        return text
    # What is too large to be held as a number stays text.
    with suppress(ValueError, ArithmeticError):
        if re.fullmatch(_INTEGER, text):
            return int(text, 0)
        if re.fullmatch(_FRACTION, text):
            if exact:
                return Decimal(text)
            return float(text) if math.isfinite(float(text)) else text
        if re.fullmatch(_NOT_FINITE, text):
            return float(text.replace(".", ""))
    return text


def _fix_for_key(key: str, node: Node, known: Collection[str]) -> str:
    if node.is_blank and key.partition(":")[0] in known:
        return "put a space after the colon"
    if node.is_blank and not nearest(key, known) and "," in node.heading.text:
        return "a comma ends a value inside { }: put the whole value in quotes"
    return suggest(key, known)


def suggest(name: str, known: Collection[str]) -> str:
    """The fix for a name that is not among those known."""
    if close := nearest(name, known):
        return f"rename it to {quoted(close)}"
    return f"use one of {', '.join(known)}" if known else "remove it"


def quoted(text: str) -> str:
    """Text for a message: short, on one line, with invisible characters spelled out."""
    shown = "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in masked(text)[:_LONGEST_QUOTE]
    )
    return f'"{shown}..."' if len(text) > _LONGEST_QUOTE else f'"{shown}"'


@contextmanager
def within(part: str) -> Iterator[None]:
    """Name the part of a file, such as a step, in any error raised inside."""
    try:
        yield
    except PipelineError as error:
        raise PipelineError(f"{part}: {error.cause}", error.fix, error.place) from None
