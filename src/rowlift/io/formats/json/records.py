"""Decodes JSON records as far as a projection reads them, and proves that nothing was lost.

`RecordDecoder.load` defines the answer for one record. The other methods decode many records in
one call to msgspec, with types made from the keys that `load` has met. Those types drop a key that
is new or repeated, so their result stands only if writing it accounts for all of the input.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import filterfalse
from sys import intern
from threading import get_ident
from typing import Any, TypedDict

import msgspec
from msgspec import Raw

from rowlift.io.formats.json.codec import (
    ENCODER,
    FAILURES,
    colons_in,
    exact_decoder,
    has_every_key,
    load_record,
    too_deep,
)
from rowlift.io.formats.json.structure import SPACE, depth_exceeds
from rowlift.model.projection import PROJECTION, Projection
from rowlift.model.types import Row

BLOCK_BYTES = 1 << 15
"""A block of this size stays in the processor's cache while it is checked."""

_MEMBERS, _ELEMENTS = msgspec.json.Decoder(dict[str, Raw]), msgspec.json.Decoder(list[Raw])
_VALUE = exact_decoder(Any)
_MOST_KEYS = 256
"""msgspec finds a typed key by a linear search, so an object with more keys gets no type."""
_MOST_REMEMBERED = 10_000
_LOOSE_BLOCKS = 15
"""How many blocks pass before text that the encoder spells differently is compared again."""
_AS_BRACES = bytes.maketrans(b"[", b"{")
_NEITHER_OPENER_NOR_END = bytes(set(range(256)) - set(b"{[\n"))


class _Level:
    """The objects at one path that a step enters, and the keys that they have had."""

    def __init__(self, projection: Projection, grown: set[_Level]) -> None:
        """A level adds itself to `grown` whenever it meets a new key."""
        self._projection, self._grown = projection, grown
        self._reads = any(projection.whole | projection.entered)
        self.keys: dict[str, _Level | None] = {}
        """The keys so far, each with its level if it is entered."""
        self._unread: set[str] = set()

    def members(self, text: bytes | Raw) -> Row:
        holder: Row = _MEMBERS.decode(text)
        for key in filterfalse(self._unread.__contains__, holder) if self._reads else ():
            if key in self.keys or self._learn(key):
                level = self.keys.get(key)
                holder[key] = level.value(holder[key]) if level else _VALUE.decode(holder[key])
        return holder

    def value(self, text: Raw) -> Any:
        opener = chr(memoryview(text)[0])
        if opener == "[":
            return list(map(self.value, _ELEMENTS.decode(text)))
        return self.members(text) if opener == "{" else _VALUE.decode(text)

    def _learn(self, key: str) -> bool:
        """Note a new key, and say whether it is read."""
        inner = self._projection.under(key)
        self._grown.add(self)
        if inner and not inner.everything:
            self.keys[key] = _Level(inner, self._grown)
        elif len(self.keys) < _MOST_REMEMBERED:
            self.keys[key] = None
            if inner is None:
                self._unread.add(key)
        return inner is not None

    def type(self) -> Any:
        """A type that decodes as `members` does, or else fails or drops a key."""
        if not self._reads:
            return dict[str, Raw]
        fields: dict[str, Any] = {}
        for key, level in self.keys.items():
            # A lookup by the very same object, as a function's constant is, compares no text.
            fields[intern(key)] = Raw if key in self._unread else Any
            if level:
                # A fraction is left out, because a typed float would lose its spelling.
                single = level.type() | str | int | bool | None
                fields[key] = single | list[single]  # type: ignore[valid-type]
        return TypedDict("Members", fields, total=False)  # type: ignore[operator]


class RecordDecoder:
    def __init__(self, projection: Projection, nesting: int) -> None:
        self.projection, self.nesting = projection, nesting
        self._grown: set[_Level] = set()
        self._root = None if projection.everything else _Level(projection, self._grown)
        self._loose_blocks = 0
        self._lines: Callable[[bytes], list[Row]] | None
        self._one: Callable[[bytes], Row]
        self._make_types()

    def load(self, text: bytes) -> Row:
        """Decode one record. Raises Invalid."""
        if self._root is None:
            return load_record(text, self.nesting)
        with suppress(*FAILURES):
            row = self._root.members(text)
            if self.are_sound(text) and has_every_key([row], colons_in(text)):
                return row
        # A full reading words the fault. It finds none only if this one ran out of stack.
        load_record(text, self.nesting)
        raise too_deep(self.nesting)

    def load_value(self, text: bytes) -> Row:
        """Decode one record that may span lines. Raises Invalid."""
        return self.load(_one_line(text) or text if 10 in text or 13 in text else text)

    def values(self, texts: Iterable[bytes]) -> list[Row | None]:
        """A record for each text that may span lines, or None where only `load_value` can tell."""
        lines = [_one_line(it) if 10 in it or 13 in it else it for it in texts]
        step = len(lines) * BLOCK_BYTES // (sum(map(len, lines)) + 1) + 1
        found: list[Row | None] = []
        for start in range(0, len(lines), step):
            some = lines[start : start + step]
            rows = self.as_written(b"\n".join([*some, b""]))
            found += rows or self.each(some)
        return found

    def as_written(self, lines: bytes) -> list[Row] | None:
        """A record for each line, if writing them gives these very bytes. That is the quickest."""
        if self._grown and self._lines:
            self._make_types()
        if self._loose_blocks or not self._lines:
            self._loose_blocks = max(self._loose_blocks - 1, 0)
            return None
        with suppress(*FAILURES):
            rows = self._lines(lines)
            if ENCODER.encode_lines(rows) != lines:
                self._loose_blocks = _LOOSE_BLOCKS
            elif self.are_sound(lines, len(rows)):
                return rows
        return None

    def each(self, lines: Sequence[bytes]) -> list[Row | None]:
        """A record for each text of one line, or None where only `load` can tell."""
        if self._grown and self._lines:
            self._make_types()
        found = self._each(lines, self._one)
        if found is None and self._root and self._lines:
            # The likeliest cause is a key that the types lack.
            found = self._each(lines, self._root.members)
        return found or [None] * len(lines)

    def _each(
        self, lines: Sequence[bytes], decode: Callable[[bytes], Row]
    ) -> list[Row | None] | None:
        found: list[Row | None] = []
        keep = found.append
        for line in lines:
            try:
                keep(decode(line))
            except FAILURES:
                keep(None)
        rows: list[Any] = found
        if None in found:
            lines = [line for line, row in zip(lines, found, strict=True) if row is not None]
            rows = [row for row in found if row is not None]
        data = b"\n".join(lines)
        with suppress(*FAILURES):
            if self.are_sound(data) and has_every_key(rows, colons_in(data)):
                return found
        return None

    def are_sound(self, data: bytes, line_ends: int | None = None) -> bool:
        """Check what `Raw` does not: the depth, the line ends, and UTF-8, for which it raises."""
        if not data.isascii():
            data.decode()
        openers = data.translate(_AS_BRACES, _NEITHER_OPENER_NOR_END)
        if line_ends is not None and openers.count(b"\n") != line_ends:
            return False
        crowded = len(openers) > self.nesting and b"{" * (self.nesting + 1) in openers
        return not (crowded and depth_exceeds(data, self.nesting))

    def _make_types(self) -> None:
        if self._root and any(len(it.keys) > _MOST_KEYS for it in self._grown):
            self._lines, self._one = None, self._root.members
            return
        self._grown.clear()
        self._loose_blocks = 0
        kind = self._root.type() if self._root else Row
        self._lines, self._one = msgspec.json.Decoder(kind).decode_lines, exact_decoder(kind).decode


def current_decoder(nesting: int) -> RecordDecoder:
    """The decoder for the projection in force. Each thread has its own, since decoders learn."""
    return _decoder(PROJECTION.get(), nesting, get_ident())


@lru_cache(maxsize=256)
def _decoder(projection: Projection, nesting: int, thread: int) -> RecordDecoder:
    return RecordDecoder(projection, nesting)


def _one_line(text: bytes) -> bytes:
    """Drop the spaces of a value that spans lines, or else `Raw` would put them in the output."""
    text = text.strip(SPACE)
    try:
        return msgspec.json.format(text, indent=-1) if 10 in text or 13 in text else text
    except FAILURES:
        return b""


def blocks(lines: bytes, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    start = 0
    while start < len(lines):
        end = lines.find(b"\n", start + size) + 1 or len(lines)
        yield lines[start:end]
        start = end
