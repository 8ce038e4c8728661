"""The text of Postgres' arrays, ranges and composite values, so that each part can be checked.

Text that is malformed is left as it is, for Postgres to refuse.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from rowlift.io.connectors.sql.fits import Fit

_ELEMENT = re.compile(r'"(?:[^"\\]|\\.)*"|(?:[^{},"\\\s]|\\.)(?:[^{},"\\]|\\.)*', re.DOTALL)
_MEMBER = re.compile(r'((?:"(?:[^"\\]|\\.)*"|\\.|[^,"\\])*),', re.DOTALL)
_RANGE = re.compile(r'[\[(](?:"(?:[^"\\]|\\.)*"|\\.|[^\])"\\])*[\])]', re.DOTALL)
_QUOTED_OR_ESCAPED = re.compile(r'"((?:[^"\\]|\\.|"")*)"|\\(.)', re.DOTALL)
_ESCAPED = re.compile(r'["\\](.)', re.DOTALL)


def in_quotes(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _fitted(fit: Fit, written: str) -> str:
    text = _QUOTED_OR_ESCAPED.sub(lambda it: it[2] or _ESCAPED.sub(r"\1", it[1]), written)
    return written if (kept := fit(text)) == text else in_quotes(kept)


def fit_array(item: Fit, cell: str) -> str:
    def element(found: re.Match[str]) -> str:
        written = found[0].rstrip() if "\\" not in found[0] else found[0]
        return written if written.upper() == "NULL" else _fitted(item, written)

    bounds, brace, rest = cell.partition("{")
    return bounds + brace + _ELEMENT.sub(element, rest)


def fit_members(fits: Sequence[Fit | None], cell: str) -> str:
    """Checks the two bounds of a range, or the attributes of a composite value."""
    text = cell.strip()
    members = _MEMBER.findall(inner := text[1:-1] + ",")
    if len(members) != len(fits) or ",".join([*members, ""]) != inner:
        return cell
    pairs = zip(fits, members, strict=True)
    kept = (_fitted(fit, it) if fit and it else it for fit, it in pairs)
    return text[:1] + ",".join(kept) + text[-1:]


def fit_ranges(each: Fit, cell: str) -> str:
    return _RANGE.sub(lambda found: each(found[0]), cell)
