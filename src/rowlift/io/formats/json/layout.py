"""How a file's records are laid out, which its first bytes tell more surely than its name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

from msgspec.structs import replace

from rowlift.io.files.input_file import InputFile, Piece, StoredBytes
from rowlift.io.formats.json.codec import loads
from rowlift.io.formats.json.decoded import RowChunk, sampled
from rowlift.io.formats.json.document import JsonDocument
from rowlift.io.formats.json.line_chunks import line_chunks
from rowlift.io.formats.json.structure import STRING, BrokenJson, after, value_end
from rowlift.model.errors import Invalid, Place, RunError
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.specs import MIB

ITSELF = "."
"""The `records` setting which says that the top-level values are the records."""

_HEAD_BYTES = MIB
"""The size of the first look. It is fixed, so that the chunk size cannot change the answer."""
_FIRST_BYTES = 256
_SPACES = re.compile(rb"[ \t\r\n]*+")
_LINE_END = re.compile(rb"\r*+\n|\r(?=[^\n])")
_REST_OF_LINE = re.compile(rb"[ \t]*+[\r\n]")
_ARRAY_OF_RECORDS = re.compile(rb"\[[ \t\r\n]*+[{\]]")
_PRETTY_OPENING = re.compile(rb'\{[ \t]*+[\r\n]\s*+"')
_TOKEN = re.compile(rb"(%b)[ \t\r\n]*+(:)?|\[[ \t\r\n]*+(?=\{)|[\[\]{}]" % STRING.pattern)


class _Head:
    """The start of the input. On a pipe it is read no further than each question needs."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._most = _HEAD_BYTES
        self.data = b""
        self.until(lambda data: after(_SPACES, data, 0) < len(data))
        self.start = after(_SPACES, self.data, 0)
        self.opener = self.data[self.start : self.start + 1]

    def until(self, enough: Callable[[bytes], object]) -> bool:
        while not enough(self.data):
            held = len(self.data)
            if held == self._most or len(self._file.peek(held + 1)) == held:
                return False
            size = min(2 * held + 1, self._most)
            self.data = bytes(self._file.peek(size, wait=False)[: self._most])
        return True

    def widen(self) -> bool:
        """Allow a longer look, unless it already covers the longest record."""
        self._most *= 4
        return len(self.data) <= self._file.limits.record_bytes

    def line_end(self) -> bytes:
        self.until(_LINE_END.search)
        bare = b"\r" in self.data and b"\n" not in self.data
        return b"\r" if bare else b"\n"

    def first_value(self) -> bytes | None:
        """The first value's bytes: empty if it is broken, and None if it goes on past the head."""
        try:
            self.until(lambda data: value_end(data, self.start))
            end = value_end(self.data, self.start)
        except BrokenJson:
            return b""
        if end is None:
            return None if len(self.data) == self._most else b""
        return self.data[self.start : end]

    def has_more_after(self, value: bytes) -> bool:
        return self.until(lambda data: after(_SPACES, data, self.start + len(value)) < len(data))


def read_json(file: InputFile, wanted: Wanted, *, named_lines: bool) -> Iterator[Sample | Chunk]:
    chunks = chunks_of(file, wanted, named_lines=named_lines)
    first = list(islice(chunks, 1))
    if not (first and _opens_array(first[0].piece)):
        return sampled(file, wanted, chain(first, chunks))
    from rowlift.io.formats.json.arrays import read_table

    return read_table(file, wanted, chain(first, chunks))


def _opens_array(piece: Piece) -> bool:
    if isinstance(piece, StoredBytes):
        piece = replace(piece, size=min(piece.size, _FIRST_BYTES))
    return piece.read()[:_FIRST_BYTES].lstrip().startswith(b"[")


def chunks_of(file: InputFile, wanted: Wanted, *, named_lines: bool) -> Iterator[RowChunk]:
    """Detect the layout and cut chunks.

    `named_lines`, a JSON Lines name, decides doubtful cases.
    """
    file.as_text()
    head = _Head(file)
    line_end = head.line_end()
    document = JsonDocument(file, line_end)
    if file.options.records not in (None, ITSELF):
        return document.arrays(path_of(file.options.records))
    if head.opener == b"[" and not (named_lines and _is_first_of_lines(head)):
        return document.arrays(())
    if head.opener == b"{" and _holds_objects(file, head, wanted, named_lines):
        return document.objects()
    if not named_lines and head.opener not in b"{":
        found = head.data[head.start : head.start + 20].decode("utf-8", "replace")
        raise RunError(
            f"JSON records start with [ or {{, and this starts with {found!r}",
            "set input.format, input.encoding or input.compression, or remove the text",
            Place(file.name, 1 + head.data.count(line_end, 0, head.start)),
        )
    return line_chunks(file, line_end)


def path_of(records: str | None) -> tuple[str, ...]:
    return () if records in (None, "", ITSELF) else tuple(str(records).split("."))


def _is_first_of_lines(head: _Head) -> bool:
    """Whether a leading `[` opens only a bad line of JSON Lines, such as `[INFO] started`."""
    head.until(lambda data: after(_SPACES, data, head.start + 1) < len(data))
    if not _ARRAY_OF_RECORDS.match(head.data, head.start):
        return not _REST_OF_LINE.match(head.data, head.start + 1)
    value = head.first_value()
    return bool(value and _is_one_line(value) and head.has_more_after(value))


def _holds_objects(file: InputFile, head: _Head, wanted: Wanted, named_lines: bool) -> bool:
    """Whether objects follow one another with no regard for lines."""
    value = head.first_value()
    seen = value or head.data[head.start :]
    if value == b"":
        pretty = bool(_PRETTY_OPENING.match(seen))
        if not pretty and (named_lines or not _is_one_line(seen.rstrip())):
            return False
    else:
        pretty = not _is_one_line(seen)
    if named_lines and not pretty:
        return False
    if value and head.has_more_after(value):
        return pretty or not _REST_OF_LINE.match(head.data, head.start + len(value))
    if file.options.records is None:
        paths = _arrays_of_objects(seen)
        if not paths and value is None and head.widen():
            return _holds_objects(file, head, wanted, named_lines)
        _refuse_wrapper(file, paths, wanted)
    return pretty or value is not None


def _is_one_line(text: bytes) -> bool:
    return b"\n" not in text and b"\r" not in text


def _refuse_wrapper(file: InputFile, paths: list[tuple[str, ...]], wanted: Wanted) -> None:
    """Raise for a lone object that holds an array of objects, as it may be one record or many."""
    if paths and not any(path[0] in wanted.names for path in paths):
        names = list(dict.fromkeys(".".join(path) for path in paths))[:10]
        raise RunError(
            f"the file is one object, and its records may be in {' or '.join(names)}",
            f'set input.records to {names[0]}, or to "{ITSELF}" if the object is itself a record',
            Place(file.name),
        )


def _arrays_of_objects(text: bytes) -> list[tuple[str, ...]]:
    """The paths, through objects alone, of the arrays that start with an object."""
    found = []
    keys: list[bytes] = []
    position = 0
    try:
        while token := _TOKEN.search(text, position):
            position = token.end()
            if token[2] and keys:
                keys[-1] = token[1]
            elif token[0] == b"{":
                keys.append(b'""')
            elif token[0] == b"}":
                del keys[-1:]
            elif token[0].startswith(b"["):
                if text.startswith(b"{", position):
                    found.append(tuple(map(loads, keys)))
                position = value_end(text, token.start()) or len(text)
    except (BrokenJson, Invalid):
        pass
    return [path for path in found if path]
