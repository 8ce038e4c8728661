"""Removing repeated records, with the keys on disk so that memory stays flat.

Only a 128-bit hash of each key is stored, so rows stay small and no personal data reaches the disk.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from hashlib import blake2b
from itertools import count
from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.declaration import Example, declare
from rowlift.catalog.parameters import Default
from rowlift.catalog.values import FieldName
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid
from rowlift.model.spelling.nanoseconds import nanoseconds_of
from rowlift.model.spelling.numbers import written
from rowlift.model.types import Row
from rowlift.steps.state import KeyedState
from rowlift.steps.transforms.common import field_of

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Dedupe(TypedDict):
    fields: Annotated[
        tuple[FieldName, ...], "The fields that make the key. By default, all.", Default(None)
    ]
    keep: Annotated[Literal["first", "last"], "Which record of each key stays.", Default("first")]


def _canonical(value: Any) -> Any:
    """A form whose `repr` is the same exactly for equal values, except that true is not 1."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, (float, Decimal)):
        return _number(Decimal(written(value)) if isinstance(value, float) else value)
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, (list, tuple)):
        return [_canonical(item) for item in value]
    if isinstance(value, (datetime, time, timedelta)):
        return _moment(value), nanoseconds_of(value)
    if isinstance(value, (set, frozenset)):
        return "set", sorted(repr(_canonical(item)) for item in value)
    # A NumPy array's `repr` leaves out items and digits.
    if hasattr(value, "tolist"):
        return _canonical(value.tolist())
    # A plain object's `repr` has only its address, which another object may reuse.
    if hasattr(value, "__dict__") and " at 0x" in repr(value):
        return type(value), _canonical(vars(value))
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


def _digest(row: Row, fields: tuple[str, ...] | None) -> bytes:
    key = _canonical(row if fields is None else [field_of(row, name) for name in fields])
    return blake2b(repr(key).encode(), digest_size=16).digest()


def _with_state(config: Dedupe) -> dict[str, Any]:
    state = KeyedState("dedupe", config["fields"])
    return {**config, "state": state, "observed": count(), "asked": count()}


def _observe(row: Row, config: dict[str, Any]) -> None:
    """Note the position of each key's last record."""
    # A record without the key is rejected when its turn comes.
    with suppress(Invalid):
        config["state"].put(_digest(row, config["fields"]), next(config["observed"]))


def _observer(config: dict[str, Any]) -> Callable[..., None] | None:
    return _observe if config["keep"] == "last" else None


def dedupe(row: Row, config: dict[str, Any]) -> Any:
    """Keep one record for each key, in input order. The others count as filtered.

    Numbers compare by value, and nulls equal each other. A record that lacks a key field is
    rejected. Keeping the last needs the whole input before anything is written. Under the server
    and on a broker, the keys are saved, and so outlast a restart.
    """
    key, state, message = _digest(row, config["fields"]), config["state"], CURRENT.message
    if config["keep"] == "last":
        position = next(config["asked"])
        return (state.get(key) or 0) <= position
    if state.add(key, message.id if message else 0):
        return True
    # Keep a replay of the key's first message, which a later step had rejected.
    return bool(message and message.replayed and state.get(key) == message.id)


_A, _B, _C = {"id": 1, "n": "a"}, {"id": 2, "n": "b"}, {"id": 1, "n": "c"}
ENTRIES = [
    declare(
        "dedupe",
        "filter",
        dedupe,
        Example("The first of each id", [_A, _B, _C], {"fields": ["id"]}, [_A, _B]),
        Example("The last of each id", [_A, _B, _C], {"fields": ["id"], "keep": "last"}, [_B, _C]),
        Example("Whole records", [_A, _C, _A], gives=[_A, _C]),
        setup=_with_state,
        keyed=True,
        observer=_observer,
    )
]
