"""What a line's fields are: the ready patterns, and one of the user's.

The ready patterns can be matched in one pass, with no going back, which Polars does several times
as fast as any other.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from msgspec import Struct

from rowlift.model.errors import PipelineError, nearest

LOGFMT = "logfmt"

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DAY_SECONDS = 86_400
_YEARS_BETWEEN_LEAP_DAYS = 8

_QUOTED = r'[^"\\]*(?:\\.[^"\\]*)*'
_WORD = r'[^ "\\]*(?:\\.[^ "\\]*)*'
_PROTOCOL = r"[A-Z]+/[0-9.]+"
_NAME = r'(?!- )[^ "\[]+'
_ACCESS = (
    r"(?P<client>[^ ]+) (?P<identity>[^ ]+) (?P<user>%s) \[(?P<time>[^\]]+)\] "
    rf'"(?P<method>{_WORD})(?: (?P<path>%s)(?: (?P<protocol>{_PROTOCOL}))?)?" '
    r"(?P<status>[0-9]{3}|-) (?P<bytes>[0-9]+|-)"
    rf'(?: "(?P<referrer>{_QUOTED})" "(?P<agent>{_QUOTED})"(?: (?P<extra>.*[^ ]))?)? *'
)
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}"
_SYSLOG = (
    r"(?:<(?P<priority>[0-9]{1,3})>)?"
    rf"(?P<time>[A-Z][a-z]{{2}} +[0-9]{{1,2}} {_CLOCK}(?:\.[0-9]+)?|[0-9]{{4}}-[^ ]+) "
    r"(?P<host>[^ ]+) "
)
_TAG = r"(?P<program>[^ :\[]+)(?:\[(?P<pid>[^ \]]+)\])?:"


class Pattern(Struct, frozen=True):
    regex: re.Pattern[str]
    usual: re.Pattern[str] | None = None
    """A quicker pattern for most lines. Where it matches, it gives the same fields."""
    dashed: tuple[str, ...] = ()
    """The fields in which `-` stands for null."""
    yearless: bool = False
    """Whether the field `time` may lack its year."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.regex.groupindex)


def _ready() -> dict[str, Pattern]:
    dashed = ("identity", "user", "method", "status", "bytes", "referrer", "agent")
    # Servers do not escape a space in a user's name or in a path. Such a name must follow `-` and
    # hold none, so that a log with an extra field in front is still refused.
    spaced = _ACCESS % (
        f"[^ ]+|(?<= - ){_NAME}(?: {_NAME})+",
        f'{_WORD}(?: (?!{_PROTOCOL}"){_WORD})*',
    )
    access = Pattern(re.compile(spaced), re.compile(_ACCESS % ("[^ ]+", _WORD)), dashed)
    return {
        "apache": access,
        "nginx": access,
        "apache-error": Pattern(
            re.compile(
                r"\[(?P<time>[^\]]+)\] \[(?:(?P<module>[^\]:]*):)?(?P<level>[^\]:]+)\] "
                r"(?:\[pid (?P<pid>[0-9]+)(?::tid (?P<thread>[0-9]+))?\] )?"
                r"(?:\[client (?P<client>[^ ]+)\] )?(?P<message>.*)"
            )
        ),
        "nginx-error": Pattern(
            re.compile(
                rf"(?P<time>[0-9]{{4}}/[0-9]{{2}}/[0-9]{{2}} {_CLOCK}) \[(?P<level>[a-z]+)\] "
                r"(?P<pid>[0-9]+)#(?P<thread>[0-9]+): (?:\*(?P<connection>[0-9]+) )?(?P<message>.*)"
            )
        ),
        "syslog": Pattern(
            re.compile(rf"{_SYSLOG}(?:{_TAG}(?: |$))?(?P<message>.*)"),
            re.compile(rf"{_SYSLOG}{_TAG} (?P<message>.*)"),
            yearless=True,
        ),
        "syslog-5424": Pattern(
            re.compile(
                r"<(?P<priority>[0-9]{1,3})>1 (?P<time>[^ ]+) (?P<host>[^ ]+) (?P<program>[^ ]+) "
                r"(?P<pid>[^ ]+) (?P<message_id>[^ ]+) "
                rf'(?P<data>-|(?:\[[^\]"]*(?:"{_QUOTED}"[^\]"]*)*\])+)(?: \ufeff?(?P<message>.*))?'
            ),
            dashed=("time", "host", "program", "pid", "message_id", "data"),
        ),
    }


@lru_cache(maxsize=64)
def pattern_of(written: str | None) -> Pattern:
    """Raises PipelineError for a pattern that cannot be used."""
    if written is None:
        return Pattern(re.compile("(?P<line>.*)"))
    if (regex := compiled("pattern", written)).groupindex:
        return Pattern(regex)
    if pattern := (ready := _ready()).get(written):
        return pattern
    close = nearest(written, names := [*ready, LOGFMT])
    fix = f"name each field, as in (?P<status>\\d+), or use one of {', '.join(names)}"
    raise PipelineError("input.pattern has no named group", f'use "{close}"' if close else fix)


def compiled(option: str, written: str) -> re.Pattern[str]:
    try:
        return re.compile(written)
    except (re.error, OverflowError, RecursionError) as error:
        fix = "write it as Python's re does, with groups such as (?P<name>...), in single quotes"
        raise PipelineError(f"input.{option} is not a regular expression: {error}", fix) from None


def with_year(time: str, year: int | None, written_at: float) -> str:
    """A time such as `Oct  9 22:14:15` in ISO 8601. Any other text stays as it is."""
    day, _, clock = time.rpartition(" ")
    return f"{date}T{clock}" if (date := _date(day, year, written_at)) else time


@lru_cache(maxsize=1024)
def _date(day: str, year: int | None, written_at: float) -> str | None:
    # The log's clock may be up to a day ahead of this machine's.
    latest = datetime.fromtimestamp(written_at + _DAY_SECONDS)
    recent = range(latest.year, latest.year - _YEARS_BETWEEN_LEAP_DAYS - 1, -1)
    for candidate in [year] if year else recent:
        with suppress(ValueError):
            month, number = day.split()
            date = datetime(candidate, _MONTHS.index(month) + 1, int(number))
            if year or date <= latest:
                return date.date().isoformat()
    return None
