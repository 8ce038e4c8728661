"""Excel workbooks."""

from contextlib import suppress
from typing import Any

from rowlift.io.formats.moments import from_nanos, parse_nanos
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Wanted
from rowlift.model.types import Row


def restore(record: Row, context: dict[str, Any], wanted: Wanted = Wanted()) -> Row:  # noqa: B008
    """The values of a reject's record as its cells had them. Raises Invalid for an unmended one."""
    for name, (shown, code, message) in context.get("faults", {}).items():
        if record.get(name) == shown and shown not in wanted.null_values(name):
            raise Invalid(Problem(name, code, message))
    row = dict(record)
    for name, kind in context.get("types", {}).items():
        if isinstance(text := row.get(name), str):
            with suppress(ValueError):
                value = from_nanos(kind, parse_nanos(kind, text))
                # An edit that added an offset is left for the pipeline to read.
                if kind != "datetime" or value.isoformat().startswith(text):
                    row[name] = value
    return row
