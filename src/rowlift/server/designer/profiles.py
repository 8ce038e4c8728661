"""What the heads of a preview's columns say. They count every record, shown or not."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import chain
from typing import Any

Cell = tuple[str, str, str]
"""A field's name, the name of its type, and its text."""

_MOST_TOP_VALUES = 3


def profiles(records: list[list[Cell]]) -> list[dict[str, Any]]:
    """One for each field, in order of first appearance."""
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
