"""Where JSON values start and end, found without decoding them.

The scanner here defines the answer. It looks only at quotes and brackets, so a value with a fault
of another kind, such as NaN, is one reject among good neighbours. It is slow, so `guess_cut` lets
msgspec confirm a likely answer instead wherever the text is valid.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from rowlift.io.formats.json.codec import FAILURES

Bytes = bytes | bytearray
SPACE = b" \t\r\n"
OPENERS, CLOSERS = b"[{", b"]}"

_OPEN_STRING = rb'"(?:[^"\\\n]++|\\[^\n])*+'
STRING = re.compile(_OPEN_STRING + b'"')
# A stray quote would swap text and structure, so each string must be followed by punctuation.
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%b"(?=[ \t\r\n]*+[,:\]}]))*+' % _OPEN_STRING)
_STRING_CUT_OFF = re.compile(_OPEN_STRING + rb'(?:\\|"[ \t\r\n]*+)?\Z')
_WORD = re.compile(rb'[^,"\[\]{}\r\n]*+')
BETWEEN = re.compile(rb"(?:[ \t\r\n,]++|\xef\xbb\xbf)*+")
_SEAM = re.compile(rb'\}[ \t\r\n,]*+(?=\{[ \t\r\n]*+"[^,:\]}])')
_ARRAY_SEAM = re.compile(rb"\][ \t\r\n]*+,[ \t\r\n]*+\[")
_AS_BRACES = bytes.maketrans(b"[]", b"{}")
_NEITHER_BRACKET_NOR_QUOTE = bytes(set(range(256)) - set(b'[]{}"'))
_WINDOWS = (1 << 11, 1 << 15, 1 << 19)


class BrokenJson(Exception):
    """Quotes or brackets do not pair up, so there is no telling where the next record starts."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position, self.cause = position, cause


def value_end(data: Bytes, start: int, *, whole: bool = False) -> int | None:
    """Where the value at `start` ends. None if more bytes are needed and `data` is not `whole`."""
    if data[start] == ord('"'):
        string = STRING.match(data, start)
        return string.end() if string else _unclosed(data, start)
    if data[start] not in OPENERS:
        end = after(_WORD, data, start)
        return start + len(data[start:end].rstrip(SPACE)) if whole or end < len(data) else None
    expected = bytearray()
    position = start
    while position < len(data):
        byte = data[position]
        if byte in OPENERS:
            expected.append(byte + 2)
        elif byte not in CLOSERS:
            return _unclosed(data, position)
        elif (closer := expected.pop()) != byte:
            raise BrokenJson(position, f'found "{byte:c}" where "{closer:c}" is missing')
        elif not expected:
            return position + 1
        position = after(_UP_TO_BRACKET, data, position + 1)
    return None


def _unclosed(data: Bytes, quote: int) -> int | None:
    if _STRING_CUT_OFF.match(data, quote):
        return None
    raise BrokenJson(quote, "a quote, a comma or a colon is missing or astray")


def after(pattern: re.Pattern[bytes], data: Bytes, start: int) -> int:
    match = pattern.match(data, start)
    return match.end() if match else start


def spans(data: Bytes, *, whole: bool = False) -> Iterator[tuple[int, int]]:
    """The start and end of each complete value, up to a bracket that closes what holds them."""
    start = after(BETWEEN, data, 0)
    while start < len(data) and data[start] not in CLOSERS:
        if (end := value_end(data, start, whole=whole)) is None:
            return
        yield start, end
        start = after(BETWEEN, data, end)


def depth_exceeds(data: bytes, nesting: int) -> bool:
    """Whether any of these valid JSON values has more than `nesting` levels."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(_AS_BRACES, _NEITHER_BRACKET_NOR_QUOTE).replace(b'""', b"")
    braces = b"".join(marks.split(b'"')[::2])
    # Each pass takes away the innermost level.
    while braces and nesting:
        braces, nesting = braces.replace(b"{}", b""), nesting - 1
    return bool(braces)


class _Skipped(msgspec.Struct, gc=False):
    """An object whose syntax is checked, and nothing built."""


_ANY = msgspec.json.Decoder(msgspec.Raw)
_ONE, _MANY = msgspec.json.Decoder(_Skipped), msgspec.json.Decoder(list[_Skipped])


def guess_cut(data: Bytes, in_array: bool, last: bool) -> int:
    """A place near the end before which there are only whole, valid objects. 0 if none is found."""
    if in_array and data[:1] == b"[":
        return _cut_between_arrays(data)
    tried = {0}
    for cut in _likely_cuts(data, last):
        if cut not in tried:
            tried.add(cut)
            try:
                with memoryview(data) as view:
                    if in_array:
                        _MANY.decode(b"".join((b"[", view[:cut], b"]")))
                    else:
                        _ONE.decode_lines(view[:cut])
            except FAILURES:
                continue
            return cut
    return 0


def _cut_between_arrays(data: Bytes) -> int:
    for seam in [*_ARRAY_SEAM.finditer(data, max(len(data) - _WINDOWS[1], 0))][:-9:-1]:
        with suppress(*FAILURES):
            _ANY.decode(b"".join((b"[", data[: seam.start() + 1], b"]")))
            return seam.start() + 1
    return 0


def _likely_cuts(data: Bytes, last: bool) -> Iterator[int]:
    if last:
        yield data.rfind(b"}") + 1
    for window in _WINDOWS:
        if window < len(data) and (seam := _SEAM.search(data, len(data) - window)):
            yield _last_shallowest_end(data, seam.start())


def _last_shallowest_end(data: Bytes, position: int) -> int:
    """From a `}` of unknown depth, the last `}` that leaves as few brackets open as any."""
    depth = least = cut = 0
    while position < len(data) and (byte := data[position]) != ord('"'):
        depth += 1 if byte in OPENERS else -1
        if byte == ord("}") and depth <= least:
            least, cut = depth, position + 1
        position = after(_UP_TO_BRACKET, data, position + 1)
    return cut
