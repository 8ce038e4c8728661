"""What a preview says of the fields of its records. It counts every record, shown or not."""

from __future__ import annotations

from collections import Counter, defaultdict
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from rowlift.model.paths import paths_in
from rowlift.model.types import Row
from rowlift.server.designer.values import safe_text

Cell = tuple[str, str, str]
"""A field's name, the name of its type, and its text."""

_MOST_TOP_VALUES = 3
_MOST_PATHS = 5000


def profiles(records: list[list[Cell]]) -> list[dict[str, Any]]:
    """A profile of each field, in order of first appearance."""
    types: dict[str, Counter[str]] = defaultdict(Counter)
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for (name, kind, text), count in Counter(chain.from_iterable(records)).items():
        types[name][kind] += count
        if kind != "null":
            values[name][text] += count
    return [
        {
            "name": name,
            "types": [kind for kind, _ in kinds.most_common() if kind != "null"],
            "top": [
                {"text": text, "count": count, "share": count / len(records)}
                for text, count in values[name].most_common(_MOST_TOP_VALUES)
            ],
            "distinct": len(values[name]),
            "nulls": kinds["null"],
            "absent": len(records) - kinds.total(),
        }
        for name, kinds in types.items()
    ]


def field_paths(rows: list[Row]) -> list[str]:
    """Every key and path that these records have, in order of first appearance."""
    found: dict[str, None] = {}
    for row in rows:
        # A function may return a record that contains itself, or has a key too long to print.
        with suppress(RecursionError, ValueError):
            found |= dict.fromkeys(paths_in(row))
    return [safe_text(path) for path in islice(found, _MOST_PATHS)]
