"""The keys and values of `lookup`: a dict while they are few, and a database beyond that."""

import pickle
import re
from decimal import Decimal
from typing import Any

from rowlift.model.spelling.numbers import written
from rowlift.steps.scratch import Scratch

MOST_BYTES_IN_MEMORY = 48 << 20
_BYTES_FOR_EACH_KEY = 150
"""The memory that a dict entry and its two objects take, besides the characters."""
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_LONGEST_NUMBER = 4000
ALIAS = "\0"
"""The prefix of the alias by which a number finds a text with spare zeros, as 1 finds `1.0`."""


def number_text(key: Any) -> str | None:
    """The one spelling that equal numbers share. None unless the key is a number or spells one."""
    if isinstance(key, str):
        text = key if _PLAIN_NUMBER.fullmatch(key) else None
    elif isinstance(key, float | Decimal):
        number = Decimal(written(key)) if isinstance(key, float) else key
        text = f"{number:f}" if abs(number.adjusted()) < _LONGEST_NUMBER else str(number)
    else:
        text = str(key) if type(key) is int else None
    if text and "." in text and "E" not in text:
        text = text.rstrip("0").removesuffix(".")
    return "0" if text == "-0" else text


class DiskTable:
    """A dict on disk, with only the methods that `lookup` uses."""

    def __init__(self, items: dict[str, Any]) -> None:
        table = "CREATE TABLE items (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID"
        self._run = Scratch("lookup", table).run
        for key, value in items.items():
            self.setdefault(key, value)

    def _row(self, key: str) -> Any:
        return self._run("SELECT value FROM items WHERE key = ?", (_bytes(key),)).fetchone()

    def __contains__(self, key: str) -> bool:
        return self._row(key) is not None

    def __getitem__(self, key: str) -> Any:
        return pickle.loads(self._row(key)[0])

    def __delitem__(self, key: str) -> None:
        self._run("DELETE FROM items WHERE key = ?", (_bytes(key),))

    def setdefault(self, key: str, value: Any) -> Any:
        pair = _bytes(key), pickle.dumps(value)
        added = self._run("INSERT OR IGNORE INTO items VALUES (?, ?)", pair).rowcount
        return value if added else self[key]


def _bytes(key: str) -> bytes:
    return key.encode(errors="surrogatepass")


class TableBuilder:
    def __init__(self) -> None:
        self._table: dict[str, Any] | DiskTable = {}
        self._bytes = 0
        self._ambiguous: set[str] = set()
        self.has_numbers = self.has_aliases = self.has_containers = False

    def add(self, key: Any, value: Any) -> bool:
        """Add an entry. Returns False if the key already has another value."""
        if not isinstance(key, str):
            number = number_text(key)
            self.has_numbers |= number is not None
            key = number or str(key)
        elif key.endswith("0") and "." in key and (number := number_text(key)):
            self.has_aliases = True
            if not self._put(ALIAS + number, value):
                self._ambiguous.add(ALIAS + number)
        self.has_containers |= isinstance(value, list | dict)
        return self._put(key, value)

    def _put(self, key: str, value: Any) -> bool:
        if isinstance(self._table, dict):
            self._bytes += _BYTES_FOR_EACH_KEY + len(key) + len(str(value))
            if self._bytes > MOST_BYTES_IN_MEMORY:
                self._table = DiskTable(self._table)
        held = self._table.setdefault(key, value)
        return bool(held is value or held == value)

    def finish(self) -> dict[str, Any] | DiskTable:
        for key in self._ambiguous:
            del self._table[key]
        return self._table
