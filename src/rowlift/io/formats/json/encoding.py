"""Records as lines of JSON: in bulk where msgspec is known to be right, and singly where not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from io import BytesIO
from typing import Any

from rowlift.io.formats.json.codec import ENCODER, FAILURES, are_plain, dumps, make_plain
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Columnar
from rowlift.model.rows import column_at

_BATCH = 256
"""Batches this small stay in the processor's cache, and one odd record spoils few others."""

Refused = list[tuple[int, Problem]]
_Within = Mapping[str, Collection[tuple[str, ...]]]


def encode_lines(
    values: list[Any],
    nesting: int,
    computed: Collection[str] | None = None,
    within: _Within | None = None,
) -> tuple[bytes, Refused]:
    """Encode a line for each value that JSON can hold. With `computed`, the values are records."""
    output = BytesIO()
    refused: Refused = []
    for start in range(0, len(values), _BATCH):
        batch = values[start : start + _BATCH]
        if (data := _in_bulk(batch, nesting, computed, within or {})) is not None:
            output.write(data)
            continue
        written, problems = each_encoded(batch, lambda value: dumps(value, nesting) + b"\n")
        output.writelines(written)
        refused += [(start + position, problem) for position, problem in problems]
    return output.getvalue(), refused


def each_encoded(
    values: list[Any] | Columnar, encode: Callable[[Any], bytes]
) -> tuple[list[bytes], Refused]:
    """Encode one value at a time, refusing those for which `encode` raises Invalid."""
    written: list[bytes] = []
    refused: Refused = []
    for position, value in enumerate(values if isinstance(values, list) else values.rows()):
        try:
            written.append(encode(value))
        except Invalid as invalid:
            refused.append((position, invalid.problems[0]))
    return written, refused


def _in_bulk(
    batch: list[Any], nesting: int, computed: Collection[str] | None, within: _Within
) -> bytes | None:
    try:
        data = ENCODER.encode_lines(batch)
        if computed is None:
            if are_plain(batch, nesting):
                return data
            computed = set().union(*batch) if all(type(it) is dict for it in batch) else ()
            if not computed or len(computed) > _BATCH or {str} != set(map(type, computed)):
                return None
        # Rows share their key objects, and a lookup by that same object compares no text.
        names = {key for key in batch[0] if key in computed}.union(computed)
        odd = {
            name
            for name in names
            for keys in within.get(name, [()])
            if len(keys) >= nesting
            or not are_plain(column_at(batch, (name, *keys)), nesting - 1 - len(keys))
        }
        if not odd:
            return data
        copies = list(map(dict, batch))
        for name in odd:
            for copy in copies:
                if name in copy:
                    copy[name] = make_plain(copy[name], nesting - 1)
        return ENCODER.encode_lines(copies)
    except (*FAILURES, TypeError):
        return None
