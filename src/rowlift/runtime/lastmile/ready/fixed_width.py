"""CSV or JSON Lines as fixed-width text."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Default, parameters_of
from rowlift.io.formats.cells import cell_text
from rowlift.io.formats.delimited.records import values_of
from rowlift.io.formats.json.codec import load_record
from rowlift.io.formats.registry import DELIMITED
from rowlift.model.errors import Invalid, RunError
from rowlift.model.specs import WriteOptions
from rowlift.runtime.lastmile.ready.cells import (
    cells_of,
    column_names,
    json_lines,
    positions_of,
    require_fields,
)
from rowlift.runtime.lastmile.records import TextRecords

_SETTINGS = {
    "width": ("[1-9][0-9]{0,5}", "a whole number from 1"),
    "align": ("left|right", "left or right"),
    "pad": (".", "one character"),
}


class FixedWidth(TypedDict):
    header: Annotated[bool, "Whether the first line names the columns.", Default(False)]


class _Column(NamedTuple):
    name: str
    width: int
    right: bool
    pad: str

    def filled(self, text: str) -> str:
        if len(text) > self.width:
            cause = f"{self.name} has {len(text)} characters; raise {self.name}_width"
            raise Invalid.because("overflow", f"{cause} from {self.width}")
        if not self.right:
            return text.ljust(self.width, self.pad)
        # Zeros go after a sign.
        return text.zfill(self.width) if self.pad == "0" else text.rjust(self.width, self.pad)


def _columns(config: dict[str, Any]) -> list[_Column]:
    for option, value in config.items():
        name, _, setting = option.rpartition("_")
        if option == "header":
            continue
        if setting not in _SETTINGS or f"{name}_width" not in config:
            fix = "give each field a NAME_width, and perhaps a NAME_align and a NAME_pad"
            raise BadParameter(option, f'has no use for "{option}"', fix)
        if not re.fullmatch(_SETTINGS[setting][0], value):
            raise BadParameter(option, f"needs {option} to be {_SETTINGS[setting][1]}")
    names = [option.removesuffix("_width") for option in config if option.endswith("_width")]
    if not names:
        raise BadParameter(None, "needs a width for each field", "set one such as id_width: 10")
    return [
        _Column(
            name,
            int(config[f"{name}_width"]),
            config.get(f"{name}_align") == "right",
            config.get(f"{name}_pad", " "),
        )
        for name in names
    ]


def fixed_width(records: TextRecords, config: dict[str, Any]) -> Iterator[str]:
    """Pad each field of CSV or JSON Lines to a width. A value that does not fit is an error.

    `NAME_width` gives a field's width in characters, and these options give the columns' order.
    `NAME_align` is `left` or `right`, and `NAME_pad` is a character, by default a space. A file
    whose columns have no names has its cells taken in that order.
    """
    require_fields(records.options.format)
    columns = _columns(config)
    names = [column.name for column in columns]
    if records.skip_header and records.header is not None:
        yield records.header
    elif config["header"]:
        yield "".join(column._replace(pad=" ").filled(column.name) for column in columns)
    for values in (_from_csv if records.delimited else _from_json)(records, names):
        line = "".join([it.filled(text or "") for it, text in zip(columns, values, strict=True)])
        if "\n" in line or "\r" in line:
            raise Invalid.because("unwritable", "a fixed-width value cannot hold a line break")
        yield line


def _no_width(name: str) -> RunError:
    return RunError(f'the field "{name}" has no width', f"set {name}_width")


def check_columns(config: dict[str, Any], format: str | None, columns: list[str]) -> None:
    require_fields(format)
    names = [column.name for column in _columns(config)]
    if format in DELIMITED:
        _positions(names, columns)
    elif left := [it for it in columns if it not in names]:
        raise _no_width(left[0])


def _positions(names: list[str], header: list[str]) -> list[int]:
    positions = [positions_of(name, header)[0] for name in names]
    for at in set(range(len(header))) - set(positions):
        raise _no_width(header[at])
    return positions


def _from_csv(records: TextRecords, names: list[str]) -> Iterator[Sequence[str | None]]:
    header = column_names(records) or names
    positions = _positions(names, header)
    for record in records:
        if record or len(header) == 1:
            values = values_of(cells_of(record, records, len(header)))
            yield [values[at] for at in positions]


def _from_json(records: TextRecords, names: list[str]) -> Iterator[Sequence[str | None]]:
    options = WriteOptions()
    for record in json_lines(records):
        row = load_record(record.encode())
        texts = [cell_text(row.pop(name, None), options) for name in names]
        for name in row:
            raise _no_width(name)
        yield texts


ENTRIES = [
    declare(
        "FixedWidth",
        "transformation",
        fixed_width,
        parameters=parameters_of(FixedWidth),
        open_ended=True,
        check=_columns,
    )
]
