"""When each part of a device's state was written, so that a replay can leave newer parts alone."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, msgpack

from rowlift.io.store.content import EARLIEST
from rowlift.model.errors import Invalid, Problem
from rowlift.model.specs import MIB

_MOST_BYTES = 8 * MIB
_ABSENT = object()
_SKIP = object()


class Times(Struct, array_like=True, gc=False):
    """When one value was written. The times outlive it, so a replay cannot undo a deletion."""

    replaced: int = EARLIEST
    """When the value was last deleted, or set to anything but an object."""
    changed: int = EARLIEST
    """The latest write to the value or to anything inside it."""
    inner: dict[str, Times] = {}

    def note(self, value: Any, time: int) -> None:
        """Record that this value was merged in."""
        if time > self.changed:
            self.changed = time
        if not isinstance(value, dict):
            self.replaced = self.changed
            self.inner.clear()
            return
        inner = self.inner
        for key, item in value.items():
            (inner.get(key) or inner.setdefault(key, Times())).note(item, time)


_DECODER = msgpack.Decoder(Times)


class History:
    """The times of a whole document."""

    def __init__(self, packed: bytes, since: int) -> None:
        """Writes before `since` may be missing from the times."""
        self.times, self._since = _DECODER.decode(packed) if packed else Times(), since

    def packed(self) -> tuple[bytes, int]:
        # A device that keeps inventing keys, which are then deleted, must not fill the disk.
        if len(data := msgpack.encode(self.times)) > _MOST_BYTES:
            return b"", max(self._since, self.times.changed)
        return data, self._since

    def not_overtaken(self, tree: dict[str, Any], patch: dict[str, Any], time: int) -> Any:
        """The parts of a patch from that time which nothing newer has written over.

        Raises Invalid if it would change a value that may be either older or newer.
        """
        kept = self._kept(self.times, tree, patch, time, ())
        return {} if kept is _SKIP else kept

    def _kept(self, times: Times, old: Any, new: Any, time: int, path: tuple[str, ...]) -> Any:
        merges = isinstance(new, dict)
        written = times.replaced if merges else times.changed
        if written > time:
            return _SKIP
        overwrites = old is not _ABSENT and not (merges and isinstance(old, dict)) and old != new
        if overwrites and (written == time or time <= self._since):
            raise unordered("/".join(path))
        if not merges:
            return new
        present = old if isinstance(old, dict) else {}
        kept = {
            key: self._kept(
                times.inner.get(key) or Times(), present.get(key, _ABSENT), it, time, (*path, key)
            )
            for key, it in new.items()
        }
        return {key: it for key, it in kept.items() if it is not _SKIP}


def unordered(field: str | None) -> Invalid:
    cause = (
        "the store holds another value, which may be newer than this replayed one;"
        " discard the reject, or have the value sent again"
    )
    return Invalid(Problem(field, "stale", cause))
