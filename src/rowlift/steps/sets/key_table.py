"""Values by key, for `join` and `lookup`: a dict while they are few, and a database beyond that.

Keys that may match share a label. The caller decides which of the entries under a label do match.
"""

from __future__ import annotations

import pickle
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from rowlift.model.spelling.numbers import written
from rowlift.steps.scratch import Scratch
from rowlift.steps.sets.keys import key_of

MOST_BYTES_IN_MEMORY = 96 << 20
_BYTES_FOR_EACH_KEY = 300
"""The memory that an entry's objects take, besides the characters."""
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_LONGEST_NUMBER = 4000
_TABLE = "CREATE TABLE IF NOT EXISTS entries (label BLOB, entry BLOB)"

Entry = tuple[Any, Any]
"""A key and its value."""
Stored = tuple[bytes, bytes]


def label_of(key: Any) -> str:
    """The same text for equal keys, and for a number and its plain spellings. Raises Invalid."""
    if isinstance(key, str):
        if "." not in key or not _PLAIN_NUMBER.fullmatch(key):
            return "0" if key == "-0" else key
        text = key
    elif isinstance(key, int) and key.bit_length() < 3 * _LONGEST_NUMBER:
        return str(int(key))
    elif isinstance(key, float | Decimal):
        if isinstance(key, Decimal) and key.is_finite() and Decimal(float(key)) == key:
            key = float(key)
        number = Decimal(written(key) if isinstance(key, float) and abs(key) < 2**53 else key)
        if abs(number.adjusted()) >= _LONGEST_NUMBER:
            return key_of(key).hex()
        text = f"{number:f}"
    elif type(key).__module__ == "numpy" and getattr(key, "shape", None) == ():
        return label_of(key.item())
    else:
        return key_of(key).hex()
    if "." in text:
        text = text.rstrip("0").removesuffix(".")
    return "0" if text == "-0" else text


def stored(label: str, entry: Entry) -> Stored:
    return label.encode(errors="surrogatepass"), pickle.dumps(entry, 5)


class KeyTable:
    def __init__(self, owner: str, path: str | None = None) -> None:
        """`owner` is named in errors. A table with a `path` is on disk, for others to open too."""
        self._owner, self._bytes = owner, 0
        self.entries: dict[str, list[Entry]] = {}
        """By label, all the entries, unless they are on disk."""
        self._disk = None if path is None else Scratch(owner, _TABLE, path)

    @property
    def on_disk(self) -> bool:
        return self._disk is not None

    def add(self, label: str, key: Any, value: Any) -> None:
        if self._disk:
            self._disk.run("INSERT INTO entries VALUES (?, ?)", stored(label, (key, value)))
            return
        self.entries.setdefault(label, []).append((key, value))
        self._bytes += _BYTES_FOR_EACH_KEY + 2 * len(label) + _size_of(value)
        if self._bytes > MOST_BYTES_IN_MEMORY:
            self._disk, held, self.entries = Scratch(self._owner, _TABLE), self.entries, {}
            self.add_stored(stored(label, it) for label, own in held.items() for it in own)

    def add_stored(self, rows: Iterable[Stored]) -> None:
        assert self._disk
        self._disk.run_many("INSERT INTO entries VALUES (?, ?)", rows)

    def finish(self) -> None:
        # Sorting all the labels once is much quicker than keeping them in order.
        if self._disk:
            self._disk.run("CREATE INDEX labels ON entries (label)", ())
            self._disk.run("COMMIT", ())

    def find(self, label: str) -> Iterable[Entry]:
        """The entries with this label, in the order in which they were added."""
        if not self._disk:
            return self.entries.get(label, ())
        query = "SELECT entry FROM entries WHERE label = ? ORDER BY rowid"
        rows = self._disk.run(query, (label.encode(errors="surrogatepass"),))
        return (pickle.loads(entry) for (entry,) in rows)

    def repeated(self) -> Iterator[Iterable[Entry]]:
        """The entries of each label that has several."""
        if not self._disk:
            return (it for it in self.entries.values() if len(it) > 1)
        query = "SELECT label FROM entries GROUP BY label HAVING count(*) > 1"
        return (self.find(it.decode(errors="surrogatepass")) for (it,) in self._disk.rows(query))


def _size_of(value: Any) -> int:
    if isinstance(value, str):
        return len(value)
    return sum(60 + _size_of(it) for it in value) if type(value) is tuple else len(str(value))
