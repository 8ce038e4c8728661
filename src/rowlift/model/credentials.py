"""Recognises credentials that are written out in a file, so that an excerpt need not show them.

A line with an error may be no valid YAML, so this goes by its looks. Each hidden character becomes
an asterisk, which keeps a marker under the right column.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

_PRIVATE_NAME = (
    "pass(word|wd|phrase)|secret|token|credential|authorization|cookie|service_account"
    "|(access|account|api|private|project)_?key|[-_]key$|-key|conn_str|^p(ass|wd)$"
)
_MISTYPED = ("password", "token", "secret", "authorization", "serviceaccount", "connstr")
_LONGEST_NAME = 64

_NAME = r"""(?<![\w$-])(?<!\$\{)(?<!://)([\w-]++)["']?(?:[ \t]*+([:=])[ \t]*+|[ \t]++)"""
_QUOTED = r""""((?:[^"\\]|\\.)*+)"?|'((?:[^']|'')*+)'?"""
_PASSWORD_IN_ADDRESS = r"://[^/:@\s]*+:((?:(?!://)\S)+)@"
_IN_QUERY = r"""(?i)[?&;](?:key|sig|signature|code|auth)=([^&;"'\s]+)"""
_AFTER_HOST = r"""(?i)https?://(?:[^/:@\s]*+:(?:(?!://)\S)+@)?+[^/?\s"']*+([^\s"']++)"""
_PIECE = r"(?<=[?&;])\w++=(?=[^=&])|\$\{\w+\}|((?:(?!\$\{)[^/?&;,}\]])++)"
"""One piece of a path or a query. Query names and references to secrets are not captured."""
_REFERENCE = r"(\w+ )?\$(\{\w+\}|[A-Z_][A-Z0-9_]*)|\$[a-z_][a-z0-9_]*"
_OPENS_BLOCK = r"[ \t-]*+([\w-]++):[ \t]*+(?:([|>])[-+\d]*+)?[ \t]*+(?:#.*)?"


@lru_cache(maxsize=1024)
def is_private(name: str) -> bool:
    """Whether a key's name says that its value is a credential."""
    return bool(re.search(_PRIVATE_NAME, name, re.I))


def masked(line: str) -> str:
    """Hides what may be secret in addresses, and the values of keys that name a credential."""
    pieces, done = [], 0
    for start, end in sorted(_private_spans(line)):
        if end > done and not re.fullmatch(_REFERENCE, line[start:end].rstrip()):
            pieces += [line[done:start], "*" * (end - max(start, done))]
            done = end
    return "".join([*pieces, line[done:]])


def masked_lines(lines: Iterable[str]) -> Iterator[str]:
    """Mask the credentials in a document, where a value may stand on the lines under its key."""
    depth, is_text = None, False
    for line in lines:
        text = line.lstrip()
        indent = len(line) - len(text)
        is_under = depth is not None and (indent > depth or not text)
        # A mapping under the key is not a credential. It may be the rule for a field of that name.
        if is_under and (is_text or not re.match(r"[\w-]+:(\s|$)|[{#]", text)):
            yield line[:indent] + "*" * len(text)
            continue
        opening = re.fullmatch(_OPENS_BLOCK, line)
        depth = opening.start(1) if opening and _looks_private(opening[1]) else None
        is_text = bool(opening and opening[2])
        yield masked(line)


def _private_spans(line: str) -> Iterator[tuple[int, int]]:
    if "://" in line:
        for pattern in _PASSWORD_IN_ADDRESS, _IN_QUERY:
            yield from (found.span(1) for found in re.finditer(pattern, line))
        # Any part of a webhook's address may be the token that authorises a post.
        for address in re.finditer(_AFTER_HOST, line):
            pieces = re.compile(_PIECE).finditer(line, *address.span(1))
            yield from (found.span(1) for found in pieces if found[1])
    margin, done = len(line) - len(line.lstrip(" \t-")), 0
    for found in re.finditer(_NAME, line):
        # A name with no colon is a key only at the start of a line, where the colon may be
        # forgotten.
        is_key = found.start() >= done and (found[2] or found.start() == margin)
        if is_key and _looks_private(found[1]) and (span := _value(line, found, margin)):
            done = span[1]
            yield span


def _value(line: str, key: re.Match[str], margin: int) -> tuple[int, int] | None:
    start = key.end()
    if quoted := re.compile(_QUOTED).match(line, start):
        return quoted.span(quoted.lastindex or 0)
    if key[2] == "=":
        # An `=` with spaces around it is an assignment in code, not a `key=value` setting.
        pattern = r"""[^&;"'\s]+""" if line[start - 1] == "=" else None
    elif re.compile(r"\{[\w\"' -]*+:|[|>][-+\d]*+\s*+$").match(line, start):
        pattern = None
    else:
        pattern = ".+" if key.start() == margin else r"(?:\$\{\w+\}|\[[^\]]*+|[^,}])++"
    plain = re.compile(pattern).match(line, start) if pattern else None
    return plain.span() if plain else None


def _looks_private(name: str) -> bool:
    """Whether a name suggests a credential, even if misspelt: a typo often causes the excerpt."""
    return len(name) <= _LONGEST_NAME and (is_private(name) or _is_mistyped(name))


@lru_cache(maxsize=1024)
def _is_mistyped(name: str) -> bool:
    words = re.findall("[a-z]+", name.lower())
    return any(not _slips().isdisjoint(_shortened(it)) for it in (*words, "".join(words)))


@lru_cache(maxsize=1)
def _slips() -> set[str]:
    return {form for word in _MISTYPED for form in _shortened(word)}


def _shortened(word: str) -> set[str]:
    """The word with each letter left out in turn. Words one typo apart share a variant."""
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}
