"""Turns what a function raised, or wrongly returned, into the reasons for a reject."""

from __future__ import annotations

import os
from datetime import date, datetime
from functools import cache
from signal import SIG_DFL, SIGINT, getsignal
from typing import Any

import rowlift
from rowlift.catalog.shipped import shown_at_home, unshipped
from rowlift.engine.watch import Overtime
from rowlift.model import secrets
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.types import PYTHON_CLASSES, is_exact_as_float

_LONGEST_MESSAGE = 1000


def problems_of(error: BaseException, field: str | None, *, null: bool = False) -> list[Problem]:
    """Turn an exception into problems, or raise it again if it ends the run.

    `null` says that the function's input was null.
    """
    # In a worker, Ctrl-C raises nothing, so that exception can only be the function's own.
    pressed = isinstance(error, KeyboardInterrupt) and getsignal(SIGINT) is not SIG_DFL
    if pressed or isinstance(error, RunError):
        raise error
    if isinstance(error, Invalid):
        return [
            Problem(
                problem.field and secrets.redact(problem.field),
                secrets.redact(str(problem.code)),
                secrets.redact(problem.message),
            )
            for problem in error.under(field)
        ]
    if isinstance(error, Overtime):
        return [Problem(field, "timeout", f"{error}{_where(error)}")]
    # Redact before truncating, which could leave half a secret that is no longer recognised.
    text = secrets.redact(unshipped(_describe(error)))[:_LONGEST_MESSAGE]
    message = text + _where(error)
    if null and "None" in text:
        message += "; the value is null, and `nulls: skip` would leave it alone"
    return [Problem(field, "exception", message)]


def _describe(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        return type(error).__name__


def _where(error: BaseException) -> str:
    place = place_of(error)
    return f" ({place})" if place else ""


def place_of(error: BaseException) -> Place | None:
    """The innermost line of the user's own code, or failing that the outermost of a library's."""
    found, step = None, error.__traceback__
    while step:
        owner = owner_of(step.tb_frame.f_code.co_filename)
        if owner == "user" or (owner == "library" and not found):
            found = step
        step = step.tb_next
    return Place(_shown(found.tb_frame.f_code.co_filename), found.tb_lineno) if found else None


def traceback_of(error: BaseException) -> str:
    """The whole traceback, with its causes, but without rowlift's own frames or any secret."""
    from traceback import StackSummary, TracebackException

    whole = TracebackException.from_exception(error)
    waiting = [whole]
    for it in waiting:
        own = [frame for frame in it.stack if owner_of(frame.filename) != "rowlift"]
        it.stack = StackSummary.from_list(own)
        waiting += filter(None, [it.__cause__, it.__context__, *(it.exceptions or ())])
    return secrets.redact(unshipped("".join(whole.format()))).rstrip()


@cache
def owner_of(file: str) -> str:
    from rowlift.engine.analysis.library import is_library_file

    if file.startswith((os.path.dirname(rowlift.__file__) + os.sep, "<rowlift")):
        return "rowlift"
    return "library" if is_library_file(file) else "user"


_shown = cache(shown_at_home)


def conform(result: Any, old: Any, kind: str, named: bool) -> Any:
    """The result as a value of a field of that kind. `named` says that `returns` gave the kind."""
    expected = PYTHON_CLASSES[kind]
    if type(result).__module__ == "numpy" and getattr(result, "shape", None) == ():
        result = result.item()
    if result is None or _is_a(result, expected):
        return result
    if expected is float and _is_a(result, int) and is_exact_as_float(result):
        return float(result)
    # An exempt step, such as a catalogue entry, has already given this value another type.
    if not named and old is not None and not _is_a(old, expected):
        return result
    found = type(result).__name__
    fix = "" if named else "; set `returns` to change its type"
    raise Invalid.because("type", f"the function returned {found} for a field of type {kind}{fix}")


def _is_a(value: Any, expected: type) -> bool:
    unlike = {int: bool, date: datetime}.get(expected, ())
    return isinstance(value, expected) and not isinstance(value, unlike)
