"""Finds the points at which a generator's `state` can be saved.

A generator may change its state before it yields a page, or after. Seen from outside, the two look
alike: a run of records comes under one value of the state. So:

- A position lies at the end of such a run. It holds that value, and a digest of each record in it.
- A generator that changes its state first goes on with the next page, under another value.
- One that changes it afterwards yields the page again, under the saved value. Only then are the
  digests used, to pass over the records that were committed.
- When the generator has ended, its state is saved with no digests.
"""

from __future__ import annotations

import json
import math
import pickle
import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from hashlib import blake2b

from rowlift.engine.function_state import MOST_BYTES
from rowlift.model import secrets
from rowlift.model.errors import Invalid, Place, RunError
from rowlift.model.flow import CURSOR, Position
from rowlift.model.types import Row
from rowlift.runtime.hosted.records import CHUNK_SECONDS, PlainPickler

_STATE, _SEEN = "state", "seen"
_FORMAT = b"\1"
"""The entry `_STATE` is this byte and a pickle. `CURSOR` shows it, unless a person has set that."""
_DIGEST_BYTES = 16
_LONGEST_SHOWN = 1000
_MOST_EFFORT = 32 << 20
"""How many bytes of state are compared in one search for a position."""
_EFFORT_PER_RECORD = 256


class GeneratorState:
    def __init__(self, saved: Mapping[str, bytes], label: str) -> None:
        self._place, self._pickler = Place(label), PlainPickler()
        self.value = self._restored(saved)
        self._first = self._pickled()
        seen = saved.get(_SEEN, b"")
        self._seen = [seen[at : at + _DIGEST_BYTES] for at in range(0, len(seen), _DIGEST_BYTES)]

    def _restored(self, saved: Mapping[str, bytes]) -> Row:
        fix = "set another, in JSON, with: rowlift state PIPELINE --cursor '{\"page\": 1}'"
        if saved.get(_STATE, _FORMAT)[:1] != _FORMAT:
            cause = "the saved state is from a later rowlift"
            raise RunError(cause, "use the one that wrote it", self._place)
        try:
            if _STATE in saved:
                value = pickle.loads(saved[_STATE][1:])
            else:
                value = json.loads(saved.get(CURSOR, b"{}"))
        except Exception as error:
            raise RunError(f"the saved state cannot be read: {error}", fix, self._place) from None
        if not isinstance(value, dict):
            raise RunError("the saved state is not a dict", fix, self._place)
        return value

    def _pickled(self) -> bytes:
        try:
            pickled = self._pickler.bytes_of(self.value)
        except Invalid as invalid:
            fix = "keep only plain data in it, such as numbers, text, dates, lists and dicts"
            raise RunError(f"the state cannot be saved, as {invalid}", fix, self._place) from None
        if len(pickled) > MOST_BYTES:
            cause = f"the state is over {MOST_BYTES >> 20} MiB"
            raise RunError(cause, "keep less in it, such as a cursor", self._place)
        return pickled

    def marking(
        self, records: Iterator[bytes], bytes_between: int
    ) -> Generator[bytes | Position, None, None]:
        """The new records, with a position now and then, and one at the end."""
        held: bytes | None = self._first
        run: list[bytes] | None = self._seen
        committed = Counter(self._seen)
        effort, rest, rest_until = 0, 0, math.inf
        for record in records:
            if held is None:
                rest -= len(record)
                if rest <= 0 or time.monotonic() > rest_until:
                    # The start of the present run has been missed, so the next one is awaited.
                    held, run, effort = self._pickled(), None, 0
            else:
                now = self._pickled()
                effort += len(now) + _EFFORT_PER_RECORD
                if now != held:
                    committed.clear()
                    if run:
                        yield _position(held, run)
                    held, run = (None, None) if run else (now, [])
                elif effort > _MOST_EFFORT and not committed:
                    held = run = None
                rest, rest_until = bytes_between, time.monotonic() + CHUNK_SECONDS / 2
            if run is not None:
                if (digest := blake2b(record, digest_size=_DIGEST_BYTES).digest()) in committed:
                    committed[digest] -= 1
                    if not committed[digest]:
                        del committed[digest]
                    continue
                run.append(digest)
            yield record
        yield _position(self._pickled(), [])


def _position(state: bytes, digests: list[bytes]) -> Position:
    value = pickle.loads(state)
    try:
        shown = json.dumps(value, default=str)
    except TypeError:
        shown = ascii(value)
    return {
        _STATE: _FORMAT + state,
        _SEEN: b"".join(digests) or None,
        CURSOR: secrets.redact(shown)[:_LONGEST_SHOWN].encode(),
    }
