"""A walk through JSON of any size that hands its records on in chunks and keeps none of it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.json.codec import loads
from rowlift.io.formats.json.decoded import windows
from rowlift.io.formats.json.structure import (
    BETWEEN,
    CLOSERS,
    BrokenJson,
    after,
    guess_cut,
    spans,
    value_end,
)
from rowlift.io.formats.json.value_chunks import ValuesChunk
from rowlift.model.errors import Invalid, Place, RunError, nearest

_MOST_BYTES = 4 << 20
"""The largest chunk. Its records become rows, which take ten times the memory of their text."""
_FIRST_LOOK, _GROWTH = 1 << 14, 16
_ANY_BUT_LINE_END = re.compile(rb"[^\r\n]{1,20}")
_MOST_KEYS_KEPT = 1000


class JsonDocument:
    def __init__(self, file: InputFile, line_end: bytes) -> None:
        self._file, self._line_end = file, line_end
        self._line = 1
        """The line of the first unconsumed byte."""
        self._line_handed_on = 1
        """The line on which the last chunk ended."""

    def objects(self) -> Iterator[ValuesChunk]:
        """Yield chunks, taking each top-level value as a record."""
        yield from self._chunks(in_array=False)
        if self._next():
            raise self._unexpected("a record")

    def arrays(self, path: tuple[str, ...]) -> Iterator[ValuesChunk]:
        """Yield chunks from the array at `path` in each top-level value."""
        while self._next():
            yield from self._descend(path, 0)

    def _descend(self, path: tuple[str, ...], depth: int) -> Iterator[ValuesChunk]:
        if path and self._next() not in (b"", b"[" if depth == len(path) else b"{"):
            holder = f'"{".".join(path[:depth])}"' if depth else "the document"
            kind = "an array" if depth == len(path) else "an object"
            fix = "set input.records to the path of the array, or unset it if the file is one"
            raise self._error(f"{holder} is not {kind}", fix)
        if depth == len(path):
            self._expect(b"[")
            yield from self._chunks(in_array=True)
            self._expect(b"]")
            return
        keys, found, line = list[str](), False, self._line
        for key in self._members():
            # A key may have dots of its own.
            steps = tuple(key.split("."))
            if path[depth : depth + len(steps)] == steps:
                found = True
                yield from self._descend(path, depth + len(steps))
            else:
                if len(keys) < _MOST_KEYS_KEPT:
                    keys.append(key)
                self._skip_value()
        if not found:
            raise self._no_such_key(path, depth, keys, line)

    def _members(self) -> Iterator[str]:
        """An object's keys. The caller consumes each one's value."""
        self._expect(b"{")
        while self._next() == b'"':
            text = self._scalar()
            try:
                key = loads(text)
            except Invalid as invalid:
                raise self._malformed(str(invalid)) from None
            self._expect(b":")
            yield key
        self._expect(b"}")

    def _skip_value(self, depth: int = 0) -> None:
        """Skip a value part by part, because it may be as large as the records beside it."""
        if depth > self._file.limits.nesting:
            raise self._error("the document is nested too deeply", "raise limits.nesting")
        if (byte := self._next()) == b"{":
            for _ in self._members():
                self._skip_value(depth + 1)
        elif byte == b"[":
            self._expect(b"[")
            for end in self._cuts(in_array=True):
                self._discard(end)
            self._expect(b"]")
        elif byte in CLOSERS:
            raise self._unexpected("a value")
        else:
            self._scalar()

    def _chunks(self, in_array: bool) -> Iterator[ValuesChunk]:
        file = self._file
        for end in self._cuts(in_array):
            above = self._line - self._line_handed_on
            self._line += file.peek(end).count(self._line_end, 0, end)
            self._line_handed_on = self._line
            yield ValuesChunk(file.take(end), file.limits.nesting, in_array, self._line_end, above)

    def _cuts(self, in_array: bool) -> Iterator[int]:
        """The lengths of runs of whole values, each of which the caller consumes."""
        # Start with a small window, so that each of many short arrays costs little.
        size = _FIRST_LOOK
        while self._next() not in CLOSERS:
            for data, last in windows(self._file, size):
                if end := guess_cut(data, in_array, last) or self._scanned_cut(data, last):
                    break
            else:
                raise self._cut_short()
            yield end
            size = min(size * _GROWTH, self._file.limits.chunk_bytes, _MOST_BYTES)

    def _scanned_cut(self, data: bytearray, last: bool) -> int:
        cut = 0
        try:
            for _, end in spans(data, whole=last):
                cut = end
        except BrokenJson as broken:
            if not cut:
                raise self._broken(data, broken) from None
        return cut

    def _scalar(self) -> bytes:
        file, size = self._file, _FIRST_LOOK
        while True:
            data = file.peek(size)
            try:
                end = value_end(data, 0, whole=file.ended)
            except BrokenJson as broken:
                raise self._broken(data, broken) from None
            if end:
                text = bytes(data[:end])
                self._discard(end)
                return text
            if file.ended:
                raise self._cut_short()
            if len(data) > file.limits.record_bytes:
                raise file.too_long()
            size = 2 * len(data)

    def _next(self) -> bytes:
        """The byte after any spaces and commas, which are consumed. Empty at the end."""
        while data := self._file.peek(1):
            if data[0] == 0xEF:
                data = self._file.peek(3)
            if not (gap := after(BETWEEN, data, 0)):
                return bytes(data[:1])
            self._discard(gap)
        return b""

    def _expect(self, byte: bytes) -> None:
        if self._next() != byte:
            raise self._unexpected(f'"{byte.decode()}"')
        self._discard(1)

    def _discard(self, size: int) -> None:
        self._line += self._file.peek(size).count(self._line_end, 0, size)
        self._file.discard(size)

    def _error(self, cause: str, fix: str, line: int = 0) -> RunError:
        return RunError(cause, fix, Place(self._file.name, line or self._line))

    def _malformed(self, cause: str, line: int = 0) -> RunError:
        return self._error(f"the JSON is broken: {cause}", "correct the file at this line", line)

    def _broken(self, data: bytearray, broken: BrokenJson) -> RunError:
        line = self._line + data.count(self._line_end, 0, broken.position)
        return self._malformed(f"{broken.cause}, near {_excerpt(data, broken.position)}", line)

    def _unexpected(self, expected: str) -> RunError:
        if not (data := self._file.peek(1)):
            return self._cut_short()
        return self._malformed(f"expected {expected}, found {_excerpt(data, 0)}")

    def _cut_short(self) -> RunError:
        cause = "the file is cut short: it ends before the JSON that is open here is closed"
        return self._error(cause, "fetch or export it again, or add the missing brackets")

    def _no_such_key(
        self, path: tuple[str, ...], depth: int, keys: list[str], line: int
    ) -> RunError:
        holder = f'"{".".join(path[:depth])}"' if depth else "the document"
        if close := nearest(path[depth], keys):
            fix = f"set input.records to {'.'.join((*path[:depth], close, *path[depth + 1 :]))}"
        else:
            fix = f"correct input.records; the keys there are: {', '.join(keys[:20]) or 'none'}"
        return self._error(f'{holder} has no key "{path[depth]}"', fix, line)


def _excerpt(data: bytearray, start: int) -> str:
    return repr(data[start : after(_ANY_BUT_LINE_END, data, start)].decode("utf-8", "replace"))
