"""Carries a Postgres array of JSON values to a Postgres table, where a list cannot say it all.

A list shows neither which None is JSON's null, nor whether an inner list is a dimension or a JSON
array, nor where the indices start. The source therefore notes such an array's own text among the
row's `json_nulls`, and the sink writes that text if no step has changed the list.
"""

from __future__ import annotations

import re

from rowlift.io.connectors.sql.column_types import NESTED
from rowlift.io.connectors.sql.database import Load
from rowlift.io.formats.json.codec import dumps, loads
from rowlift.model.errors import Problem
from rowlift.model.flow import Part

SEPARATOR = "\x01"
"""Separates a column's name, its value as JSON and its own text. JSON never holds it unescaped."""

_JSON_NULL = re.compile(r'[{,]"\s*null\s*"[,}]')
_EITHER_NULL = (
    "a step changed a list that held JSON's null, so None may be that or SQL's NULL; "
    "remove the nulls in the step, or write to a jsonb column"
)


def selected(column: str) -> str:
    """The SQL for an array as JSON, followed by its own text if that says more."""
    says_more = f"{column}::text ~ 'null|^[[]' OR array_ndims({column}) > 1"
    return f"to_json({column}) || CASE WHEN {says_more} THEN chr(1) || {column}::text ELSE '' END"


def restore(load: Load, index: int, part: Part, source: str) -> None:
    """Give each unchanged array of the load's field its own text, or refuse a doubtful one."""
    field, cells, start = load.fields[index][0], load.block.cells(index), source + SEPARATOR
    for at, (origin, _) in enumerate(part.lineages):
        for note in part.json_nulls.get(origin, ()):
            if (
                not note.startswith(start)
                or not (cell := cells[at])
                or field.kind_at(at) not in NESTED
            ):
                continue
            original, text = note.removeprefix(start).split(SEPARATOR)
            if dumps(loads(original)) == dumps(value := loads(cell)):
                load.values.setdefault(index, list(cells))[at] = text
            elif None in value and _JSON_NULL.search(text):
                load.refused.setdefault(at, Problem(field.name, "lossy", _EITHER_NULL))
