"""logfmt: `key=value` pairs, with quotes and Go's escapes around a value that needs them."""

from __future__ import annotations

import json
import re
from collections import Counter
from functools import lru_cache

from rowlift.model.errors import Problem
from rowlift.model.types import Row

_PAIR = re.compile(
    r'[ \t]*+(?:([^ \t="]++)(?:(=)(?:"((?:[^"\\]++|\\.)*+)"|(?!")([^ \t]*+)))?(?![^ \t])|(.+))'
)
"""A key, the sign, a quoted value and a bare one, or else the rest of a line that is no pair."""
_ESCAPE = re.compile(
    r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|x[0-7][0-9a-fA-F]|.)"
)
_ESCAPED = dict(zip('"\\abfnrtv', '"\\\a\b\f\n\r\t\v', strict=True))


def parse(line: str) -> Row | Problem:
    pairs = _PAIR.findall(line)
    if not pairs or not pairs[0][1] or pairs[-1][4]:
        return Problem(None, "no_match", 'expected pairs such as key=value or key="some text"')
    row = {
        key: (_unescaped(quoted) if "\\" in quoted else quoted or bare) if sign else None
        for key, sign, quoted, bare, _ in pairs
    }
    if len(row) < len(pairs):
        ((key, _),) = Counter(key for key, *_ in pairs).most_common(1)
        return Problem(key, "repeated_key", "the line has this key twice")
    return row


def _unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        if len(escape := found[0]) == 2:
            return _ESCAPED.get(escape[1], escape)
        return str(json.loads('"' + escape.replace("\\x", "\\u00") + '"'))

    return _ESCAPE.sub(character, text)


@lru_cache(maxsize=64)
def usual_pattern(keys: tuple[str, ...]) -> re.Pattern[str]:
    """Matches a line with just these keys and no escapes. Each value has two groups."""
    value = r'=(?:"([^"\\]*)"|([^ \t"]*))'
    return re.compile(" ".join(re.escape(key) + value for key in keys))
