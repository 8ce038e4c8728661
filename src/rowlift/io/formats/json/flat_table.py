"""Flat JSON Lines as a table. Importing this module imports Polars.

Polars' own reader retypes values and invents nulls. So the bytes are cut where values seem to
end, and the table stands only if the keys lie between them and no value loses anything. A wrong
cut therefore costs the attempt and nothing else.
"""

from __future__ import annotations

import json

import msgspec
import polars as pl

from rowlift.io.formats.json.codec import ENCODER, FAILURES
from rowlift.io.formats.json.tables import spells_alike
from rowlift.model.columns import SeriesColumn, Table
from rowlift.model.columns.codes import BYTES, byte, counting, moved, positions, slices
from rowlift.model.columns.values import FLOAT, INT, TEXT

_QUOTE, _COMMA, _SPACE, _BRACE, _LF = b'", }\n'
_TEXTS = msgspec.json.Decoder(str)
_SIDES = ("", '"')
_NO_TEXT = pl.Series([None], dtype=TEXT)


def table_of(data: bytes, classes: dict[str, type]) -> Table | None:
    """Read the lines as a table, or give None unless all have these fields in the same layout."""
    try:
        columns = _columns(data, classes)
    except (*FAILURES, pl.exceptions.PolarsError):
        return None
    return Table(dict(zip(classes, map(SeriesColumn, columns), strict=True)), len(columns[0]))


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


def _columns(data: bytes, classes: dict[str, type]) -> list[pl.Series]:
    first = data[: data.find(b"\n") + 1 or None].decode()
    line_end = "\r\n" if first.endswith("\r\n") else "\n"
    if not data.endswith(b"\n"):
        data += line_end.encode()
    keys = [_as_written(key, first) for key in classes]
    colon = ": " if first.startswith(f"{{{keys[0]}: ") else ":"
    comma = ", " if f", {keys[-1]}:" in first else ","
    joints = [f"{comma if at else '}' + line_end + '{'}{key}{colon}" for at, key in enumerate(keys)]
    whole, width = pl.Series([data]), len(keys)
    codes = whole.cast(BYTES)[0]
    quotes = codes == byte(_QUOTE)
    values, quoted = _cut(data, whole, quotes, _ends(codes, quotes, comma, line_end), joints)
    height = len(quoted) // width
    _require((codes < byte(_SPACE)).sum() == height * len(line_end))
    escapes = b"\\" in data or quotes.sum() != 2 * (len(quoted) + quoted.sum())
    columns, firsts = [], counting(height) * width
    for at, kind in enumerate(classes.values()):
        places = firsts + at
        written, in_quotes = values[places], quoted[places]
        if kind is str:
            texts = _texts(written, in_quotes)
            columns.append(_unescaped(texts) if escapes else texts)
        else:
            _require(not in_quotes.any())
            columns.append(_plain(written, kind))
    return columns


def _as_written(key: str, line: str) -> str:
    plain = ENCODER.encode(key).decode()
    return plain if plain in line else json.dumps(key)


def _ends(codes: pl.Series, quotes: pl.Series, comma: str, line_end: str) -> pl.Series:
    """Where values seem to end: at a comma before a key, and at the last brace of a line."""
    commas, braces = codes == byte(_COMMA), codes == byte(_BRACE)
    # A text may end with a comma, but few keys start with what would follow it.
    opening = quotes & ~moved(commas | braces, -1)
    last = braces & moved(codes == byte(_LF), -len(line_end))
    return positions((commas & moved(opening, -len(comma))) | last)


def _cut(
    data: bytes, whole: pl.Series, quotes: pl.Series, ends: pl.Series, joints: list[str]
) -> tuple[pl.Series, pl.Series]:
    """The values without their quotes, and which values had quotes.

    All columns are done at once, since a pass for each would miss the processor's cache.
    """
    count = len(ends)
    _require(count and not count % len(joints))
    field = counting(count) % len(joints)
    sizes = pl.Series([len(it.encode()) for it in joints], dtype=pl.UInt32)[field]
    opening = sizes.head(1) - joints[0].index("{")
    starts = opening.append(ends.head(-1) + sizes.slice(1)).rechunk()
    quoted = quotes[starts]
    inset = quoted.cast(pl.UInt32)
    starts, stops = starts + inset, ends - inset
    _require((starts <= stops).all() and (stops.head(-1) <= starts.slice(1)).all())
    forms = [
        f"{left}{joint}{right}".encode() for joint in joints for left in _SIDES for right in _SIDES
    ]
    form = field * 4 + moved(quoted, 1, quoted[-1]).cast(pl.UInt32) * 2 + inset
    between = slices(whole, stops.head(-1), starts.slice(1) - stops.head(-1))
    _require((between == pl.Series(forms)[form.slice(1)]).all())
    # The bytes after the last value and before the first must also form one separator.
    _require(data[stops[-1] :] + data[: starts[0]] == forms[form[0]])
    # The cast raises unless the values are UTF-8.
    return slices(whole, starts, stops - starts).cast(TEXT), quoted


def _texts(written: pl.Series, quoted: pl.Series) -> pl.Series:
    if quoted.all():
        return written
    _require((quoted | (written == "null")).all())
    return written.zip_with(quoted, _NO_TEXT)


def _plain(written: pl.Series, kind: type) -> pl.Series:
    """Parse numbers or booleans. They must print as the same text, so that nothing is changed."""
    if (nulls := written == "null").any():
        written = _NO_TEXT.zip_with(nulls, written)
    if kind is bool:
        _require(((trues := written == "true") | (written == "false")).all())
        return trues
    numbers = written.cast(INT if kind is int else FLOAT)
    _require((numbers.cast(TEXT) == written).all() and (kind is int or spells_alike(numbers)))
    return numbers


def _unescaped(texts: pl.Series) -> pl.Series:
    """Decode the texts that hold an escape, and fail on any that holds a bare quote."""
    places = texts.str.contains(r'["\\]').arg_true()
    if places.is_empty():
        return texts
    lines = texts.gather(places).str.join('"\n"').item()
    read = _TEXTS.decode_lines(f'"{lines}"')
    _require(len(read) == len(places))
    return texts.scatter(places, pl.Series(read, dtype=TEXT))
