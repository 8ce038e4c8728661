"""What the hub says: events for the log, and failures as text that holds no credential."""

from __future__ import annotations

import logging
import re
import traceback
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from rowlift.model import secrets
from rowlift.model.errors import Problem, RowliftError

_LOG = logging.getLogger("rowlift")
_PRIVATE_NAME = re.compile(
    "pass(word|wd|phrase)|secret|token|credential|authorization|cookie|service_account"
    "|(access|account|api|private|project)_?key|-key",
    re.I,
)
_PRIVATE_PART = re.compile(
    r"://[^/:@\s]*:([^/\s]+)@|(?:pass|pwd|secret|token|key|sig|code)\w{0,12} ?= ?'?([^&;'\s]+)",
    re.I,
)
_SHORTEST = 4
"""The shortest credential to hide. Hiding shorter ones would blot out ordinary words."""


def log(level: int, event: str, **fields: object) -> None:
    hidden = {key: secrets.redact(it) if isinstance(it, str) else it for key, it in fields.items()}
    _LOG.log(level, event, extra=hidden)


def described(error: BaseException) -> str:
    """An error on one line, without the excerpt of a file, which may show a password."""
    if not isinstance(error, RowliftError):
        return _storable(secrets.redact(f"{type(error).__name__}: {error}"))
    text = f"{error.place}: {error.cause}" if error.place else error.cause
    return _storable(secrets.redact(f"{text} (fix: {error.fix})" if error.fix else text))


def log_fault(error: BaseException, **fields: object) -> None:
    """Log an unexpected error's traceback. The caller masks and shows its message."""
    trace = "".join(traceback.format_tb(error.__traceback__))
    log(logging.ERROR, "internal fault", kind=type(error).__name__, trace=trace, **fields)


class Redactor:
    """Hides secrets, and also the credentials that some parameters spell out."""

    def __init__(self, parameters: Iterable[object] = ()) -> None:
        found = {it for each in parameters for it in _credentials(each, False)}
        forms = {form for it in found for form in (it, unquote(it), quote(it, ""), repr(it)[1:-1])}
        self._forms = sorted((it for it in forms if len(it) >= _SHORTEST), key=len, reverse=True)

    def text(self, text: str) -> str:
        text = _storable(secrets.redact(text))
        for form in self._forms:
            text = text.replace(form, secrets.HIDDEN)
        return text

    def error(self, error: BaseException) -> str:
        return self.text(described(error))

    def problem(self, problem: Problem) -> Problem:
        field = problem.field and self.text(problem.field)
        return Problem(field, _storable(problem.code), self.text(problem.message))


def _credentials(value: object, private: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _credentials(item, private or bool(_PRIVATE_NAME.search(str(key))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _credentials(item, private)
    elif type(value) in (str, int):
        text = _storable(str(value))
        parts = [match[1] or match[2] for match in _PRIVATE_PART.finditer(text)]
        if private:
            # What follows a scheme, as in `Bearer ...`, may be quoted on its own.
            parts += [text, text.rpartition(" ")[2]]
        yield from (part for part in parts if not secrets.names(part))


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
