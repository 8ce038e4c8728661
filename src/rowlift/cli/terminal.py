"""Text for a terminal, where data must not be able to act as control codes."""

from __future__ import annotations

import re

import click

from rowlift import secrets
from rowlift.model.errors import RowliftError

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """With secrets hidden and control characters, other than line feeds and tabs, escaped."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], secrets.redact(text))


def complain(error: RowliftError) -> None:
    click.echo(printable(str(error)), err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
