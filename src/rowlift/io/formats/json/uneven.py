"""JSON Lines as one column of nested records, for steps that make new records out of them.

msgspec decodes each line to a struct of the usual `Shape`. A struct drops a key that is new or
repeated, so it stands only if writing it accounts for all of its line. Other lines are decoded as
usual, and the shape learns from them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

import msgspec
import polars as pl

from rowlift.io.formats.json.codec import ENCODER, FAILURES, colons_in
from rowlift.io.formats.json.records import RecordDecoder
from rowlift.io.formats.json.shapes import Shape
from rowlift.io.formats.json.struct_columns import Objects
from rowlift.model.columns import Column, Table
from rowlift.model.columns.codes import BYTES, byte
from rowlift.model.columns.values import TEXT
from rowlift.model.errors import Problem
from rowlift.model.rows import WHOLE
from rowlift.model.types import Row

_Others = dict[int, Problem | None]
_Read = Callable[[bytes, RecordDecoder], tuple[list[Row], _Others]]
"""Decodes lines as usual. It also gives, by number, those that are not records."""

_EXAMPLES = 300
_MOST_ODD_SHARE = 0.3
_SHARE_WORTH_LEARNING = 0.002
_REST_CHUNKS = 15
"""How many chunks pass before a shape is learnt again, after one that did not pay."""
_GATHERED_BYTES = 1 << 18
_WINDOW = 1024


class RecordsColumn:
    """The column `WHOLE`."""

    def __init__(
        self, usual: Column, rows_at: Callable[[pl.Series | None], list[Row]], places: Any = None
    ) -> None:
        self.usual = usual
        """All the records of the chunk, with null for those that have another shape."""
        self.places: pl.Series | None = places
        """Which of them this column has, unless it is all."""
        self._rows_at = rows_at

    def series(self) -> None:
        return None

    def values(self) -> list[Row]:
        return self._rows_at(self.places)

    def take(self, positions: pl.Series) -> RecordsColumn:
        places = positions if self.places is None else self.places[positions]
        return RecordsColumn(self.usual, self._rows_at, places)


class UnevenReader:
    def __init__(self, decoder: RecordDecoder) -> None:
        self._decoder = decoder
        self._shape = Shape(decoder.projection)
        self._decode: Callable[[bytes], Any] | None = None
        self._resting = 0

    def table(self, data: bytes, read: _Read) -> tuple[Table, _Others] | None:
        """The records, and the lines that are none. None if too few have the usual shape."""
        self._resting -= 1
        if self._resting >= 0:
            return None
        with suppress(*FAILURES):
            return self._table(data, read)
        self._shape, self._decode = Shape(self._decoder.projection), None
        self._resting = _REST_CHUNKS
        return None

    def _learn(self, rows: list[Row]) -> Callable[[bytes], Any]:
        if not rows:
            raise ValueError
        self._shape.learn(rows)
        self._decode = msgspec.json.Decoder(self._shape.type()).decode
        return self._decode

    def _table(self, data: bytes, read: _Read) -> tuple[Table, _Others]:
        def rows_in(some: list[bytes]) -> list[Row]:
            return read(b"".join(some), self._decoder)[0]

        if not (decode := self._decode):
            lines = BytesIO(data).readlines()
            decode = self._learn(rows_in(lines[:: len(lines) // _EXAMPLES + 1]))
        source, gatherer, count = BytesIO(data), Objects(self._shape, has_nulls=True), 0
        others: _Others = {}
        odd: dict[int, Row] = {}
        longest = self._surely_sound_up_to(data)
        while lines := source.readlines(_GATHERED_BYTES):
            sound = max(map(len, lines)) <= longest
            if not (structs := self._structs(lines, decode, sound)):
                structs = []
                for number, line in enumerate(lines, count):
                    if found := self._structs([line], decode, sound):
                        structs += found
                        continue
                    rows, unread = read(line, self._decoder)
                    if rows:
                        odd[number - len(others)] = rows[0]
                        structs.append(None)
                    else:
                        others[number] = unread[0]
            gatherer.add(structs)
            count += len(lines)
            if len(odd) > _MOST_ODD_SHARE * max(count, _EXAMPLES):
                raise ValueError
        height, decoded = count - len(others), _decoding(data, others, rows_in)
        usual = gatherer.column(
            lambda: [None if at in odd else row for at, row in enumerate(decoded(None))]
        )
        if len(odd) > _SHARE_WORTH_LEARNING * height:
            self._learn(list(odd.values())[:_EXAMPLES])
        return Table({WHOLE: RecordsColumn(usual, decoded)}, height), others

    def _structs(self, lines: list[bytes], decode: Any, sound: bool) -> list[Any] | None:
        """A struct for each line, if they account for all of the lines."""
        with suppress(*FAILURES):
            structs = list(map(decode, lines))
            written = ENCODER.encode_lines(structs)
            # Writing can only make a line shorter, and so nothing is lost if the sizes are equal.
            whole = sound and len(written) == sum(map(len, lines)) and lines[-1].endswith(b"\n")
            if not whole:
                text = b"".join(lines)
                whole = colons_in(written) == colons_in(text)
                whole = whole and (sound or self._decoder.are_sound(text))
            return structs if whole else None
        return None

    def _surely_sound_up_to(self, data: bytes) -> int:
        """A size up to which no line of the data can be too deep. 0 if some byte is not UTF-8."""
        try:
            codes = pl.Series([data]).cast(TEXT).cast(pl.Binary).cast(BYTES)[0]
        except pl.exceptions.PolarsError:
            return 0
        openers = (codes == byte(ord("{"))) | (codes == byte(ord("[")))
        windows = openers.extend_constant(False, -len(codes) % _WINDOW).reshape((-1, _WINDOW))
        # A line that is too deep has more openers than the limit, and so lies in many windows.
        most: Any = windows.arr.sum().max()
        return int(self._decoder.nesting // max(most, 1) - 1) * _WINDOW


def _decoding(
    data: bytes, others: Mapping[int, object], rows_in: Callable[[list[bytes]], list[Row]]
) -> Callable[[pl.Series | None], list[Row]]:
    """A function that decodes the records at some positions, or all, in the usual way."""

    @cache
    def lines() -> list[bytes]:
        every = BytesIO(data if data.endswith(b"\n") else data + b"\n").readlines()
        return [it for at, it in enumerate(every) if at not in others] if others else every

    return lambda places: rows_in(
        lines() if places is None else list(map(lines().__getitem__, places.to_list()))
    )


reader_for = lru_cache(maxsize=16)(UnevenReader)
