"""One JSON value to and from Python, with nothing lost on the way.

msgspec does the work. What it would get wrong is dealt with here: it rounds long fractions, keeps
the last of a repeated key, writes NaN as null and sets as arrays, rounds offsets to minutes, and
has no limit on nesting.
"""

from __future__ import annotations

import gc
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from math import isfinite
from operator import itemgetter
from typing import Any
from uuid import UUID

import msgspec

from rowlift.model.errors import Invalid
from rowlift.model.specs import Limits
from rowlift.model.types import Row

NESTING = Limits().nesting
FAILURES = (ValueError, RecursionError, msgspec.MsgspecError)
"""What the decoders and the encoder raise for a value that they cannot take."""


class Number(float):
    """A fraction such as `1.10`, whose text a float would not give back. Arithmetic drops it."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Number:
        number = float.__new__(cls, text)
        number.text = text
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return Number, (self.text,)


_remembered_number = lru_cache(maxsize=4096)(Number)


def _fraction(text: str) -> float:
    value = float(text)
    # Fifteen digits always survive a float. Testing for that is cheaper than a cache miss.
    if value > 1e-4 and len(text) < 16 and text[-1] != "0" and "e" not in text and "E" not in text:
        return value
    return value if _encode(value) == text.encode() else _remembered_number(text)


def _verbatim(value: object) -> msgspec.Raw:
    if type(value) is Number:
        return msgspec.Raw(value.text)
    raise ValueError(value)


ENCODER = msgspec.json.Encoder(enc_hook=_verbatim, decimal_format="number")
"""This encoder is correct only for values that `are_plain` accepts or `make_plain` gives."""
_encode = ENCODER.encode
_encode_roughly = msgspec.json.Encoder(enc_hook=bool).encode
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


def exact_decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    """A decoder that keeps the spelling of each fraction whose type is not declared."""
    return msgspec.json.Decoder(kind, float_hook=_fraction)


_VALUE, RECORD = exact_decoder(Any), exact_decoder(Row)


def loads(data: bytes | str, nesting: int = NESTING) -> Any:
    """Decode JSON. Raises Invalid, which is a ValueError."""
    try:
        value = _VALUE.decode(data)
    except RecursionError:
        raise too_deep(nesting) from None
    except FAILURES as error:
        text = data.encode("utf-8", "surrogatepass") if isinstance(data, str) else bytes(data)
        raise _unreadable(text, error) from None
    if len(data) > 2 * nesting and deeper_than([value], nesting):
        raise too_deep(nesting)
    # Each key has a colon, so equal counts show that no repeated key was dropped.
    if type(value) is dict and type(data) is bytes and len(value) == data.count(b":"):
        return value
    if isinstance(value, dict | list):
        refuse_repeated_keys(data.encode() if isinstance(data, str) else bytes(data), value)
    return value


def colons_in(data: bytes) -> int:
    """The colons in the JSON, counting escaped ones in strings."""
    if b"\\" in data and _ESCAPED_COLON.search(data):
        return data.count(b":") + len(_ESCAPED_COLON.findall(data.replace(b"\\\\", b"__")))
    return data.count(b":")


def has_every_key(rows: list[Row], colons: int) -> bool:
    """Whether the rows account for every colon, which proves that no key was repeated."""
    # Flat rows that are like the first account for every colon without being encoded.
    with suppress(LookupError, TypeError):
        keys = [key for key, value in rows[0].items() if type(value) is str and ":" in value]
        within = sum("".join(map(itemgetter(key), rows)).count(":") for key in keys)
        if sum(map(len, rows)) + within == colons:
            return True
    return colons_in(_encode_roughly(rows)) == colons


def refuse_repeated_keys(data: bytes, value: Any) -> None:
    """Raise if `data`, which decoded to `value`, has an object with a repeated key."""
    if _encode_roughly(value).count(b":") == colons_in(data):
        return
    import json

    def check(pairs: list[tuple[str, Any]]) -> None:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                cause = f'an object has the key "{key}" {count} times; keep one, or rename them'
                raise Invalid.because("repeated_key", cause)

    json.loads(data, object_pairs_hook=check, parse_int=str)


def load_record(data: bytes, nesting: int = NESTING) -> Row:
    value = loads(data, nesting)
    if isinstance(value, dict):
        return value
    names = {list: "an array", str: "text", bool: "a boolean", type(None): "null"}
    found = names.get(type(value), "a number")
    raise Invalid.because("not_a_record", f"a record must be a JSON object, and this is {found}")


def _unreadable(data: bytes, error: Exception) -> Invalid:
    import json

    def refuse(name: str) -> None:
        raise Invalid.because("malformed", f"not valid JSON: {name} is not a number; write null")

    # The standard parser words its errors better, and takes the two things that msgspec refuses
    # although they are JSON.
    try:
        json.loads(data.decode(), parse_constant=refuse, parse_int=str)
    except UnicodeDecodeError as bad:
        fix = "set input.encoding, or input.compression if the input is gzip or zstd"
        cause = f"byte 0x{data[bad.start]:02x} is not valid in this encoding; {fix}"
        return Invalid.because("encoding", cause)
    except json.JSONDecodeError as bad:
        what = bad.msg.removesuffix(" at").replace("Extra data", "more text follows the value")
        cause = f"not valid JSON: {what[0].lower()}{what[1:]} at character {bad.pos + 1}"
        return Invalid.because("malformed", cause)
    except RecursionError:
        return Invalid.because("malformed", str(error))
    except Invalid as invalid:
        return invalid
    if isinstance(error, msgspec.ValidationError):
        return Invalid.because("malformed", "an integer has more digits than Python will read")
    return _half_a_pair()


def deeper_than(values: list[Any], nesting: int) -> bool:
    """Whether any of these decoded values has more levels of dicts and lists than `nesting`."""
    # The collector lists a container's contents at C speed, and tracks any that holds another.
    for _ in range(nesting):
        holders = [it for it in filter(gc.is_tracked, values) if type(it) in (dict, list)]
        if not holders:
            return False
        values = gc.get_referents(*holders)
    return any(type(it) in (dict, list) for it in values)


def too_deep(nesting: int) -> Invalid:
    cause = f"nested more than {nesting} levels deep, or holds itself; see limits.nesting"
    return Invalid.because("nesting", cause)


def _half_a_pair() -> Invalid:
    return Invalid.because("encoding", "the text has half of a surrogate pair, not a character")


def dumps(value: Any, nesting: int = NESTING) -> bytes:
    """Compact JSON. Raises Invalid for what JSON cannot hold."""
    try:
        data = _encode(value)
        if are_plain([value], nesting):
            return data
    except (*FAILURES, TypeError):
        pass
    try:
        return _encode(make_plain(value, nesting))
    except Invalid:
        raise
    except RecursionError:
        raise too_deep(nesting) from None
    except ValueError:
        cause = "an integer has more digits than Python will write"
        raise Invalid.because("unwritable", cause) from None


_PLAIN = frozenset({str, int, bool, type(None), Number, Decimal, date, bytes, UUID, msgspec.Raw})
_PLAIN_WITH_CARE = _PLAIN | {float, datetime, dict, list}


def are_plain(values: list[Any], nesting: int) -> bool:
    """Whether what ENCODER wrote for these values is right.

    Ask only once it has written them, which proves that none holds itself.
    """
    while not (kinds := set(map(type, values))) <= _PLAIN:
        if not kinds <= _PLAIN_WITH_CARE:
            return False
        if float in kinds and not isfinite(sum(_only(float, values, kinds))):
            return False
        if datetime in kinds and any(it.tzinfo for it in _only(datetime, values, kinds)):
            return False
        dicts, lists = _only(dict, values, kinds), _only(list, values, kinds)
        if (dicts or lists) and nesting < 1:
            return False
        if not all(isinstance(key, str) for key in set().union(*dicts)):
            return False
        values, nesting = gc.get_referents(*dicts, *lists), nesting - 1
    return True


def _only(kind: type, values: list[Any], kinds: set[type]) -> list[Any]:
    if kind not in kinds:
        return []
    return values if len(kinds) == 1 else [it for it in values if type(it) is kind]


def make_plain(value: Any, nesting: int) -> Any:
    """A copy that ENCODER writes as the data rules say. Raises Invalid with the part's path."""
    if type(value) is datetime:
        return value.isoformat()
    return rebuild(value, nesting, _plain_scalar, _plain_key)


def rebuild(
    value: Any, nesting: int, scalar: Callable[[Any], Any], key: Callable[[Any], Any]
) -> Any:
    """A copy made of dicts and lists, with each key and each other value converted."""

    def visit(value: Any, room: int) -> Any:
        if not isinstance(value, dict | list | tuple):
            return scalar(value)
        if room < 1:
            raise RecursionError
        keyed = isinstance(value, dict)
        parts: Iterable[Any] = value.items() if isinstance(value, dict) else enumerate(value)
        copy = {}
        for name, part in parts:
            try:
                new = key(name) if keyed else name
                if new in copy:
                    raise Invalid.because("repeated_key", f'two keys would both be "{new}"')
                copy[new] = visit(part, room - 1)
            except Invalid as invalid:
                raise Invalid(*invalid.under(str(name) if keyed else f"[{name}]")) from None
        return copy if keyed else list(copy.values())

    try:
        return visit(value, nesting)
    except RecursionError:
        raise too_deep(nesting) from None


def _plain_key(key: Any) -> str:
    if isinstance(plain := _plain_scalar(key), str):
        return plain
    return _encode(plain).decode().strip('"')


def _plain_scalar(value: Any) -> Any:
    value = builtin(value)
    if isinstance(value, datetime | time):
        return value.isoformat()
    kind = type(value)
    if (kind is float and not isfinite(value)) or (kind is Decimal and not value.is_finite()):
        raise Invalid.because("not_finite", f"JSON cannot hold {value}; give None in its place")
    return value


_BASES: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    Decimal: Decimal,
    date: lambda value: date(value.year, value.month, value.day),
    bytes: bytes,
    bytearray: bytes,
    memoryview: bytes,
}


def builtin(value: Any) -> Any:
    """A scalar as one of the classes that writers know. Raises Invalid if it is none of them."""
    kind = type(value)
    if kind is str and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise _half_a_pair() from None
    if kind in _PLAIN or kind is float or isinstance(value, datetime | time):
        return value
    if isinstance(value, timedelta):
        from rowlift.io.formats.moments import duration_text, to_nanos

        return duration_text(to_nanos(value))
    if isinstance(value, Enum):
        return builtin(value.value)
    for base, convert in _BASES.items():
        if isinstance(value, base):
            return builtin(convert(value))
    if (
        kind.__module__ == "numpy"
        and getattr(value, "shape", 1) == ()
        and value.dtype.kind in "biuf"
    ):
        return builtin(value.item() if value.dtype.kind != "f" else float(value))
    advice = "a sorted list" if isinstance(value, set | frozenset) else "text, a number or a dict"
    cause = f"a value of type {kind.__name__} cannot be written; make it {advice}"
    raise Invalid.because("unwritable", cause)
