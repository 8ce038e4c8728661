"""Recognises one child of a fan-out in a replay, although the function may have been edited.

A fan-out is kept as JSON text, which costs one call. Checksums are made only for the children that
become rejects, or that wait for a destination and so may become one.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any
from zlib import crc32

from msgspec import Raw, ValidationError, json

from rowlift.io.formats.json.codec import FAILURES, exact_decoder
from rowlift.model.errors import Invalid
from rowlift.model.flow import Lineage
from rowlift.model.identities import Siblings

_MOST_LISTED = 64
_MOST_KEYS = 4
_WIDTH = 4
_ENCODER = json.Encoder(enc_hook=repr)
_CHILDREN, _RECORDS = json.Decoder(list[Raw]), json.Decoder(list[dict[str, Raw]])


Texts = Callable[[Collection[int] | None], Iterable[tuple[Lineage, bytes]]]
"""Gives the parents that come from these origins, or from any, each with its fan-out's text."""


def text_of(children: Sequence[Any]) -> bytes:
    try:
        return _ENCODER.encode(children)
    except (TypeError, ValueError, OverflowError):
        return _ENCODER.encode(list(map(ascii, children)))


def _respelled(text: bytes) -> bytes:
    """The text that fully decoded children give, since a replay may read other paths of them."""
    try:
        return _ENCODER.encode(exact_decoder(Any).decode(text))
    except FAILURES:
        return text


class _Checksums:
    def __init__(self, text: bytes) -> None:
        self.whole = crc32(text)
        self.each = [crc32(it).to_bytes(_WIDTH) for it in _CHILDREN.decode(text)]
        self.counts = Counter(self.each)
        self.keys: list[int] = []
        with suppress(ValidationError):
            records = _RECORDS.decode(text)
            for name in records[0] if records else ():
                values = [bytes(record.get(name, b"")) for record in records]
                if len(set(values)) == len(values) and not _is_numbering(values):
                    self.keys.append(crc32(b",".join(values)))

    def siblings(self, position: int) -> Siblings:
        count, own = len(self.each), self.each[position]
        listed = self.each if count <= _MOST_LISTED else [own] * (self.counts[own] == 1)
        return Siblings(
            count, position, self.whole, tuple(self.keys[:_MOST_KEYS]), b"".join(listed)
        )


def _is_numbering(values: list[bytes]) -> bool:
    """Whether a field only numbers the records, and so stays the same when they are reordered."""
    return any(all(it == b"%d" % at for at, it in enumerate(values, start)) for start in (0, 1))


class FanOuts:
    """One chunk's fan-outs, keyed by parent and, if only one port gets the children, by port."""

    def __init__(self) -> None:
        self._texts: dict[tuple[Lineage, int | None], bytes] = {}
        self._followed: dict[tuple[Lineage, int | None], int] = {}
        self._checksums: dict[bytes, _Checksums] = {}
        self._unwritten: list[Texts] = []
        self.may_hold_raw = False

    def __bool__(self) -> bool:
        return bool(self._texts or self._unwritten)

    def __getstate__(self) -> dict[str, Any]:
        self.write_out()
        return vars(self)

    def put_off(self, texts: Texts) -> None:
        """Add fan-outs that were made on columns, and whose texts few chunks ever need."""
        self._unwritten.append(texts)

    def write_out(self, origins: Collection[int] | None = None) -> None:
        """Make the texts that were put off. `siblings` needs those of its origin."""
        for texts in self._unwritten:
            self._texts |= {(parent, None): text for parent, text in texts(origins)}
        if origins is None:
            self._unwritten = []

    def add(self, parent: Lineage, port: int | None, text: bytes) -> None:
        self._texts[parent, port] = text

    def part_at(self, starts: Sequence[int]) -> list[FanOuts]:
        """Move the fan-outs from origin `starts[0]` onward into new objects, one for each start."""
        self.write_out()
        parts = [FanOuts() for _ in starts]
        for part in parts:
            part.may_hold_raw = self.may_hold_raw
        for key in [it for it in self._texts if it[0][0] >= starts[0]]:
            parts[bisect_right(starts, key[0][0]) - 1]._texts[key] = self._texts.pop(key)
        return parts

    def follow(
        self, parent: Lineage, port: int | None, count: int, child: int, then: Siblings | None
    ) -> dict[int, int]:
        """The children that stand for a rejected one: each one's index, and its position now.

        It keeps the index that it first had, and so its id. Raises Invalid if it is in doubt.
        """
        if then is None:
            if child >= count:
                cause = f"the reject is record {child + 1} of a fan-out that now gives only {count}"
                raise Invalid.because("replay", cause)
            return {child: child}
        if then.count == 1:
            # The child had no sibling, so none of the present children can have been delivered.
            return {it: it for it in range(count)}
        position = _find(then, self._checksums_of(self._texts[parent, port]))
        if position is None:
            return {}
        self._followed[parent, port] = position
        return {child: position}

    def siblings(self, lineage: Lineage, port: int | None) -> tuple[Siblings, ...]:
        """The sibling checksums at each fan-out above a record that reached `port`, or no port."""
        origin, path = lineage
        found = []
        for depth, index in enumerate(path):
            parent = origin, path[:depth]
            key = parent, port if (parent, port) in self._texts else None
            if key not in self._texts:
                return ()
            position = self._followed.get(key, index)
            found.append(self._checksums_of(self._texts[key]).siblings(position))
        return tuple(found)

    def _checksums_of(self, text: bytes) -> _Checksums:
        if text not in self._checksums:
            self._checksums[text] = _Checksums(_respelled(text) if self.may_hold_raw else text)
        return self._checksums[text]


def _find(then: Siblings, now: _Checksums) -> int | None:
    """The child's position now, or None if the function now leaves it out."""
    if len(now.each) == then.count and (now.whole == then.whole or set(now.keys) & set(then.keys)):
        return then.position
    old = [then.each[at : at + _WIDTH] for at in range(0, len(then.each), _WIDTH)]
    if len(old) == then.count:
        return _find_among(old, then.position, now.each)
    if old and now.counts[old[0]] == 1:
        return now.each.index(old[0])
    raise unrecognised()


def _find_among(old: list[bytes], position: int, new: list[bytes]) -> int | None:
    own = old[position]
    lost, gained = Counter(old) - Counter(new), Counter(new) - Counter(old)
    if equal := [at for at, it in enumerate(new) if it == own]:
        if len(equal) == old.count(own):
            return equal[old[:position].count(own)]
    elif not gained:
        return None
    elif lost == {own: 1} and gained.total() == 1:
        return new.index(next(iter(gained)))
    changes = [pair for pair in zip(old, new, strict=False) if pair[0] != pair[1]]
    in_place = all(before in lost and after in gained for before, after in changes)
    if in_place and len(changes) < len(old) == len(new):
        return position
    raise unrecognised()


def unrecognised() -> Invalid:
    return Invalid.because(
        "replay",
        "the reject is one record of a fan-out that may have changed too much to tell which it is;"
        " undo any such change or, if the order is the same, replay it with by_position",
    )
