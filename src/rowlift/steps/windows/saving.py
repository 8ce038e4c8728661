"""How open windows are laid out in a step's state. A key's first byte says what its row holds."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator
from typing import Any

from rowlift.model.errors import RunError
from rowlift.steps.state import KeyedState

HEAD, CONTRIBUTOR, GROUP, MEMBER, WINDOW, PAGE = b"h", b"c", b"g", b"m", b"w", b"p"

_FORMAT = b"\1"
_ROWS_FOR_A_QUERY = 500


class SavedWindows(KeyedState):
    def __init__(self, by: tuple[str, ...]) -> None:
        super().__init__("window", by)
        self.stamp: bytes | None = None
        """Names the state that memory holds. It is None unless that is whole."""
        self._unsaved: dict[bytes, bytes | None] = {}
        self._free: list[int] = []
        self._numbers = 0

    def reset(self) -> None:
        """Memory stays in use only if the last batch's changes are the ones that were saved."""
        super().reset()
        if (self.read(HEAD) or [b""])[0] != self.stamp:
            self.stamp = None

    def read(self, key: bytes) -> Any:
        return _decoded(self._unsaved[key] if key in self._unsaved else self.get(key))

    def write(self, key: bytes, value: Any) -> None:
        self._unsaved[key] = None if value is None else _FORMAT + pickle.dumps(value, 5)

    def flush(self, head: tuple[Any, ...]) -> None:
        self.stamp = os.urandom(8)
        self.write(HEAD, (self.stamp, *head))
        self.put_many(list(self._unsaved.items()))
        self._unsaved = {}

    def rows(self, kind: bytes) -> Iterator[tuple[bytes, Any]]:
        """The saved rows of one kind, whatever has changed since."""
        last, among = kind, "key > ? AND key < ? ORDER BY key LIMIT ?"
        while found := self._read_saved(among, (last, bytes([kind[0] + 1]), _ROWS_FOR_A_QUERY)):
            yield from ((key, _decoded(value)) for key, value in found)
            last = found[-1][0]

    def start(self, used: set[int]) -> None:
        """Start again from what is saved, in which windows and pages have these numbers."""
        self._unsaved, self._numbers = {}, max(used, default=0)
        self._free = [it for it in range(1, self._numbers) if it not in used]

    def number(self) -> int:
        """Numbers are used again, since a run remembers each key that it has ever deleted."""
        if self._free:
            return self._free.pop()
        self._numbers += 1
        return self._numbers

    def delete(self, kind: bytes, number: int) -> None:
        self.write(key_of(kind, number), None)
        self._free.append(number)


def key_of(kind: bytes, number: int) -> bytes:
    return kind + number.to_bytes(5)


def number_of(key: bytes) -> int:
    return int.from_bytes(key[1:])


def _decoded(value: bytes | None) -> Any:
    if value is None:
        return None
    if value[:1] != _FORMAT:
        raise RunError("the saved windows are from a later rowlift", "use the one that wrote them")
    return pickle.loads(value[1:])
