"""Reads only the rows that earlier runs have not, by a column whose values rise.

- Rows come in the cursor's order, from the start of the window: the last value, less any `lag`.
- A digest of every row that was read within the window is saved, so each is passed over once.
- A row with no usable cursor is rejected, and its digest is kept so that this happens only once.
- The start of the window never moves back, since the digests before it are gone.
- A time ahead of the clock does not move the window, or every row until then would be missed.
- A table that now ends below the cursor is refused, unless it ends with one of the last rows read,
  which shows that the later ones were only deleted.
"""

from __future__ import annotations

import os
import re
import struct
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from rowlift.io.connectors.sql.names import match
from rowlift.io.connectors.sql.parameters import Config
from rowlift.io.connectors.sql.rows import Heading, RowsChunk, has_no_order
from rowlift.model.errors import Place, RunError, nearest
from rowlift.model.flow import CURSOR, LostPosition, Position
from rowlift.model.newer import moment_in

_START, _SEEN = "start", "seen "
"""The names of entries. Each `_SEEN` holds the highest cursor of some rows, and their digests."""
_LATEST, _REBUILT = "latest", "rebuilt"
"""The digests of the whole of the last rows read, and a mark that the table was found rebuilt."""
_DIGEST_BYTES = 12
_TAIL_ROWS = 64
_ISO = re.compile(r"[-0-9]{10}(?:[T ][0-9:.]+(?:Z|\+00(?::?00)?)?)?")
_EXACT = Context(prec=1000)
_FURTHEST_ZONE_SECONDS = 14 * 3600
_CLOCK_SLACK_SECONDS = 60

Value = Any
"""A cursor's value: a Decimal, a date, a datetime that is naive or in UTC, or ISO 8601 text."""


class Cursor:
    def __init__(
        self,
        config: Config,
        heading: Heading,
        saved: Mapping[str, bytes],
        is_unique: Callable[[str], bool],
    ) -> None:
        self._heading, self._lag = heading, config.get("lag")
        self.column = self._column(config["cursor"], "the cursor")
        self._at, self._type = heading.names.index(self.column), heading.types.get(self.column)
        if self._type and self._type.kind in ("float", "boolean", "time", "bytes", "array"):
            raise self._unordered()
        keyed = "key" in config or is_unique(self.column)
        names = [self.column, *config.get("key", ())] if keyed else heading.names
        self._identity = tuple(self._column(it, "in the key") for it in names)
        """The columns of which digests are made. Each entry names its own, as they may change."""
        self._last = self._parsed(saved[CURSOR].decode()) if CURSOR in saved else None
        self.start = self._parsed(saved[_START].decode()) if _START in saved else self._last
        """The lowest value to read."""
        if _START in saved and _is_ahead(self.start, _CLOCK_SLACK_SECONDS):
            cause = f"the clock is behind the saved cursor, {self._last}, so new rows may be missed"
            fix = "correct the clock, or go back with: rowlift state PIPELINE --cursor VALUE"
            raise self._error(cause, fix)
        self._latest, self._rebuilt = saved.get(_LATEST, b""), _REBUILT in saved
        self._seen: dict[tuple[str, ...], Counter[bytes]] = defaultdict(Counter)
        self._highest: dict[str, Value] = {}
        for name in (it for it in saved if it.startswith(_SEEN)):
            highest, identity, digests = msgspec.msgpack.decode(saved[name])
            if highest is not None:
                self._highest[name] = self._parsed(highest)
                identity = [self._column(it, "needed to know the last rows") for it in identity]
            if set(identity) <= set(heading.names):
                each = struct.iter_unpack(f"{_DIGEST_BYTES}s", digests)
                self._seen[tuple(identity)].update(it for (it,) in each)

    def check(self, highest_row: Callable[[Value | None], Sequence[Any] | None]) -> None:
        """Raise if new rows lie below the cursor. `highest_row` may be given a limit."""
        if not self._latest or (last := self._last) is None:
            return
        # A counter that restarted will pass the cursor in time, so then the rows up to it decide.
        row = highest_row(last if self._rebuilt else None)
        if row is None or has_no_order(row[self._at]):
            return
        value = self._value(row)
        if type(value) is type(last) and (self._rebuilt or value < last):
            (digest,) = self._digests(self._heading.names, [row])
            if digest not in self._latest:
                raise self._restarted(value)
        if type(last) is str and last[10:11] == "T":
            # A space sorts before a T, whatever time follows it.
            row = highest_row(f"{last[:10]} 99")
            if row and str(row[self._at]) > last.replace("T", " "):
                cause = f'the cursor "{self.column}" has times with a T and later ones with a space'
                raise self._error(f"{cause}, which sort out of order", "spell them all with a T")

    def _restarted(self, value: Value) -> LostPosition:
        error = LostPosition(
            f'the table seems rebuilt or restored: the cursor "{self.column}" had reached'
            f" {self._last}, but the row at {value} is not one that was last read",
            "read it all again with rowlift state --reset, or from a value on with --cursor VALUE",
            Place(self._heading.source),
        )
        error.position = {_REBUILT: b""} if type(value) is Decimal else {}
        return error

    def new_rows(self, chunks: Iterator[RowsChunk]) -> Iterator[tuple[RowsChunk, Position]]:
        read_before = max(self._highest.values(), default=self._last)
        for chunk in chunks:
            try:
                if read := self._new_in(chunk, read_before):
                    yield read
            except TypeError:
                cause = f'the cursor "{self.column}" mixes numbers, dates and text'
                raise self._error(cause, "cast it to one type in a query") from None

    def _new_in(self, chunk: RowsChunk, read_before: Value) -> tuple[RowsChunk, Position] | None:
        rows = self._tail(chunk, read_before)
        if rows is None:
            rows = chunk.cells()
            if len(lines := self._unseen(rows)) < len(rows):
                if not lines:
                    return None
                chunk, rows = chunk.only(lines), [rows[it] for it in lines]
        changes: dict[str, bytes | None] = {}
        if unusable := [it for it in rows if has_no_order(it[self._at])]:
            chunk = replace(chunk, heading=replace(chunk.heading, cursor=self.column))
            rows = [it for it in rows if not has_no_order(it[self._at])]
            changes[_new_name()] = self._entry(None, unusable)
        return chunk, changes | self._advance(rows) if rows else changes

    def _tail(self, chunk: RowsChunk, read_before: Value) -> list[Sequence[Any]] | None:
        """The chunk's last few rows, if all its rows are new and only these are in the window."""
        if chunk.height <= _TAIL_ROWS:
            return None
        first, *tail = chunk.only([0, *range(chunk.height - _TAIL_ROWS, chunk.height)]).cells()
        # A value with no order sorts to one end or the other.
        if any(has_no_order(it[self._at]) for it in (first, tail[-1])):
            return None
        if read_before is not None and self._value(first) <= read_before:
            return None
        if _is_ahead(highest := self._value(tail[-1])):
            return None
        return tail if self._value(tail[0]) < self._window_from(highest) else None

    def _unseen(self, rows: list[Sequence[Any]]) -> Sequence[int]:
        lines: Sequence[int] = range(len(rows))
        for identity, counts in self._seen.items():
            digests, left = self._digests(identity, [rows[it] for it in lines]), []
            for line, digest in zip(lines, digests, strict=True):
                if counts[digest]:
                    counts[digest] -= 1
                else:
                    left.append(line)
            lines = left
        return lines

    def _advance(self, rows: list[Sequence[Any]]) -> dict[str, bytes | None]:
        values, changes = list(map(self._value, rows)), dict[str, bytes | None]()
        latest = b"".join(self._digests(self._heading.names, rows[-_TAIL_ROWS:]))
        self._latest = (self._latest + latest)[-_TAIL_ROWS * _DIGEST_BYTES :]
        if past := bisect_left(values, True, key=_is_ahead):
            start = self._window_from(last := values[past - 1])
            self.start = start if self.start is None else max(self.start, start)
            self._last = last if self._last is None else max(self._last, last)
            for name in [name for name, it in self._highest.items() if it < self.start]:
                del self._highest[name]
                changes[name] = None
            changes |= {CURSOR: str(self._last).encode(), _START: str(self.start).encode()}
            rows = [row for row, it in zip(rows, values, strict=True) if it >= self.start]
        self._highest[name := _new_name()] = values[-1]
        changes |= {_LATEST: self._latest, _REBUILT: None}
        return changes | {name: self._entry(str(values[-1]), rows)}

    def _window_from(self, highest: Value) -> Value:
        lag = self._lag
        if lag is not None and isinstance(lag, timedelta) == (type(highest) is Decimal):
            wanted = "a number" if type(highest) is Decimal else "a length of time, such as 10m"
            raise self._error(f'lag does not suit the cursor "{self.column}"', f"give {wanted}")
        if type(highest) is Decimal:
            return _EXACT.subtract(highest, lag) if lag else highest
        lag = lag or timedelta()
        if type(highest) is str:
            # Within one second, text is out of order: 00.5Z sorts before 00Z.
            clock = re.split("[.Z+]", highest)[0]
            start = _earlier(datetime.fromisoformat(clock), lag)
            return start.isoformat(clock[10:11] or "T")[: len(clock)]
        if type(highest) is date:
            return _earlier(datetime.combine(highest, datetime.min.time()), lag).date()
        return _earlier(highest, lag)

    def _value(self, row: Sequence[Any]) -> Value:
        value = row[self._at]
        if type(value) in (int, float, Decimal):
            return Decimal(str(value))
        if isinstance(value, date):
            return _in_utc(value)
        if type(value) is str and _is_ordered(value):
            return value
        raise self._unordered()

    def _parsed(self, text: str) -> Value:
        """A saved value, or one that `rowlift state --cursor` was given."""
        kind = self._type.kind if self._type else "any"
        with suppress(ValueError, ArithmeticError):
            if kind == "date":
                return date.fromisoformat(text)
            if self._type and kind == "datetime":
                moment = datetime.fromisoformat(text)
                if self._type.zone:
                    return _in_utc(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
                if moment.tzinfo is None:
                    return moment
            elif _is_ordered(text):
                return text
            elif kind != "string" and (number := Decimal(text)).is_finite():
                return number
        cause = f'the saved cursor, {text}, is no value of the column "{self.column}"'
        raise self._error(cause, "set another with: rowlift state PIPELINE --cursor VALUE")

    def _digests(self, identity: Sequence[str], rows: list[Sequence[Any]]) -> list[bytes]:
        indexes = list(map(self._heading.names.index, identity))
        texts = (repr([_in_utc(row[it]) for it in indexes]) for row in rows)
        return [blake2b(it.encode(), digest_size=_DIGEST_BYTES).digest() for it in texts]

    def _entry(self, highest: str | None, rows: list[Sequence[Any]]) -> bytes:
        digests = b"".join(self._digests(self._identity, rows))
        return msgspec.msgpack.encode((highest, self._identity, digests))

    def _column(self, name: str, what: str) -> str:
        if (found := match(name, self._heading.names)) is None:
            close = nearest(name, self._heading.names)
            fix = f'did you mean "{close}"?' if close else "select it"
            raise self._error(f'the rows have no column "{name}", which is {what}', fix)
        return found

    def _unordered(self) -> RunError:
        cause = (
            f'the cursor "{self.column}" is not an exact number, a date, or ISO 8601 text in UTC'
        )
        return self._error(cause, "cast it to a number or a timestamp in a query")

    def _error(self, cause: str, fix: str) -> RunError:
        return RunError(cause, fix, Place(self._heading.source))


def _new_name() -> str:
    return _SEEN + os.urandom(8).hex()


def _is_ordered(text: str) -> bool:
    """Whether the text is a time whose letters sort as it does. An offset may change any night."""
    return bool(_ISO.fullmatch(text) and moment_in(text))


def _is_ahead(value: Value, slack: float = 0) -> bool:
    """Whether it is a time that no clock shows yet. One with no offset may be in any zone."""
    if type(value) is Decimal:
        return False
    moment = datetime.fromisoformat(str(value))
    if moment.tzinfo is None:
        moment, slack = moment.replace(tzinfo=UTC), slack + _FURTHEST_ZONE_SECONDS
    return moment.timestamp() > time.time() + slack


def _in_utc(value: Any) -> Any:
    return value.astimezone(UTC) if type(value) is datetime and value.tzinfo else value


def _earlier(moment: datetime, lag: timedelta) -> datetime:
    return moment - min(lag, moment.replace(tzinfo=None) - datetime.min)
