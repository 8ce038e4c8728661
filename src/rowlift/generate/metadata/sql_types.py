"""A database's name for a type, as the settings of a schema's field."""

from __future__ import annotations

import re
from typing import Any

_TYPES: dict[str, dict[str, Any]] = {
    r"bool(ean)?|(tinyint|bit)\(1\)": {"type": "boolean"},
    r"tinyint.*": {"type": "byte"},
    r"(smallint|int2|smallserial)\b.*": {"type": "short"},
    r"(int|integer|int4|mediumint|serial)\b.*": {"type": "int"},
    r"(bigint|int8|bigserial|long)\b.*": {"type": "long"},
    r"year.*": {"type": "int", "min": 1970, "max": 2037},
    r"(real|float|float4)\b.*": {"type": "float", "precision": 6, "scale": 2},
    r"(double|float8)\b.*": {"type": "double"},
    r"(numeric|decimal|number|money)\b.*": {"type": "decimal"},
    r"date": {"type": "date"},
    r"(timestamp|datetime).*": {"type": "datetime"},
    r"time(tz)?\b.*": {"type": "time"},
    r"bytea|(var)?binary.*|\w*blob": {"type": "bytes"},
    r"n?(var)?char.*|\w*text|string": {"type": "string"},
}


def settings_of(spelt: str) -> dict[str, Any]:
    """Empty for a type that a schema lacks."""
    spelt = spelt.strip().lower()
    settings = dict(next((it for name, it in _TYPES.items() if re.fullmatch(name, spelt)), {}))
    if sizes := re.search(r"\(\s*([0-9]+)\s*(?:,\s*([0-9]+)\s*)?\)", spelt):
        if settings.get("type") in ("string", "bytes"):
            settings["max_length"] = int(sizes[1])
        elif settings.get("type") == "decimal":
            settings |= {"precision": int(sizes[1]), "scale": int(sizes[2] or 0)}
    return settings
