"""Dates and times to and from text, by the Java pattern letters that schemas use."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.values import Word
from rowlift.model.errors import Invalid
from rowlift.model.types import Row
from rowlift.steps.transforms.common import only_null

_FIX = "write it like dd/MM/yyyy or yyyy-MM-dd HH:mm:ss"


class Parse(TypedDict):
    pattern: Annotated[Word, "Java letters, such as `dd/MM/yyyy HH:mm`."]
    timezone: Annotated[Word, "The zone of a date and time that has no offset.", Default(None)]


def _reader(config: Parse) -> dict[str, Any]:
    from rowlift.model.spelling import faults, moments, patterns

    pattern, zone = config["pattern"], config["timezone"]
    try:
        parser = patterns.parser(pattern)
    except ValueError as error:
        raise BadParameter("pattern", f'cannot use this "pattern": {error}', _FIX) from None
    if zone is not None:
        try:
            moments.offset_in(zone, datetime(2000, 1, 15))
        except (LookupError, ValueError, OSError):
            fix = "use a name such as UTC or Europe/Berlin"
            raise BadParameter("timezone", f'knows no time zone "{zone}"', fix) from None
    if not parser.has_date:
        kind = "time"
    else:
        kind = "datetime" if zone or {"hour", "offset"} & set(parser.letters) else "date"
    return {
        **config,
        "kind": kind,
        "read": getattr(moments, f"to_{kind}"),
        "unfit": faults.Unfit,
    }


def parse_date(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """Read text as a date, a time, or both, whichever the pattern has. Blank text gives null."""
    try:
        if config["kind"] == "date":
            return config["read"](value, config["pattern"], True)
        if config["kind"] == "time":
            return config["read"](value, config["pattern"])
        return config["read"](value, config["pattern"], True, config["timezone"])
    except config["unfit"] as error:
        raise Invalid.because("type", str(error)) from None


class Format(TypedDict):
    pattern: Annotated[Word, "Java letters, such as `d MMM yyyy`."]


def _writer(config: Format) -> dict[str, Any]:
    from rowlift.model.spelling.patterns import formatter

    try:
        return {"write": formatter(config["pattern"])}
    except ValueError as error:
        raise BadParameter("pattern", f'cannot use this "pattern": {error}', _FIX) from None


def format_date(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """Write a date or a time as text."""
    if isinstance(value, (date, time)):
        return config["write"](value)
    return only_null(value, "a date or a time")


_DAY_FIRST = {"pattern": "dd/MM/yyyy"}
ENTRIES = [
    declare(
        "parse-date",
        "field",
        parse_date,
        Example("A date", "31/01/2024", _DAY_FIRST, date(2024, 1, 31)),
        Example(
            "A date and time",
            "2024-01-31 09:30",
            {"pattern": "yyyy-MM-dd HH:mm", "timezone": "UTC"},
            datetime(2024, 1, 31, 9, 30, tzinfo=UTC),
        ),
        Example("An impossible date", "30/02/2024", _DAY_FIRST, Rejected("type")),
        setup=_reader,
        check=_reader,
    ),
    declare(
        "format-date",
        "field",
        format_date,
        Example("Day first", date(2024, 1, 31), _DAY_FIRST, "31/01/2024"),
        Example("A month's name", date(2024, 1, 5), {"pattern": "d MMM yyyy"}, "5 Jan 2024"),
        setup=_writer,
        check=_writer,
    ),
]
