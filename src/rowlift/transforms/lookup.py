"""Replacing a value with what a table in a file gives for it."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any, TypedDict

from rowlift.catalog import Catalog
from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.shipped import shown_at_home, unshipped
from rowlift.catalog.values import FieldName, Path, Word
from rowlift.model.errors import Invalid, PipelineError, Place, RunError, nearest
from rowlift.model.flow import Sample, Wanted
from rowlift.model.rows import snapshot
from rowlift.model.specs import Endpoint, Limits
from rowlift.model.types import Row
from rowlift.transforms.common import choice_with_null, field_of


class Lookup(TypedDict):
    file: Annotated[Path, "The table, in any format that rowlift reads. It is held in memory."]
    key: Annotated[Word, "The table's column to match."]
    value: Annotated[Word, "The table's column to give."]
    field: Annotated[FieldName, "The field to look up, if not this one.", Default(None)]
    missing: Annotated[
        str,
        "What a key that the table lacks gives: null, the field as it was, or a reject.",
        Default("reject"),
        choice_with_null("keep", "reject"),
    ]
    options: Annotated[
        dict[str, Any], "Those of the `file` source, such as `encoding`.", Default({})
    ]


def lookup(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """Look the value up in a file. Null stays null.

    Keys are compared as text, so the number 7 finds the cell `7` and not `007`.
    """
    key = value if config["field"] is None else field_of(row, config["field"])
    if key is None:
        return None
    text = str(key)
    if text in config["table"]:
        return snapshot(config["table"][text]) if config["nested"] else config["table"][text]
    if config["missing"] == "reject":
        raise Invalid.because("lookup", f"the key is not in {config['shown']}")
    return value if config["missing"] == "keep" else None


def _with_table(config: Lookup) -> dict[str, Any]:
    table: dict[str, Any] = {}
    columns: dict[str, None] = {}
    for row in _rows(config):
        columns.update(dict.fromkeys(row))
        if (key := row.get(config["key"])) is not None:
            value = row.get(config["value"])
            if table.setdefault(str(key), value) != value:
                cause = f'finds two values for the key "{key}" in {config["file"]}'
                raise BadParameter("file", cause, "keep one row for each key")
    for parameter, column in ("key", config["key"]), ("value", config["value"]):
        if columns and column not in columns:
            close = nearest(column, columns)
            fix = f'use "{close}"' if close else f"use one of {', '.join(columns)}"
            raise BadParameter(parameter, f'finds no column "{column}" in {config["file"]}', fix)
    nested = any(isinstance(value, list | dict) for value in table.values())
    file = config["file"]
    shown = file if unshipped(file) == file else shown_at_home(file).removeprefix("./")
    return {**config, "table": table, "nested": nested, "shown": shown}


def _rows(config: Lookup) -> Iterator[Row]:
    # The path's secrets have been resolved once already.
    endpoint = Endpoint(parameters={**config["options"], "path": config["file"].replace("$", "$$")})
    try:
        with closing(Catalog().open_source(endpoint, Limits())) as source:
            sample = source.probe(Wanted((config["key"], config["value"])))
            line = sample.first_line
            for chunk in source.chunks():
                if isinstance(chunk, Sample):
                    sample, line = chunk, chunk.first_line
                    continue
                decoded = chunk.decode(columnar=False)
                for original, problem in decoded.unreadable:
                    place = Place(sample.source, line + original.line)
                    raise RunError(problem.message, "correct the row", place)
                records = decoded.records
                yield from records if isinstance(records, list) else records.rows()
                line += decoded.line_count
    except RunError as error:
        raise PipelineError(f"lookup table: {error.cause}", error.fix, error.place) from None


_COUNTRIES = {"file": "countries.csv", "key": "code", "value": "name"}
_FILES = {"countries.csv": "code,name\nDE,Germany\nNO,Norway\n"}
ENTRIES = [
    declare(
        "lookup",
        "field",
        lookup,
        Example("A code to a name", "NO", _COUNTRIES, "Norway", files=_FILES),
        Example("An unknown code", "XX", _COUNTRIES, Rejected("lookup"), files=_FILES),
        Example(
            "Fill this field from another",
            None,
            {**_COUNTRIES, "field": "b"},
            "Germany",
            {"b": "DE"},
            _FILES,
        ),
        setup=_with_table,
    )
]
