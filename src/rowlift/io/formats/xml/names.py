"""Field names as XML names, with SQL/XML's escapes, such as `first_x0020_name`."""

from __future__ import annotations

import re
from functools import lru_cache
from xml.parsers import expat

from rowlift.model.errors import Invalid

TEXT = "#text"

_ESCAPE = re.compile(r"_x(?![dD][89a-fA-F])([0-9a-fA-F]{4}|0[0-9a-fA-F]{5}|10[0-9a-fA-F]{4})_")
_LIKE_AN_ESCAPE = re.compile("_x[0-9a-fA-F]{4}")


@lru_cache(maxsize=1 << 14)
def local_name(name: str) -> str:
    """The field for a name with a prefix, or with a namespace in braces."""
    local = name.rpartition("}")[2].rpartition(":")[2]
    return _ESCAPE.sub(lambda it: chr(int(it[1], 16)), local)


@lru_cache(maxsize=1 << 14)
def xml_name(field: str) -> str:
    """Raises Invalid if no name can stand for the field."""
    if not field or re.search("[\ud800-\udfff]", field):
        raise Invalid.because("unwritable", f"XML has no name for the key {field!r}; rename it")
    return "".join(
        character
        if _is_name("a" * bool(at) + character) and not _looks_special(field, at)
        else f"_x{ord(character):0{4 if character <= chr(0xFFFF) else 6}X}_"
        for at, character in enumerate(field)
    )


def _looks_special(field: str, at: int) -> bool:
    return (
        bool(_LIKE_AN_ESCAPE.match(field, at)) or field[at] == ":" or (at == 0 and field == "xmlns")
    )


@lru_cache(maxsize=1 << 12)
def _is_name(text: str) -> bool:
    try:
        expat.ParserCreate().Parse(f"<{text}_/>", True)
    except expat.ExpatError:
        return False
    return True
