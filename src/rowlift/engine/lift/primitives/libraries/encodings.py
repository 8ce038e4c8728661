"""Base64 and JSON."""

from functools import partial
from typing import Any

import msgspec
import polars as pl

from rowlift.engine.lift import library
from rowlift.engine.lift.masks import mask_of
from rowlift.engine.lift.objects import map_call, map_except
from rowlift.engine.lift.primitives.libraries.digests import Encoded
from rowlift.engine.lift.registry import TextColumn, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Value, Vec
from rowlift.model.columns.values import TEXT

_URL_SAFE = {"+": "-", "/": "_"}
_STANDARD = {safe: usual for usual, safe in _URL_SAFE.items()}
_decode = msgspec.json.Decoder().decode


def _base64(data: pl.Series, url_safe: bool) -> pl.Series:
    text = data.cast(pl.Binary).bin.encode("base64")
    return text.str.replace_many(_URL_SAFE) if url_safe else text


def _register_base64(prefix: str) -> None:
    url_safe = prefix == "urlsafe_"

    @primitive(f"base64.{prefix}b64encode")
    def encoded(rows: Rows, s: Encoded) -> Value:
        return Vec(bytes, _base64(s.series, url_safe), "ascii")

    @primitive(name := f"base64.{prefix}b64decode")
    def decoded(rows: Rows, s: TextColumn | Encoded) -> Value:
        text = s.series.str.replace_many(_STANDARD) if url_safe else s.series
        data = text.str.decode("base64", strict=False)
        # Python forgives much in Base64, so only the exact encoding of a text is read here.
        exact = mask_of(_base64(data, url_safe) == s.series)
        try:
            usual = Vec(bytes, data.cast(TEXT), "utf8")
        except pl.exceptions.PolarsError:
            return map_call(rows, library.MEMBERS[name], s)
        return map_except(rows, exact, lambda: usual, library.MEMBERS[name], s)


for _prefix in ("", "standard_", "urlsafe_"):
    _register_base64(_prefix)


def _loads(loads: Any, text: str | bytes) -> Any:
    # Whatever msgspec accepts, it reads as `json` does. It refuses more, such as NaN.
    try:
        return _decode(text)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return loads(text)


@primitive("json.loads")
def from_json(rows: Rows, s: TextColumn) -> Value:
    return map_call(rows, partial(_loads, library.MEMBERS["json.loads"]), s)
