"""Replacing a value with what a table in a file gives for it."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.shipped import shown_at_home, unshipped
from rowlift.catalog.values import FieldName, Path, Word
from rowlift.model.errors import Invalid, PipelineError, Place, RunError, nearest
from rowlift.model.flow import Sample, Wanted
from rowlift.model.paths import paths_in, value_at
from rowlift.model.rows import snapshot
from rowlift.model.specs import Endpoint, Limits
from rowlift.model.types import NUMBERS, Row
from rowlift.steps.sets.key_table import KeyTable, label_of
from rowlift.steps.transforms.common import choice_with_null, field_of

_CHUNK_BYTES = 1 << 19


class Lookup(TypedDict):
    file: Annotated[
        Path, "The table, in any format that rowlift reads. A large one waits in `TMPDIR`."
    ]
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

    Equal numbers match, so 7 finds 7.0. A number also matches text that spells it plainly, such
    as `7` or `7.0` but not `007`. Two texts match only if they are the same.
    """
    key = value if config["field"] is None else field_of(row, config["field"])
    if key is None:
        return None
    text = str(key)
    if text in config["by_text"]:
        return config["by_text"][text]
    if config["search"] or not isinstance(key, (str, int)):
        found = _found(key, config)
        if found:
            return snapshot(found[0])
    if config["missing"] == "reject":
        raise Invalid.because("lookup", f"the key is not in {config['shown']}{_hint(key, config)}")
    return value if config["missing"] == "keep" else None


def _as_key(key: Any) -> Any:
    """A number stays as it is, and anything else compares as its text."""
    return key if isinstance(key, NUMBERS) and not isinstance(key, bool) else str(key)


def _found(key: Any, config: dict[str, Any]) -> list[Any]:
    """A list of the key's value, which is empty if the key has none."""
    key = _as_key(key)
    entries = list(config["table"].find(label_of(key)))
    exact = [value for theirs, value in entries if _spelling(theirs) == _spelling(key)]
    if isinstance(key, str):
        return exact[:1] or [value for theirs, value in entries if not isinstance(theirs, str)][:1]
    # A number that several texts spell has a value only if they agree.
    values = exact or [value for _, value in entries]
    return values[:1] if all(it == values[0] for it in values) else []


def _hint(key: Any, config: dict[str, Any]) -> str:
    if isinstance(key, str) and any(config["table"].find(label_of(key))):
        return ", which spells that number otherwise; give the field a number type in a schema step"
    return ""


def _with_table(config: Lookup) -> dict[str, Any]:
    table, file = KeyTable("lookup"), config["file"]
    columns: dict[str, None] = {}
    named = {config["key"], config["value"]}
    for row in _rows(config):
        if not named <= columns.keys():
            columns.update(dict.fromkeys(paths_in(row)))
        if (key := _cell(row, config["key"])) is not None:
            table.add(label_of(key := _as_key(key)), key, _cell(row, config["value"]))
    table.finish()
    for entries in table.repeated():
        values: dict[str, Any] = {}
        for key, value in entries:
            held = values.setdefault(_spelling(key), value)
            if not (held is value or held == value):
                cause = f'finds two values for the key "{key}" in {file}'
                raise BadParameter("file", cause, "keep one row for each key")
    for parameter, column in ("key", config["key"]), ("value", config["value"]):
        if columns and column not in columns:
            close = nearest(column, columns)
            fix = f'use "{close}"' if close else f"use one of {', '.join(columns)}"
            raise BadParameter(parameter, f'finds no column "{column}" in {file}', fix)
    # A plain dict lets the function lift. Any key that it lacks may still be found by a search.
    by_text: dict[str, Any] = {}
    search = table.on_disk
    for label, entries in table.entries.items():
        for key, value in entries:
            if not (nested := isinstance(value, list | dict)):
                by_text[_spelling(key)] = value
            search |= nested or key != label
    shown = file if unshipped(file) == file else shown_at_home(file).removeprefix("./")
    return {**config, "table": table, "by_text": by_text, "search": search, "shown": shown}


def _spelling(key: Any) -> str:
    return key if isinstance(key, str) else label_of(key)


def _cell(row: Row, name: str) -> Any:
    if name in row:
        return row[name]
    try:
        return value_at(row, name)
    except Invalid as invalid:
        raise PipelineError(f"lookup table: {invalid}") from None


def _rows(config: Lookup) -> Iterator[Row]:
    from rowlift.io.connectors.file import open_source

    # Escape `$`, since the path's secrets have been resolved once already.
    endpoint = Endpoint(parameters={**config["options"], "path": config["file"].replace("$", "$$")})
    try:
        with closing(open_source(endpoint, Limits(chunk_bytes=_CHUNK_BYTES))) as source:
            sample = source.probe(Wanted((config["key"], config["value"])))
            line = sample.first_line
            for chunk in source.chunks():
                if isinstance(chunk, Sample):
                    sample, line = chunk, chunk.first_line
                    continue
                try:
                    decoded = chunk.decode(columnar=False)
                except RunError as error:
                    raise error.placed(sample.source, line) from None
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
        stateless=True,
    )
]
