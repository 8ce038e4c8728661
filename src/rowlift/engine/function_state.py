"""The `state` of a function that has a `key`.

State is held by value. Each call gets a copy, which replaces the state only if the call returns.
So a failed call changes nothing, no record shares an object with the state, and a key behaves alike
whether or not its state has been on disk or in another worker.
"""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from rowlift.model.current import CURRENT
from rowlift.model.durations import SECOND
from rowlift.model.errors import Invalid, RunError
from rowlift.model.flow import Replay
from rowlift.model.functions import Key, Loaded
from rowlift.model.rejects import EVERY_FUNCTION
from rowlift.model.types import Row
from rowlift.steps.keys import hashed, key_reader
from rowlift.steps.state import KeyedState

MOST_BYTES = 4 << 20
"""The limit on one key's pickled state, which each call copies."""

_FORMAT = b"\1"
"""A stored value is this byte, the time of the key's last call in 8 bytes, and a pickle."""
_TIMELESS = _FORMAT + bytes(8)
_PICKLE_PROTOCOL = 5
_IMMUTABLE = frozenset(
    (str, int, float, bool, type(None), bytes, Decimal, date, datetime, timedelta)
)
_MOST_FLAT_ENTRIES = 10_000
_MOST_HASHES = 20_000
"""How many keys keep their hashes from one task to the next."""
_LARGEST = 10**1000
_EMPTY: Row = {}
_FIX = "keep only plain data in it, such as numbers, text, dates, lists, dicts, sets and deques"

Slot = str | int | bytes
"""A key that is text or an integer, or else the hash of a key."""
Held = Row | bytes
"""A state of immutable values, or else the pickle of a state."""
Stored = tuple[bytes, bytes | None]


class FunctionState(KeyedState):
    """Holds the states that one task has used, in front of the store of all keys."""

    def __init__(self, key: Key) -> None:
        super().__init__("key", key.fields)
        self.key, self._read = key, key_reader(key.fields)
        self._plain: Any = key.fields[0] if len(key.fields) == 1 else object()
        """The key's one field, or else a name that no record has."""
        self._held: dict[Slot, Held] = {}
        self._hashes: dict[Slot, bytes] = {}
        self._times: dict[Slot, int] = {}
        self.run_time = 0
        self.seconds_per_call = 1.0
        """As measured on this worker's last chunk. Until then, a function is taken to be slow."""
        self._has_record = False
        """Whether the present record is a replay of one that has changed the state before."""

    def slot_of(self, row: Row) -> Slot:
        key = self._read(row)
        if type(key) is str or type(key) is int:
            return key
        # An equal key of another type, such as 1.0 or a NumPy string, must find the same slot.
        if isinstance(key, str):
            return str.__str__(key)
        with suppress(TypeError, ValueError, ArithmeticError):
            if hasattr(key, "real") and -_LARGEST < key < _LARGEST and int(key) == key:
                return int(key)
        return hashed(key)

    def slots_of(self, rows: Sequence[Row]) -> list[Any]:
        """Each record's slot, or None where its key cannot be read, which its call will report."""
        slots = [row.get(self._plain) for row in rows]
        if not {str, int}.issuperset(map(type, slots)):
            for at, row in enumerate(rows):
                try:
                    slots[at] = self.slot_of(row)
                except Exception:
                    slots[at] = None
        return slots

    def calling(self, function: Loaded) -> Callable[..., Any]:
        """The function as its role calls it, with the record as its last argument."""
        call, held, slot_of, fetch = function.call, self._held, self.slot_of, self._fetch
        config, takes_config = [*function.extra, None][0], bool(function.extra)
        name, expire = self._plain, self.key.ttl and self._expire

        def with_state(first: Any, row: Any = None) -> Any:
            record = first if row is None else row
            slot = record.get(name)
            if type(slot) is not str and type(slot) is not int:
                slot = slot_of(record)
            if (before := held.get(slot)) is None:
                before = fetch(slot)
            if expire:
                before = expire(slot, before)
            state = before.copy() if type(before) is dict else _unpickled(before)
            if takes_config:
                result = (
                    call(first, state, config) if row is None else call(first, row, state, config)
                )
            else:
                result = call(first, state) if row is None else call(first, row, state)
            if self._has_record:
                return result
            for value in state.values():
                if type(value) not in _IMMUTABLE:
                    held[slot] = _pickled(state)
                    return result
            held[slot] = state if len(state) <= _MOST_FLAT_ENTRIES else _pickled(state)
            return result

        return with_state

    def note_replay(self, place: int, replay: Replay | None) -> None:
        """`place` is this function's among those with a key."""
        counted = replay.counted if replay else ()
        self._has_record = (
            place in counted or EVERY_FUNCTION in counted or bool(replay and replay.delivered)
        )

    def hashes_of(self, slots: Sequence[Slot]) -> list[bytes]:
        known = self._hashes
        known |= {it: it if type(it) is bytes else hashed(it) for it in slots if it not in known}
        return list(map(known.__getitem__, slots))

    def hold(self, slots: Sequence[Slot], stored: Sequence[bytes | None]) -> None:
        """Take these keys' states from the store, for the calls of this task."""
        if any(it[:1] != _FORMAT for it in stored if it):
            raise RunError("the saved state is from a later rowlift", "use the one that wrote it")
        self._held.update(zip(slots, [it[9:] if it else _EMPTY for it in stored], strict=True))
        if self.key.ttl:
            self._times |= {at: _time_of(it) for at, it in zip(slots, stored, strict=True) if it}

    def release(self) -> list[Stored]:
        """Let go of the states that are held, and give them as the store keeps them."""
        times, hashes = self._times, self._hashes
        changes = [
            (hashes[slot], _stored(state, times.get(slot)) if state else None)
            for slot, state in self._held.items()
            if state is not _EMPTY
        ]
        self.drop()
        return changes

    def drop(self) -> None:
        self._held.clear()
        self._times.clear()
        if len(self._hashes) > _MOST_HASHES:
            self._hashes.clear()
        self._has_record = False

    def store(self, changes: list[Stored], *, sweep: bool = True) -> None:
        self.put_many(changes)
        if sweep and (ttl := self.key.ttl) and (times := [_time_of(it) for _, it in changes if it]):
            # Messages may come out of order, so a key is deleted long after it has expired.
            horizon = min(*times, time.time_ns()) - 2 * ttl - 3600 * SECOND
            self.sweep(2 * len(changes), lambda stored: 0 < _time_of(stored) < horizon)

    def _fetch(self, slot: Slot) -> Held:
        if self.lent:
            raise RunError("a `when` condition changed the record's key", "leave the key alone")
        (hash,) = self.hashes_of([slot])
        self.hold([slot], [self.get(hash)])
        return self._held[slot]

    def _expire(self, slot: Slot, state: Held) -> Held:
        """Note the time of a call, and give the state, which is empty if it was idle too long."""
        message, last = CURRENT.message, self._times.get(slot, 0)
        now = self.run_time if CURRENT.from_file or not message else message.time
        self._times[slot] = max(now, last)
        if last and now - last > self.key.ttl:
            state = self._held[slot] = {}
        return state


def _time_of(stored: bytes) -> int:
    return int.from_bytes(stored[1:9], signed=True)


def _stored(state: Held, time: int | None) -> bytes:
    head = _TIMELESS
    if time:
        head = _FORMAT + max(min(time, 2**63 - 1), -(2**63)).to_bytes(8, signed=True)
    try:
        return head + (state if type(state) is bytes else pickle.dumps(state, _PICKLE_PROTOCOL))
    # The values are plain, but a dict's key or a time zone may be any object.
    except Exception as error:
        raise RunError(f"a function's state cannot be saved: {error}", _FIX) from None


def _pickled(state: Row) -> bytes:
    try:
        pickled = pickle.dumps(state, _PICKLE_PROTOCOL)
    except Exception as error:
        raise Invalid.because("state", f"the state cannot be saved ({error}); {_FIX}") from None
    if len(pickled) > MOST_BYTES:
        cause = f"this key's state would be over {MOST_BYTES >> 20} MiB"
        raise Invalid.because("state", f"{cause}; keep less in it, or add a field to the key")
    return pickled


def _unpickled(pickled: Any) -> Row:
    try:
        state: Row = pickle.loads(pickled)
    except Exception as error:
        fix = "restore the class that it holds, or rename the step to start afresh"
        raise Invalid.because("state", f"the saved state cannot be read ({error}); {fix}") from None
    return state
