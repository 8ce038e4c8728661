"""The keys by which steps group records, and the hashes under which their state is stored.

Only a 128-bit hash of a key is stored, so rows stay small and no key reaches the disk.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from hashlib import blake2b
from typing import Any

from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid
from rowlift.model.functions import MESSAGE_FIELDS
from rowlift.model.paths import has_field, split_path, value_at
from rowlift.model.spelling.nanoseconds import nanoseconds_of
from rowlift.model.spelling.numbers import written
from rowlift.model.types import Row

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def hashed(value: Any, *, as_written: bool = False) -> bytes:
    """A hash that is the same for values that Python finds equal, and for any two NaNs.

    With `as_written`, a float equals the decimal that spells it, and true is not 1.
    """
    if type(value) is not str and type(value) is not int:
        value = _canonical(value, as_written)
    return blake2b(repr(value).encode(), digest_size=16).digest()


def reader_of(name: str) -> Callable[[Row], Any]:
    """A function that reads a field, a path or a part of the message. It raises Invalid."""
    path = split_path(name)

    def read(row: Row) -> Any:
        if name in row:
            return row[name]
        if name in MESSAGE_FIELDS and not ("message" in row and has_field(row, path)):
            return _of_message(name)
        value: Any = row
        for key in path:
            if type(value) is not dict or key not in value:
                break
            value = value[key]
        else:
            return value
        if (value := value_at(row, name)) is None and not has_field(row, path):
            raise Invalid.because("missing_field", f'the record has no field "{name}"')
        return value

    return read


def key_reader(names: Sequence[str]) -> Callable[[Row], Any]:
    """A function that gives a record's key, which is a list if it has several fields."""
    readers = list(map(reader_of, names))
    return readers[0] if len(readers) == 1 else lambda row: [read(row) for read in readers]


def _of_message(name: str) -> Any:
    """A record of a file or a table comes from no device or path, and at no time."""
    if (message := CURRENT.message) is None or CURRENT.from_file:
        return None
    if name == "message.time":
        return _EPOCH + timedelta(0, 0, message.time // 1000)
    return message.device if name == "message.device" else message.path


def _canonical(value: Any, as_written: bool) -> Any:
    """A form whose `repr` is the same exactly for equal values."""
    if value is None or isinstance(value, (str, int)):
        return value if as_written or type(value) is not bool else int(value)
    if isinstance(value, float):
        return _number(Decimal(written(value) if as_written else value))
    if isinstance(value, Decimal):
        return _number(value)
    if isinstance(value, dict):
        return {key: _canonical(value[key], as_written) for key in sorted(value, key=str)}
    if isinstance(value, (list, tuple)):
        return [_canonical(item, as_written) for item in value]
    if isinstance(value, (datetime, time, timedelta)):
        return _moment(value), nanoseconds_of(value)
    if isinstance(value, (set, frozenset)):
        return "set", sorted(repr(_canonical(item, as_written)) for item in value)
    # A NumPy array's `repr` leaves out items and digits.
    if hasattr(value, "tolist"):
        return _canonical(value.tolist(), as_written)
    # A plain object's `repr` has only its address, which another object may reuse.
    if hasattr(value, "__dict__") and " at 0x" in repr(value):
        return type(value), _canonical(vars(value), as_written)
    return value


def _number(number: Decimal) -> Any:
    if not number.is_finite():
        return float(number)
    if number == number.to_integral_value() and number.adjusted() < 1000:
        return int(number)
    sign, digits, exponent = number.as_tuple()
    significant = bytes(digits).rstrip(b"\0")
    return sign, significant, int(exponent) + len(digits) - len(significant)


def _moment(value: datetime | time | timedelta) -> Any:
    if isinstance(value, time):
        return value.isoformat("microseconds")
    if isinstance(value, timedelta):
        return value.days, value.seconds, value.microseconds
    if value.utcoffset() is None:
        return value.isoformat("T", "microseconds")
    return "UTC", _moment(value - _EPOCH)
