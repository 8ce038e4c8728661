"""Lines of text, such as logs."""

from typing import Annotated, TypedDict

from rowlift.catalog.parameters import ABSENT
from rowlift.catalog.values import Count, Word


class Pattern(TypedDict):
    pattern: Annotated[
        Word,
        "A regular expression whose named groups are a line's fields, or one of `apache`, "
        "`apache-error`, `nginx`, `nginx-error`, `syslog`, `syslog-5424` and `logfmt`.",
        ABSENT,
    ]


class Config(Pattern):
    continuation: Annotated[
        bool | str,
        "Which lines belong to the record above, as a stack trace does: those that start with "
        "this regular expression or, with `true`, those that `pattern` does not match.",
        ABSENT,
    ]
    year: Annotated[
        Count,
        "The year of `syslog` times. By default, the latest that the file's own date allows.",
        ABSENT,
    ]
