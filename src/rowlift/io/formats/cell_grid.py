"""Records as columns of cell text, less those that cannot be written."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from rowlift.io.formats.cells import cell_text, cell_texts
from rowlift.io.formats.column_limit import limit_keys
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.flow import Shape
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.io.files.output_file import OutputFile

Texts = list[str | None]
Check = Callable[[str, Texts], None]
"""Raises `Invalid` if the format cannot hold these cells in the column of this name."""


class Grid(Struct, frozen=True):
    columns: dict[str, Texts]
    """The columns in order of first appearance. A field that a record lacks is null."""
    height: int
    refused: list[tuple[int, Problem]]


def grid_of(
    rows: list[Row], shape: Shape, options: WriteOptions, check: Check | None = None
) -> Grid:
    def spelled(name: str, values: list[Any]) -> Texts:
        texts = cell_texts(values, options)
        require_encodable(name + "".join(filter(None, texts)), options.encoding)
        if check:
            check(name, texts)
        return texts

    columns: dict[str, Texts] = {}
    failed: set[Any] = set()
    for key, values in _transposed(rows, shape).items():
        try:
            if type(key) is str:
                columns[key] = spelled(key, values)
                continue
        except Invalid:
            pass
        failed.add(key)
    if not failed:
        return Grid(columns, len(rows), [])

    kept, refused = [], []
    for position, row in enumerate(rows):
        name = None
        try:
            renamed = {}
            for key in filter(failed.__contains__, row):
                name = None
                name = _name_of(key, row)
                spelled(name, [row[key]])
                if type(key) is not str:
                    renamed[key] = name
            kept.append({renamed.get(key, key): it for key, it in row.items()} if renamed else row)
        except Invalid as error:
            shown = name and name.encode("utf-8", "backslashreplace").decode()
            refused.append((position, error.under(shown)[0]))
    # Build the columns again, so that a refused record adds none.
    columns = {str.__str__(key): spelled(key, it) for key, it in _transposed(kept, shape).items()}
    return Grid(columns, len(kept), refused)


def require_encodable(text: str, encoding: str) -> None:
    try:
        text.encode(encoding)
    except UnicodeEncodeError as error:
        point = ord(error.object[error.start])
        fix = (
            "it is half of a character"
            if 0xD800 <= point <= 0xDFFF
            else 'choose another "encoding"'
        )
        message = f"U+{point:04X} cannot be written in {encoding}; {fix}"
        raise Invalid.because("encoding", message) from None


def require_header_encodable(names: Iterable[str], file: OutputFile) -> None:
    try:
        require_encodable("".join(names), file.options.encoding)
    except Invalid as error:
        cause, fix = str(error).split("; ")
        raise RunError(f"in the header, {cause}", fix, Place(file.name)) from None


def _name_of(key: object, row: Row) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    name = cell_text(key, WriteOptions()) or ""
    if name in row:
        raise Invalid.because("repeated_key", f'two keys are both written "{name}"; rename one')
    return name


def _transposed(rows: list[Row], shape: Shape) -> dict[Any, list[Any]]:
    if len(set(map(len, rows))) == 1:
        limit_keys(rows[0], shape)
        with suppress(KeyError):
            return {key: list(map(itemgetter(key), rows)) for key in rows[0]}
    keys = dict.fromkeys(chain.from_iterable(rows))
    limit_keys(keys, shape)
    return {key: [row.get(key) for row in rows] for key in keys}
