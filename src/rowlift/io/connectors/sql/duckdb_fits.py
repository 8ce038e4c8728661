"""The values that DuckDB would silently round, cut or guess at."""

from __future__ import annotations

from functools import partial
from math import isinf
from typing import Any

from rowlift.io.connectors.sql import fits
from rowlift.io.connectors.sql.fits import ROUNDS, Fit, lossy
from rowlift.io.formats.arrow.layout import NOTHING, Seen
from rowlift.io.formats.cells import cell_text
from rowlift.io.formats.json.codec import loads
from rowlift.model.specs import WriteOptions

NESTED = ("list", "array", "struct", "map")
_MOMENTS = {
    "date": ("date", False, 6),
    "time": ("time", False, 6),
    "time_ns": ("time", False, 9),
    "time with time zone": ("time", True, 6),
    "timestamp_s": ("datetime", False, 0),
    "timestamp_ms": ("datetime", False, 3),
    "timestamp": ("datetime", False, 6),
    "timestamp_ns": ("datetime", False, 9),
    "timestamp with time zone": ("datetime", True, 6),
}
_LARGEST_FLOAT = 3.4028235e38


def fit(of: Any, kind: str, seen: Seen = NOTHING) -> Fit | None:
    """`of` is the column's type, as DuckDB's client describes it."""
    if of.id.endswith(("int", "integer", "bignum")):
        return None if kind == "long" else fits.whole
    if of.id == "decimal":
        return fits.to_decimal(dict(of.children)["scale"], kind, seen)
    if of.id in ("float", "double"):
        exact = fits.to_float(of.id == "float", kind, seen)
        return exact and partial(_finite, exact, of.id == "float")
    if of.id in _MOMENTS:
        return fits.to_moment(*_MOMENTS[of.id], kind, seen)
    if of.id == "blob":
        return partial(fits.as_bytes, kind)
    if of.id == "interval":
        return fits.interval
    return partial(_nested, of) if of.id in NESTED else None


def _finite(exact: Fit, single: bool, cell: str) -> Any:
    number = fits.number_in(cell)
    if number and (isinf(number) or (single and abs(float(number)) > _LARGEST_FLOAT)):
        raise lossy(ROUNDS)
    return exact(cell)


def _nested(of: Any, cell: str) -> str:
    _check(of, loads(cell))
    return cell


def _check(of: Any, value: Any) -> None:
    """Check each part of a JSON value that is to be cast to this type."""
    parts = dict(of.children) if of.id in NESTED else {}
    if value is None or str(of) == "JSON":
        return
    if of.id == "struct" and isinstance(value, dict):
        for name, inner in value.items():
            if name not in parts:
                raise lossy(f'it has no field "{name}"; add that, or drop it from the record')
            _check(parts[name], inner)
    elif of.id == "map" and isinstance(value, dict):
        for key, inner in value.items():
            _check(parts["key"], key)
            _check(parts["value"], inner)
    elif of.id in ("list", "array") and isinstance(value, list):
        for inner in value:
            _check(parts["child"], inner)
    elif parts:
        raise lossy(f"this is not a {'list' if 'child' in parts else 'record'}")
    elif of.id == "blob":
        raise lossy("it would guess whether this is text or base64; store it in its own column")
    elif check := fit(of, "string"):
        check(cell_text(value, WriteOptions()) or "")
