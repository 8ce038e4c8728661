"""Removing repeated records, with the keys on disk so that memory stays flat.

Only a 128-bit hash of each key is stored, so rows stay small and no personal data reaches the disk.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.declaration import Example, declare
from rowlift.catalog.parameters import Default
from rowlift.catalog.values import FieldName
from rowlift.model.errors import Invalid, RunError
from rowlift.model.types import Row
from rowlift.transforms.common import field_of

_CACHE_KIB = 32 * 1024


class Dedupe(TypedDict):
    fields: Annotated[
        tuple[FieldName, ...], "The fields that make the key. By default, all.", Default(None)
    ]
    keep: Annotated[Literal["first", "last"], "Which record of each key stays.", Default("first")]


def _canonical(value: Any) -> Any:
    """A form whose `repr` is equal for equal values, though true is not 1."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, (float, Decimal)):
        number = Decimal(str(value))
        if not number.is_finite():
            return float(number)
        sign, digits, exponent = number.as_tuple()
        if number == number.to_integral_value() and number.adjusted() < 1000:
            return int(number)
        significant = bytes(digits).rstrip(b"\0")
        return sign, significant, int(exponent) + len(digits) - len(significant)
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC)
    return value


class Keys:
    """For each key, the position of the record that stays."""

    def __init__(self, fields: tuple[str, ...] | None) -> None:
        import hashlib
        import sqlite3

        self._fields, self._hash, self._error = fields, hashlib.blake2b, sqlite3.Error
        self._observed = 0
        # A database with no name is unlinked as it is made, so even a kill leaves nothing behind.
        self._cursor = sqlite3.connect("", isolation_level=None, check_same_thread=False).cursor()
        self._cursor.executescript(
            f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_mode = OFF;"
            "CREATE TABLE keys (hash BLOB PRIMARY KEY, position INTEGER) WITHOUT ROWID; BEGIN"
        )

    def _run(self, statement: str, row: Row, position: int) -> Any:
        if self._fields is None:
            key = _canonical(row)
        else:
            key = [_canonical(field_of(row, name)) for name in self._fields]
        digest = self._hash(repr(key).encode(), digest_size=16).digest()
        try:
            return self._cursor.execute(statement, (digest, position))
        except self._error as error:
            fix = "free some space in the temporary folder, or set TMPDIR to a larger disk"
            raise RunError(f"dedupe cannot store its keys: {error}", fix) from None

    def is_first(self, row: Row, position: int) -> bool:
        return bool(self._run("INSERT OR IGNORE INTO keys VALUES (?, ?)", row, position).rowcount)

    def observe(self, row: Row) -> None:
        self._observed += 1
        # A record without the key is rejected when its turn comes.
        with suppress(Invalid):
            self._run("REPLACE INTO keys VALUES (?, ?)", row, self._observed)

    def is_last(self, row: Row, position: int) -> bool:
        statement = "SELECT 1 FROM keys WHERE hash = ? AND position > ?"
        return self._run(statement, row, position).fetchone() is None


def _with_keys(config: Dedupe) -> dict[str, Any]:
    return {"keys": Keys(config["fields"]), "keep": config["keep"], "position": 0}


def _observe(row: Row, config: dict[str, Any]) -> None:
    config["keys"].observe(row)


def _observer(config: dict[str, Any]) -> Callable[..., None] | None:
    return _observe if config["keep"] == "last" else None


def dedupe(row: Row, config: dict[str, Any]) -> Any:
    """Keep one record for each key, in input order. The others count as filtered.

    Numbers compare by value, and nulls equal each other. A record that lacks a key field is
    rejected. Keeping the last needs the whole input before anything is written.
    """
    config["position"] += 1
    if config["keep"] == "last":
        return config["keys"].is_last(row, config["position"])
    return config["keys"].is_first(row, config["position"])


_A, _B, _C = {"id": 1, "n": "a"}, {"id": 2, "n": "b"}, {"id": 1, "n": "c"}
ENTRIES = [
    declare(
        "dedupe",
        "filter",
        dedupe,
        Example("The first of each id", [_A, _B, _C], {"fields": ["id"]}, [_A, _B]),
        Example("The last of each id", [_A, _B, _C], {"fields": ["id"], "keep": "last"}, [_B, _C]),
        Example("Whole records", [_A, _C, _A], gives=[_A, _C]),
        setup=_with_keys,
        observer=_observer,
    )
]
