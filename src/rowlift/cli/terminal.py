"""Text for a terminal, where data must not be able to act as control codes."""

from __future__ import annotations

import click

from rowlift.model.errors import RowliftError
from rowlift.model.secrets import printable

__all__ = ["complain", "counted", "printable"]


def complain(error: RowliftError) -> None:
    click.echo(printable(str(error)), err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
