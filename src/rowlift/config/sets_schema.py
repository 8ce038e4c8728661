"""The JSON Schema of the steps over many records."""

from __future__ import annotations

from typing import Any

from rowlift.config import sets
from rowlift.model.sets import AGGREGATES

Json = dict[str, Any]

_NAME = {"type": ["string", "number", "boolean"]}
_LENGTH = {"type": "string", "examples": ["30s", "1h"]}
_NAMES = {"type": ["string", "number", "boolean", "array", "null"], "items": _NAME}


def _only(keys: tuple[str, ...], properties: Json, description: str, **more: Any) -> Json:
    """An object with the keys that its reader knows. Those without a schema take anything."""
    known = dict.fromkeys(keys, True) | properties
    closed = {"type": "object", "properties": known, "additionalProperties": False}
    return closed | {"description": description, **more}


def set_steps(source: Json, steps: Json) -> Json:
    """`source` and `steps` are the schemas of an input and of a list of steps."""
    measure = _only(
        (*AGGREGATES, *sets.FUNCTION_KEYS),
        dict.fromkeys(AGGREGATES, _NAME),
        "An aggregate with its field, or a function of the group's rows.",
    )
    fields = {"type": "object", "additionalProperties": {"anyOf": [{"const": "count"}, measure]}}
    window = _only(
        sets.WINDOW_KEYS,
        dict.fromkeys(sets.WINDOW_KEYS, _LENGTH) | {"time": _NAME},
        "Windows of a size, which overlap if they start more often, or sessions with a gap.",
        required=["time"],
        oneOf=[{"required": ["size"]}, {"required": ["gap"]}],
    )
    check = _only((*sets.CHECKS, *sets.BOUNDS, "by"), {"by": _NAMES}, "One check.")
    other = _only(("input", "steps"), {"input": source, "steps": steps}, "An input, with steps.")
    join = {
        "with": {"anyOf": [other, source]},
        "missing": {"enum": [*sets.MISSING, None]},
        "many": {"enum": list(sets.MANY)},
    }
    return {
        "aggregate": _only(
            sets.AGGREGATE_KEYS,
            {"by": _NAMES, "window": window, "fields": fields},
            "One record for each group.",
        ),
        "sort": _only(
            sets.SORT_KEYS,
            {"by": _NAMES, "per": _NAMES},
            "Order the records. A minus before a name means descending.",
            required=["by"],
        ),
        "join": _only(sets.JOIN_KEYS, join, "Add the fields of another input.", required=["with"]),
        "expect": {
            "anyOf": [{"type": "array", "items": check}, check],
            "description": "Fail the run unless the whole set of records passes these checks.",
        },
        "sql": {"type": "string", "description": "One DuckDB SELECT over the table input."},
    }
