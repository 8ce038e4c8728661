"""DataCater's names for inline code. Resolving one gives its `code` as the function."""

from typing import Annotated, TypedDict

from rowlift.catalog.declaration import Declaration, Example, Use
from rowlift.catalog.parameters import IDLE, parameters_of
from rowlift.catalog.values import Source


class Inline(TypedDict):
    code: Annotated[Source, "It defines the function. `$` has no special meaning here.", IDLE]


def _inline(key: str, use: Use, description: str, example: Example) -> Declaration:
    return Declaration(
        key=key,
        use=use,
        description=description,
        parameters=parameters_of(Inline),
        location=__name__,
        envelope=use in ("record", "filter"),
        examples=(example,),
    )


ENTRIES = [
    _inline(
        "user-defined-transformation",
        "field",
        "Run `transform(value, row)`, as `code` does.",
        Example("Double", 4, {"code": "def transform(value, row): return value * 2"}, 8),
    ),
    _inline(
        "user-defined-record-transformation",
        "record",
        "Run `transform(record)`, where the record has `key`, `value` and `metadata`.",
        Example(
            "Add a field",
            {"a": 1},
            {"code": "def transform(record):\n    record['value']['b'] = 2\n    return record"},
            {"a": 1, "b": 2},
        ),
    ),
    _inline(
        "user-defined-filter",
        "condition",
        "`filter(value, row)` gives a true value.",
        Example("Even", 4, {"code": "def filter(value, row): return value % 2 == 0"}, True),
    ),
    _inline(
        "user-defined-record-filter",
        "filter",
        "`filter(record)` gives a true value, where the record has `key`, `value` and `metadata`.",
        Example(
            "Test a field",
            {"a": 1},
            {"code": "def filter(record): return record['value']['a'] > 1"},
            False,
        ),
    ),
]
