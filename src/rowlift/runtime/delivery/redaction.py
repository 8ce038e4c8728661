"""Takes credentials and concealed values out of what a destination says when it fails."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from rowlift.model import secrets
from rowlift.model.errors import Problem

_PRIVATE_NAME = (
    "(?i)pass(word|wd|phrase)|secret|token|credential|authorization|cookie|service_account"
    "|(access|account|api|private|project|storage)_?key|-key"
)
_PRIVATE_PART = (
    r"(?i)://[^/:@\s]*:([^/\s]+)@"
    r"|(?:pass|pwd|secret|token|key|sig|code)\w{0,12} ?= ?'?([^&;'\s]+)"
)
_SHORTEST = 4
"""The shortest credential to hide. Hiding shorter ones would blot out ordinary words."""
_SHORTEST_IN_ENVIRONMENT = 12
_CODE = r"([A-Z][a-z]+){2,}|[A-Z]+(_[A-Z]+)+|(the |its )?(server answered|trigger raised) \w+"
_LEFT_OUT = "(its text is left out, since it may quote a concealed value)"


class Redactor:
    """Hides secrets, and also the credentials that parameters or the environment spell out."""

    def __init__(self, parameters: Iterable[object] = ()) -> None:
        from urllib.parse import quote, unquote

        found = {it for each in parameters for it in _credentials(each, False)}
        found.update(_in_environment())
        forms = {form for it in found for form in (it, unquote(it), quote(it, ""), repr(it)[1:-1])}
        self._forms = sorted((it for it in forms if len(it) >= _SHORTEST), key=len, reverse=True)

    def text(self, text: str) -> str:
        text = storable(secrets.redact(text))
        for form in self._forms:
            text = text.replace(form, secrets.HIDDEN)
        return text

    def problem(self, problem: Problem) -> Problem:
        field = problem.field and self.text(problem.field)
        return Problem(field, storable(problem.code), self.text(problem.message))


def without_answer(cause: str, sink: object) -> str:
    """Leave out the part of a cause that a service or a plugin wrote, since it may echo records.

    rowlift's own connectors put that part after a colon. Error codes at its start are kept.
    """
    if not type(getattr(sink, "wrapped", sink)).__module__.startswith("rowlift."):
        return f"the destination failed {_LEFT_OUT}"
    own, *answer = cause.split(": ")
    system = set(map(os.strerror, errno.errorcode))
    codes = list(takewhile(lambda it: it in system or re.fullmatch(_CODE, it), answer))
    return cause if codes == answer else f"{': '.join([own, *codes])} {_LEFT_OUT}"


def _in_environment() -> Iterator[str]:
    """The credentials that a cloud's client or a plugin may read by itself."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_IN_ENVIRONMENT and not os.path.exists(value):
            if re.search(_PRIVATE_NAME, name):
                yield storable(value)
            elif name.endswith("CONNECTION_STRING"):
                yield from _credentials(value, False)


def _credentials(value: object, private: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _credentials(item, private or bool(re.search(_PRIVATE_NAME, str(key))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _credentials(item, private)
    elif type(value) in (str, int):
        text = storable(str(value))
        parts = [match[1] or match[2] for match in re.finditer(_PRIVATE_PART, text)]
        if private:
            # What follows a scheme, as in `Bearer ...`, may be quoted on its own.
            parts += [text, text.rpartition(" ")[2]]
        yield from (part for part in parts if not secrets.names(part))


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
