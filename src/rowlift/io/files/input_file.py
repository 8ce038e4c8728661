"""An input's bytes, decompressed, and cut into pieces that end where a record ends."""

from __future__ import annotations

import codecs
import os
import re
import select
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pickle import PickleBuffer
from typing import IO, Any, BinaryIO, cast

from msgspec import Struct

from rowlift.io.files.compression import compression_of, decompressed, suffix_shown_by
from rowlift.io.files.stamps import Stamp, changed, require_unchanged, stamp_of
from rowlift.model.errors import Place, RowliftError, RunError
from rowlift.model.specs import MIB, Limits, ReadOptions, is_address

FORGET = "read it again with rowlift state --forget"

_MOST_LINES = 1 << 17
"""Roughly the most lines in a piece. A record costs memory however short it is."""
_LINES_MEASURED_IN = 1 << 16
_PIPE_WAIT_SECONDS = 0.1
"""How long records from a pipe wait for their piece to fill."""
_CONTENT = re.compile(rb"[^\s\x1a]")
_BLANKS = b" \t\r\n\x1a"
_TAIL_BYTES = 1 << 16
_READ_BYTES = 1 << 18
"""A larger read needs fresh pages from the system, which cost more than the copying does."""


class HeldBytes(Struct, frozen=True):
    """Bytes that travel with their chunk."""

    data: Any
    size: int

    def read(self) -> bytes:
        return bytes(self.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldBytes, (PickleBuffer(self.data), self.size)


class StoredBytes(Struct, frozen=True):
    """Bytes that a worker reads from the file for itself."""

    path: str
    stamp: Stamp
    offset: int
    size: int

    def read(self) -> bytes:
        try:
            with open(self.path, "rb", buffering=0) as file:
                data = os.pread(file.fileno(), self.size, self.offset)
                require_unchanged(file.fileno(), self.stamp, self.path)
                return data
        except OSError:
            raise changed(self.path) from None


Piece = HeldBytes | StoredBytes
Boundary = Callable[[bytearray, bool], int]
"""Given bytes that start at a record, where the last whole record ends; 0 if none does.

The flag says that the bytes have reached the record limit, so no more will be offered.
"""
FromTail = Callable[[bytes], int]
"""Finds the same end in a piece's last bytes alone, or gives 0."""


class Member(Struct, frozen=True):
    """A file in an archive."""

    content: IO[bytes]
    size: int
    modified: float


class Span(Struct, frozen=True):
    """The bytes of a file that an incremental run reads. A header is read in any case."""

    start: int
    end: int
    lines: int
    """How many lines come before `start`."""
    unfinished: bool = False
    """Whether the file may still be being written, so that its last record may go on."""
    stamp: Stamp = ()
    tag: str | None = None
    """The version that an object must have."""
    tap: Callable[[Any], None] | None = None
    """Is shown an object's bytes, from its very start."""


def open_input(path: str, span: Span | None = None) -> tuple[BinaryIO, int | None]:
    """Open an input, and return it with its size, which is None for a stream."""
    if is_address(path):
        from rowlift.io.files.objects import ObjectReader

        reader = ObjectReader(path, span.tap if span else None)
        if span and reader.tag != span.tag:
            raise changed(path)
        return cast(BinaryIO, reader), reader.size
    file = open(sys.stdin.fileno() if path == "-" else path, "rb", buffering=0, closefd=path != "-")
    status = os.fstat(file.fileno())
    return file, status.st_size if stat.S_ISREG(status.st_mode) else None


def too_long(record: str, limit: int, source: str) -> RunError:
    shown = f"{limit // MIB} MiB" if limit % MIB == 0 else f"{limit} bytes"
    return RunError(
        f"{record} is longer than the limit of {shown}",
        "check the file's format, or raise limits.record_bytes",
        Place(source),
    )


class InputFile:
    """Text formats call `as_text`, then `peek`, `discard` and `pieces`. Others call `seekable`."""

    def __init__(
        self,
        path: str,
        options: ReadOptions,
        limits: Limits,
        member: Member | None = None,
        span: Span | None = None,
    ) -> None:
        """`options.format` must be set. With a `member`, the path is only a name."""
        self.name = "standard input" if path == "-" else path
        self.options, self.limits = options, limits
        with self.failures():
            self._file, self.size = (
                (cast(BinaryIO, member.content), member.size) if member else open_input(path, span)
            )
        self._member, self.span = member, span
        self.size = span.end if span else self.size
        self.by_lines = False
        """Whether the file is being cut into pieces, at any of which a later run could go on."""
        self.stream = self.size is None
        """Whether bytes arrive over time, as on a pipe."""
        local = not (self.stream or member or is_address(path))
        # A reader may close the file that it was given, so the check has a descriptor of its own.
        self._watched = os.dup(self._file.fileno()) if local else None
        self._stamp = (0, 0, 0) if self._watched is None else stamp_of(self._watched)
        self._stamp = (span and span.stamp) or self._stamp
        compression = compression_of(path, options.compression)
        self._bytes = self._file
        # An object whose name and `Content-Encoding` both say gzip has been compressed once.
        if getattr(self._file, "gzipped", False) and compression != "gzip":
            self._bytes = decompressed(self._bytes, "gzip", limits, self.name)
        if compression:
            self._bytes = decompressed(self._bytes, compression, limits, self.name)
        plain = local and path != "-" and not compression
        self.path = os.path.realpath(path) if plain else None
        """The path at which a worker can read the same bytes, if there is one."""
        codec = codecs.lookup(options.encoding).name
        self.encoding = None if codec in ("utf-8", "utf-8-sig") else codec
        """What text is converted from, if it is not UTF-8 already."""
        self._decoder: codecs.IncrementalDecoder | None = None
        self._buffer = bytearray()
        self._offset = 0
        self._reported = 0
        self.ended = False
        """Whether nothing follows the bytes that `peek` has given."""
        self._blank = self._text = False
        self.footer: list[str] | None = None
        """If lines are set aside, their cells, once `read_footer` has been called."""
        self._withheld = b""

    def as_text(self) -> None:
        """From here on the bytes are UTF-8 with no byte-order mark, though not always valid."""
        self._text = True
        if self.encoding:
            self._decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
            self.path = None
            with self.failures():
                self._buffer = bytearray(self._as_utf8(bytes(self._buffer)))
        if self.peek(len(codecs.BOM_UTF8)).startswith(codecs.BOM_UTF8):
            self.discard(len(codecs.BOM_UTF8))
        elif suffix := suffix_shown_by(self._buffer):
            cause = f"it is a {suffix} file, and its name does not say so"
            fix = "set input.compression" if suffix != ".zip" else "name it .xlsx if a workbook"
            raise RunError(cause, f"end its name in {suffix}, or {fix}", Place(self.name))
        while (found := _CONTENT.search(self._buffer)) is None and not self.ended:
            if len(self._buffer) > _READ_BYTES:
                return
            self.peek(len(self._buffer) + 1)
        self._blank = found is None

    def withhold_footer(self) -> None:
        """From here on `peek` stops short of the last `options.footer` lines that are not blank."""
        if self.options.footer:
            # The lines can be told only by reading all the bytes, so workers are given theirs.
            self.footer, self.path = [], None
            self._buffer = bytearray(self._without_footer(bytes(self._buffer)))

    def _without_footer(self, data: bytes) -> bytes:
        start = len(data := self._withheld + data)
        for _ in range(self.options.footer):
            above = data[:start].rstrip(_BLANKS)
            if not (start := max(above.rfind(b"\n"), above.rfind(b"\r")) + 1):
                break
        self._withheld = data[start:]
        if len(self._withheld) > self.options.footer * self.limits.record_bytes + _READ_BYTES:
            raise self.too_long()
        return data[:start]

    def read_footer(self, cells_of: Callable[[str], Iterable[str | None]]) -> None:
        """Fill `footer`. Call this after the last piece."""
        if self.footer is not None:
            lines = filter(bytes.strip, self._withheld.rstrip(_BLANKS).splitlines())
            texts = (it.decode(errors="backslashreplace") for it in lines)
            self.footer += [(cell or "").strip() for text in texts for cell in cells_of(text)]

    @property
    def blank(self) -> bool:
        """Whether the file is empty or only white space. Ask once its reader has given a sample."""
        if self._withheld and not self.options.header:
            return self._blank
        return self._blank or self.size == 0 or (self.ended and not (self._offset or self._buffer))

    @property
    def modified(self) -> float:
        """When a local file or a member of an archive was last written, and otherwise now."""
        if self._member:
            return self._member.modified
        return time.time() if self._watched is None else os.fstat(self._watched).st_mtime

    def require_unchanged(self) -> None:
        """Raise if the file changed while this process read it. Workers check their own reads."""
        if self._watched is not None:
            require_unchanged(self._watched, self._stamp, self.name)

    def peek(self, size: int, *, wait: bool = True) -> bytearray:
        """The unconsumed bytes, at least `size` of them unless the input ends first.

        Without `wait`, a pipe that has gone quiet gives what it has. The result is the
        file's own buffer: it must not be changed, and lasts until the next call.
        """
        deadline = None if wait or not self.stream else time.monotonic() + _PIPE_WAIT_SECONDS
        while len(self._buffer) < size and not self.ended:
            if deadline and self._buffer and not self._readable_by(deadline):
                break
            with self.failures():
                # Stopping exactly at a large size spares `pieces` a copy of the buffer.
                missing = size - len(self._buffer) if size > _READ_BYTES else _READ_BYTES
                if self.span and self._bytes is self._file:
                    missing = min(missing, self.span.end - self._file.tell())
                data = self._bytes.read(min(missing, _READ_BYTES))
                self.ended = not data
                data = self._as_utf8(data)
            self._buffer += data if self.footer is None else self._without_footer(data)
            # Ctrl-Z marks the end of a DOS text file.
            while self.ended and self._text and self._buffer.endswith(b"\x1a"):
                del self._buffer[-1]
        return self._buffer

    def _as_utf8(self, data: bytes) -> bytes:
        if not self._decoder:
            return data
        return self._decoder.decode(data, self.ended).encode("utf-8", "surrogateescape")

    def _readable_by(self, deadline: float) -> bool:
        wait = deadline - time.monotonic()
        return wait > 0 and bool(select.select([self._file], [], [], wait)[0])

    def discard(self, size: int) -> None:
        del self._buffer[:size]
        self._offset += size

    @property
    def remaining(self) -> int | None:
        """The total size of the pieces still to come, if known."""
        if self.size is None:
            return None
        return self.size - (self._offset if self.path else self._reported)

    @property
    def unfinished(self) -> bool:
        return bool(self.span and self.span.unfinished)

    @property
    def left_unread(self) -> int:
        """The size as stored of a last record that `pieces` left, as it may not be whole."""
        return len(self._buffer_as_stored()) if self.unfinished else 0

    def _buffer_as_stored(self) -> bytes:
        if not (self._decoder and self.encoding):
            return bytes(self._buffer)
        text = self._buffer.decode("utf-8", "surrogateescape")
        return text.encode(self.encoding, "surrogateescape") + self._decoder.getstate()[0]

    def start_records(self) -> None:
        """Go past the records that earlier runs have read. Call this after the header."""
        begun, self.by_lines = self.by_lines, self._bytes is self._file and self.footer is None
        start = self.span.start if self.span and self.by_lines and not begun else 0
        if not start or start <= self._file.tell() - len(held := self._buffer_as_stored()):
            return
        with self.failures():
            rest = b""
            if self._file.seekable():
                self._file.seek(start)
            elif start < self._file.tell():
                rest = held[start - self._file.tell() :]
            while self._file.tell() < start:
                self._file.read(min(start - self._file.tell(), _READ_BYTES))
            if self._decoder:
                self._decoder.reset()
            self.ended, self._offset, self._reported = False, start, start
            self._buffer = bytearray(self._as_utf8(rest))

    def pieces(
        self, boundary: Boundary, from_tail: FromTail | None = None, *, any_line: bool = False
    ) -> Iterator[Piece]:
        """The rest of the input. The last piece ends where the input does.

        With `any_line`, a piece that has no quote may end after any line feed.
        """
        self.start_records()
        start = self.peek(_LINES_MEASURED_IN, wait=False)[:_LINES_MEASURED_IN]
        narrow = self.limits.chunk_bytes
        if len(start) == _LINES_MEASURED_IN or not self.ended:
            lines = max(start.count(b"\n"), start.count(b"\r"), 1)
            narrow = _MOST_LINES * max(len(start) // lines, 1)
        size = usual = min(self.limits.chunk_bytes, self.limits.record_bytes + 1, narrow)
        while True:
            if from_tail and size == usual and (piece := self._unread(size, from_tail, any_line)):
                yield piece
                continue
            if not (data := self.peek(size, wait=False)):
                return
            at_limit = min(len(data), size) > self.limits.record_bytes
            is_last = self.ended and len(data) <= size and not at_limit
            if is_last and self.unfinished:
                if not (end := boundary(data, False)):
                    return
            elif is_last:
                # After a long search for a record's end, the rest may be many pieces.
                end = (len(data) > usual and boundary(data, False)) or len(data)
            else:
                end = boundary(data if len(data) <= size else data[:size], at_limit)
            if end:
                yield self.take(end)
                size = usual
            elif len(data) < size and not self.ended:
                self.peek(len(data) + 1)
            elif size > self.limits.record_bytes:
                raise self.too_long()
            else:
                size = min(size * 2, self.limits.record_bytes + 1)

    def _unread(self, size: int, from_tail: FromTail, any_line: bool) -> StoredBytes | None:
        """Cut a piece by reading only its tail, leaving the rest for its worker to read."""
        skipped = size - _TAIL_BYTES
        if not self.path or len(self._buffer) > skipped or size >= (self.remaining or 0):
            return None
        read, start = partial(os.pread, self._file.fileno()), self._offset
        with self.failures():
            end = from_tail(tail := read(_TAIL_BYTES, start + skipped))
            # Looking through small blocks takes a fifth of the time of keeping them.
            blocks = (read(_READ_BYTES, at) for at in range(start, start + size, _READ_BYTES))
            if not end and any_line and not any(b'"' in it for it in blocks):
                end = tail.rfind(b"\n") + 1
        if not end:
            return None
        piece = StoredBytes(self.path, self._stamp, self._offset, skipped + end)
        self.discard(piece.size)
        self._file.seek(self._offset)
        return piece

    def take(self, size: int) -> Piece:
        """Consume bytes that `peek` has given."""
        if self.span and self.span.start and not self.by_lines:
            raise RunError("the file has grown, and is not one of lines", FORGET, Place(self.name))
        piece: Piece
        if self.path:
            piece = StoredBytes(self.path, self._stamp, self._offset, size)
        else:
            position = self._offset + size if self.stream else self._file.tell()
            piece = HeldBytes(self._buffer[:size], position - self._reported)
            self._reported = position
        self.discard(size)
        return piece

    def too_long(self) -> RunError:
        return too_long(f"the record at byte {self._offset:,}", self.limits.record_bytes, self.name)

    def seekable(self, *, private: bool = False) -> IO[bytes]:
        """The whole input as a file that can seek: a copy, if `private` or not a plain file."""
        if self.path and not private:
            return self._file
        import shutil
        import tempfile

        with self.failures():
            spool = tempfile.TemporaryFile()
            shutil.copyfileobj(self._bytes, spool)
            spool.seek(0)
        return spool

    def close(self) -> None:
        self._file.close()
        if (watched := self._watched) is not None:
            self._watched = None
            os.close(watched)

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except RowliftError:
            raise
        except UnicodeError as error:
            cause, fix = f"the text is not {self.options.encoding}: {error}", "set input.encoding"
            raise RunError(cause, fix, Place(self.name)) from error
        # Each decompressor has its own exceptions for a damaged file.
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error)
            fix = "check the path, and that the file is whole and is what its name says"
            raise RunError(f"cannot read: {cause}", fix, Place(self.name)) from error
