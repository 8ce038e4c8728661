"""CBOR sequences (RFC 8742) of maps. An item's number stands in for its line."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from io import BytesIO
from itertools import chain
from pickle import PickleBuffer
from typing import Any
from uuid import UUID

import cbor2
from msgspec import Struct

from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.json.codec import Number, builtin, dumps, loads, rebuild, too_deep
from rowlift.io.formats.json.decoded import RowChunk, Rows, sampled, windows
from rowlift.io.formats.json.encoding import each_encoded
from rowlift.io.formats.moments import from_nanos, parse_nanos
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.flow import Chunk, Columnar, Original, Part, Sample, Shape, Wanted
from rowlift.model.types import Row

_BYTES, _TEXT, _ARRAY, _MAP, _TAG, _SIMPLE = range(2, 8)
_BREAK = 0xFF
_SELF_DESCRIBED = b"\xd9\xd9\xf7"
_CONTEXT = {"format": "cbor"}
_NANOSECONDS = re.compile(r"\.\d{7}")


class IntegerKey(str):
    """An integer key as text, so that a pipeline can name it. CBOR output has the integer."""

    __slots__ = ()


def _moment(text: Any, immutable: bool = False) -> Any:
    moment = datetime.fromisoformat(text)
    if _NANOSECONDS.search(text):
        return from_nanos("datetime", parse_nanos("datetime", text), moment.tzinfo)
    return moment


def _kept(tag: int, value: Any, immutable: bool) -> cbor2.CBORTag:
    return cbor2.CBORTag(tag, value)


# cbor2 would decode these tags as sets, patterns and the like, which do not round-trip.
_TAGS: dict[int, Any] = {
    **{tag: partial(_kept, tag) for tag in (5, 30, 35, 36, 52, 54, 258, 260, 261, 43000)},
    0: _moment,
    55799: lambda value, immutable: value,
}


def _head(data: bytes, start: int) -> tuple[int, int | None, int]:
    """The major type, the argument (None if indefinite), and where the content starts."""
    major, small = divmod(data[start], 32)
    if small < 24:
        return major, small, start + 1
    if small < 28:
        end = start + 1 + (1 << small - 24)
        return major, int.from_bytes(data[start + 1 : end]), end
    if small < 31 or major in (0, 1, _TAG):
        raise ValueError(f"byte 0x{data[start]:02x} starts no item")
    return major, None, start + 1


def _item_end(data: bytes, position: int) -> int | None:
    """Where an item that cbor2 refuses ends, or None past `data`.

    Raises ValueError if unknowable.
    """
    owed = 1
    outer: list[int] = []
    """How many items were still expected when each open item of indefinite length began."""
    while owed or outer:
        if position + owed > len(data) or position == len(data):
            return None
        if data[position] == _BREAK:
            if owed:
                raise ValueError("a break code stands where an item should")
            owed, position = outer.pop(), position + 1
            continue
        major, argument, position = _head(data, position)
        owed = max(owed - 1, 0)
        if argument is None:
            outer.append(owed)
            owed = 0
        elif major in (_BYTES, _TEXT):
            position += argument
        else:
            owed += {_ARRAY: argument, _MAP: 2 * argument, _TAG: 1}.get(major, 0)
    return position if position <= len(data) else None


def _items(data: bytes, nesting: int) -> Iterator[tuple[int, Any]]:
    """Each whole item's end, with its value or an `Invalid`. A break code ends them."""
    stream, position, decoder = BytesIO(data), 0, None
    while position < len(data) and data[position] != _BREAK:
        decoder = decoder or cbor2.CBORDecoder(
            stream,
            semantic_decoders=_TAGS,
            # Tags count as levels here, so the exact limit is applied to the value.
            max_depth=2 * nesting + 4,
            allow_duplicate_keys=False,
            value_sharing=False,
        )
        try:
            value = decoder.decode()
            position = stream.tell()
        except cbor2.CBORDecodeError as error:
            if (end := _item_end(data, position)) is None:
                return
            value = Invalid.because("malformed", f"not valid CBOR: {error}")
            if "nesting depth" in str(error):
                value = too_deep(nesting)
            position, decoder = stream.seek(end), None
        yield position, value


def _record(value: Any, nesting: int) -> Row:
    if isinstance(value, Invalid):
        raise value
    if type(value) is dict:
        if not _is_flat(value):
            value = rebuild(value, nesting, lambda scalar: scalar, _key_as_text)
        if all(isinstance(key, str) for key in value):
            return value  # type: ignore[no-any-return]
    raise Invalid.because("not_a_record", "a record must be a CBOR map with text or integer keys")


_FLAT = frozenset({str, int, float, bool, bytes, date, type(None)})
_BATCH = 256
"""Records are encoded in batches this small, so that one odd record costs little."""


def _is_flat(row: Row) -> bool:
    return _FLAT.issuperset(map(type, row.values())) and {str}.issuperset(map(type, row))


def _key_as_text(key: Any) -> Any:
    return IntegerKey(key) if type(key) is int and key.bit_length() <= 64 else key


def reread(raw: bytes, nesting: int) -> Row:
    """The one record in `raw`. Raises Invalid."""
    end, value = -1, None
    with suppress(ValueError):
        end, value = next(_items(raw, nesting), (end, value))
    if end != len(raw):
        raise Invalid.because("malformed", "not one whole CBOR item")
    return _record(value, nesting)


class CborChunk(RowChunk, frozen=True):
    def decode(self, columnar: bool) -> Rows:
        data, start = self.piece.read(), 0
        rows: list[Row] = []
        places: list[tuple[int, int, int]] = []
        unreadable: list[tuple[Original, Problem]] = []
        for number, (end, value) in enumerate(_items(data, self.nesting)):
            try:
                rows.append(_record(value, self.nesting))
                places.append((number, start, end))
            except Invalid as invalid:
                original = Original(number, raw=data[start:end], context=_CONTEXT)
                unreadable.append((original, invalid.problems[0]))
            start = end

        def originals(origins: Sequence[int]) -> list[Original]:
            chosen = map(places.__getitem__, origins)
            return [_original(line, data[start:end], self.nesting) for line, start, end in chosen]

        return Rows(rows, unreadable, len(rows) + len(unreadable), originals)


def _original(line: int, item: bytes, nesting: int) -> Original:
    """The record as JSON, with the item beside it if JSON alone would not bring it back."""
    row = reread(item, nesting)
    try:
        text = dumps(_view(row, nesting), nesting)
        if encode_item(loads(text, nesting), nesting) == encode_item(row, nesting):
            return Original(line, text)
    except Invalid:
        return Original(line, raw=item, context=_CONTEXT)
    return Original(line, text, context={**_CONTEXT, "item": b64encode(item).decode()})


def _view(value: Any, nesting: int) -> Any:
    def scalar(value: Any) -> Any:
        try:
            return loads(dumps(value))
        except Invalid:
            return repr(value)

    return rebuild(value, nesting, scalar, lambda key: str(scalar(key)))


def restore(record: Row, context: dict[str, Any], nesting: int) -> Row:
    """A reject's record with its CBOR types back. Edits to the record are kept."""
    item = reread(b64decode(str(context.get("item"))), nesting)
    row: Row = _merged(record, item, _view(item, nesting))
    return row


_PARSERS: dict[type, Any] = {
    bytes: partial(b64decode, validate=True),
    datetime: _moment,
    date: date.fromisoformat,
    UUID: UUID,
}


def _merged(edited: Any, typed: Any, shown: Any) -> Any:
    if isinstance(edited, dict) and isinstance(typed, dict):
        known = dict(zip(shown, typed, strict=True))
        return {
            known.get(name, name): _merged(part, typed[known[name]], shown[name])
            if name in known
            else part
            for name, part in edited.items()
        }
    if isinstance(edited, list) and isinstance(typed, list):
        return [*map(_merged, edited, typed, shown), *edited[len(typed) :]]
    if dumps(edited) == dumps(shown):
        return typed
    with suppress(ValueError, ArithmeticError):
        if isinstance(typed, Decimal) and type(edited) in (int, float, Number):
            return Decimal(dumps(edited).decode())
        for kind, parse in _PARSERS.items():
            if isinstance(typed, kind) and isinstance(edited, str):
                return parse(edited)
    return edited


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    return sampled(file, wanted, _chunks(file), plain=False)


def _chunks(file: InputFile) -> Iterator[CborChunk]:
    in_array, length = _enter_array(file)
    done = 0
    while data := file.peek(1):
        if in_array and length is None and data[0] == _BREAK:
            in_array = False
            file.discard(1)
            continue
        end, count = _whole_items(file, done)
        done += count
        yield CborChunk(file.take(end), file.limits.nesting)
    if in_array and (length is None or done < length):
        raise _damaged(file, done, "the file is cut short inside its array")


def _enter_array(file: InputFile) -> tuple[bool, int | None]:
    """Skip the head of a top-level array, which many programs write in place of a sequence."""
    if file.peek(1)[:1] == _SELF_DESCRIBED[:1] and file.peek(4).startswith(_SELF_DESCRIBED):
        file.discard(len(_SELF_DESCRIBED))
    if (data := file.peek(1)) and data[0] >> 5 == _ARRAY:
        head = bytes(file.peek(10)[:10])
        with suppress(ValueError):
            _, length, start = _head(head, 0)
            first = head[start : start + 1]
            if length == 0 or first == b"\xff" or (first and first[0] >> 5 == _MAP):
                file.discard(start)
                return True, length
    return False, None


def _whole_items(file: InputFile, done: int) -> tuple[int, int]:
    """The length and the count of the next run of items."""
    for data, _ in windows(file, file.limits.chunk_bytes):
        end = count = 0
        try:
            if data[0] == _BREAK:
                raise ValueError("a break code stands where an item should")
            for end, _ in _items(bytes(data), file.limits.nesting):  # noqa: B007
                count += 1
        except ValueError as error:
            raise _damaged(file, done + count, f"not valid CBOR: {error}") from None
        if count:
            return end, count
    raise _damaged(file, done, "the file is cut short inside this item")


def _damaged(file: InputFile, done: int, cause: str) -> RunError:
    fix = "check that the file is whole and is CBOR, or set input.format"
    return RunError(cause, fix, Place(file.name, done + 1))


def _scalar(value: Any) -> Any:
    if isinstance(value, cbor2.CBORTag | cbor2.CBORSimpleValue) or value is cbor2.undefined:
        return value
    value = builtin(value)
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return cbor2.CBORTag(0, value.isoformat())
    # CBOR's time tags need a date and an offset, so other times are written as text.
    if isinstance(value, datetime | time):
        return value.isoformat()
    if isinstance(value, Number):
        exact = Decimal(value.text)
        return float(value) if exact == Decimal(float.__repr__(value)) else exact
    return value


def _key(key: Any) -> Any:
    if isinstance(key, IntegerKey):
        return int(key)
    return key if isinstance(key, tuple | Mapping) else _scalar(key)


def encode_item(row: Any, nesting: int) -> bytes:
    if isinstance(row, dict) and _is_flat(row):
        with suppress(UnicodeEncodeError, cbor2.CBOREncodeError):
            return cbor2.dumps(row)
    try:
        return cbor2.dumps(rebuild(row, nesting, _scalar, _key))
    except (cbor2.CBOREncodeError, ArithmeticError, UnicodeEncodeError) as error:
        raise Invalid.because("unwritable", f"CBOR cannot hold a value: {error}") from None


def _in_bulk(rows: list[Row]) -> bytes | None:
    """Encode flat rows as one array, and strip the array's head to leave a sequence."""
    keys, values = chain.from_iterable(rows), chain.from_iterable(map(dict.values, rows))
    with suppress(TypeError, UnicodeEncodeError, cbor2.CBOREncodeError):
        if _FLAT.issuperset(map(type, values)) and {str}.issuperset(map(type, keys)):
            return cbor2.dumps(rows)[len(cbor2.dumps(len(rows))) :]
    return None


class CborEncoder(Struct, frozen=True):
    nesting: int

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        output, refused = BytesIO(), []
        rows = records if isinstance(records, list) else records.rows()
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            if data := _in_bulk(batch):
                output.write(data)
                continue
            items, problems = each_encoded(batch, partial(encode_item, nesting=self.nesting))
            output.writelines(items)
            refused += [(start + position, problem) for position, problem in problems]
        return Part(PickleBuffer(output.getvalue()), len(rows) - len(refused), refused=refused)


class CborSink(FileSink):
    def __init__(self, file: OutputFile) -> None:
        super().__init__(file)
        self.encoder = CborEncoder(file.limits.nesting)

    def write(self, part: Part) -> None:
        self.file.write(part.data)


def write(file: OutputFile, shape: Shape) -> CborSink:
    return CborSink(file)
