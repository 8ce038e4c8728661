"""Secrets in parameters: `$NAME` as a whole value, or `${NAME}` within one. `$$` is a dollar.

Parameters travel as written, and a process resolves them just before use. It then knows the
values, and passes all that it reports through `redact`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar, cast

from rowlift.model.errors import PipelineError, Place, RowliftError

HIDDEN = "***"

_FOLDER_VARIABLE = "ROWLIFT_SECRETS_DIR"
_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$\$|\A\$({_NAME})\Z|\$\{{({_NAME})\}}")
# A lower-case name counts only after a space, which leaves `?$filter=` in an address alone.
_BARE_REFERENCE = rf"\$\$|\$([A-Z_][A-Z0-9_]*)\b|(?<=\s)\$({_NAME})"
_SHORTEST_FRAGMENT = 6
"""A shorter piece of base64 would match text that has nothing to do with the secret."""
_RUN = 8
"""This many characters of a secret are hidden on their own, since messages quote values in part."""
_COMMON = r"(?:\A[a-z][a-z+]{1,19}://)?(?:127\.0\.0\.1|localhost):?|\A[a-z][a-z+]{1,19}://"
"""Parts of an address that are not secret, and that are common in other text."""
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"

_Parameters = TypeVar("_Parameters")
_given: set[str] = set()


def names(parameters: object) -> list[str]:
    """The secrets named at any depth, each once, in written order."""
    found = (match for text in _texts(parameters) for match in _REFERENCE.finditer(text))
    return list(dict.fromkeys(name for match in found if (name := match[1] or match[2])))


def files() -> dict[str, str]:
    """The paths of the secrets that are kept in files, by name."""
    if folder := os.environ.get(_FOLDER_VARIABLE):
        with suppress(OSError):
            found = (name for name in os.listdir(folder) if name.isidentifier())
            return {name: os.path.join(folder, name) for name in found}
    return {}


def without(text: str, values: Iterable[str | None]) -> str:
    """Hide values that `redact` does not know, such as a password that is part of an address."""
    for value in filter(None, values):
        text = text.replace(value, HIDDEN)
    return text


def redacted(error: RowliftError) -> RowliftError:
    """A copy of the error with secrets hidden, for a process that may not know them."""
    return type(error)(redact(error.cause), redact(error.fix), error.place)


def missing(parameters: object) -> list[str]:
    return [name for name in names(parameters) if _look_up(name) is None]


def misspelt(parameters: object) -> list[tuple[str, str]]:
    """Values such as `Bearer $TOKEN`, which name no secret, each with the spelling that does."""

    def braced(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return f"${{{name}}}" if name else match[0]

    return [
        (text, right)
        for text in _texts(parameters)
        if not _REFERENCE.fullmatch(text)
        and (right := re.sub(_BARE_REFERENCE, braced, text)) != text
    ]


def resolve(parameters: _Parameters, place: Place | None = None) -> _Parameters:
    """Copy the parameters with their secrets filled in. A missing one is reported at `place`."""

    def value_of(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not name:
            return "$"
        if (value := _look_up(name)) is None:
            raise PipelineError(
                f"the secret {name} is not set, or is empty",
                f"set that environment variable, or put a file of that name in {_FOLDER_VARIABLE}."
                " For a plain dollar sign, write $$",
                place,
            )
        _given.add(value)
        return value

    return cast(_Parameters, _map_texts(parameters, lambda text: _REFERENCE.sub(value_of, text)))


def redact(text: str) -> str:
    """Hide every value that `resolve` has given in this process: plain, escaped or cut short."""
    if not _given:
        return text
    whole, runs = _telltales(frozenset(_given))
    # All spans are found first, so that hiding one secret cannot break up another.
    spans = [(at, at + len(it)) for it in whole if it in text for at in _occurrences(it, text)]
    spans += [(at, at + _RUN) for at in range(len(text) - _RUN + 1) if text[at : at + _RUN] in runs]
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def given_in(text: str) -> list[str]:
    """The secret values that `resolve` has returned and that occur whole in the text."""
    return [value for value in _given if value.strip() in text]


def spellings(values: Iterable[str]) -> frozenset[bytes]:
    """Each value as it is, escaped or encoded, for finding it whole in data."""
    return frozenset(map(_bytes, _forms(frozenset(values))))


def occur_in(data: bytes) -> bool:
    """Whether the data holds, in any spelling, a value that `resolve` has given."""
    return any(it in data for it in _all_spellings(frozenset(_given)))


_all_spellings = lru_cache(maxsize=1)(spellings)


def printable(text: str) -> str:
    """Hide secrets and escape control characters, other than line feeds and tabs."""
    return re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], redact(text))


def _occurrences(form: str, text: str) -> Iterator[int]:
    start = -1
    while (start := text.find(form, start + 1)) >= 0:
        yield start


def _look_up(name: str) -> str | None:
    """Read a secret. An empty value counts as missing, as CI servers give that for an unset one."""
    if value := os.environ.get(name):
        return value
    if not (folder := os.environ.get(_FOLDER_VARIABLE)):
        return None
    path = os.path.join(folder, name)
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            return re.sub(r"\r?\n\Z", "", file.read()) or None
    except FileNotFoundError:
        return None
    except OSError as error:
        cause, fix = error.strerror, f"check the file's permissions and {_FOLDER_VARIABLE}"
    except UnicodeDecodeError:
        cause, fix = "it is not UTF-8", "save it as UTF-8 text"
    # This is raised outside the `except`, because a decoding error holds the file's bytes.
    raise PipelineError(f"cannot read the secret {name}: {cause}", fix, Place(path))


def _map_texts(value: Any, change: Callable[[str], object]) -> Any:
    if isinstance(value, str):
        return change(value) if "$" in value else value
    if type(value) is dict:
        return {key: _map_texts(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_texts(item, change) for item in value)
    return value


def _texts(parameters: object) -> list[str]:
    texts: list[str] = []
    _map_texts(parameters, texts.append)
    return texts


@lru_cache(maxsize=1)
def _telltales(values: frozenset[str]) -> tuple[list[str], set[str]]:
    """The forms of the secrets to search for whole, and the substrings that reveal the others."""
    forms = _forms(values)
    common = _runs(part for value in values for part in re.findall(_COMMON, value))
    whole = [form for form in forms if len(form) < _RUN or not common.isdisjoint(_runs([form]))]
    return whole, _runs(forms) - common


def _runs(texts: Iterable[str]) -> set[str]:
    return {text[at : at + _RUN] for text in texts for at in range(len(text) - _RUN + 1)}


def _forms(values: frozenset[str]) -> frozenset[str]:
    plain = values | {value.strip() for value in values}
    once = {form for value in plain for form in _escaped(value)}
    # An exception's repr of a value is escaped again when it is written as JSON.
    twice = {form for value in once for form in _escaped(value)}
    encoded = {form for value in plain for form in _encoded(value)}
    return frozenset((plain | once | twice | encoded) - {""})


def _escaped(value: str) -> Iterator[str]:
    import json

    for literal in repr(value)[1:-1], ascii(value)[1:-1], repr(_bytes(value))[2:-1]:
        yield literal
        # Which quotes a literal escapes depends on the text around the value.
        yield re.sub(r"(\\.)|'", lambda match: match[1] or r"\'", literal)
    for ascii_only in True, False:
        yield (literal := json.dumps(value, ensure_ascii=ascii_only)[1:-1])
        yield literal.replace("/", r"\/")
    yield value.replace('"', '""')


def _encoded(value: str) -> Iterator[str]:
    from base64 import b64encode, urlsafe_b64encode
    from html import escape
    from urllib.parse import quote, quote_plus

    data = _bytes(value)
    yield escape(value)
    for url in quote(data), quote(data, ""), quote(data, "%/:?#[]@!$&'()*+,;="), quote_plus(data):
        yield url
        yield re.sub("%..", lambda match: match[0].lower(), url)
    for encode in b64encode, urlsafe_b64encode:
        yield encode(data).decode()
        # Inside longer data, such as `user:password`, a secret may start at any byte of a base64
        # group.
        for offset, first in enumerate((0, 2, 3)):
            fragment = encode(bytes(offset) + data)[first : (offset + len(data)) * 4 // 3]
            if len(fragment) >= _SHORTEST_FRAGMENT:
                yield fragment.decode()


def _bytes(value: str) -> bytes:
    return value.encode("utf-8", "surrogateescape")
