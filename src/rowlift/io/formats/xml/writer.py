"""Writes an XML document, with a record on each line."""

from __future__ import annotations

import re
from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct

from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.arrow.json_text import with_text_keys
from rowlift.io.formats.cells import cell_text, line_end_of
from rowlift.io.formats.json.codec import too_deep
from rowlift.io.formats.json.encoding import each_encoded
from rowlift.io.formats.xml.names import TEXT, xml_name
from rowlift.model.errors import Invalid, PipelineError
from rowlift.model.flow import Columnar, Part, Shape
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.model.columns import Table

_DEFAULT_PATH = "records.record"
# A parser changes a bare CR anywhere, and a bare tab or line feed in an attribute.
_IN_TEXT = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_IN_ATTRIBUTE = _IN_TEXT | {'"': "&quot;", "\t": "&#9;", "\n": "&#10;"}
_TEXT_TABLE, _ATTRIBUTE_TABLE = str.maketrans(_IN_TEXT), str.maketrans(_IN_ATTRIBUTE)
_NOT_XML = "\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"
_BARRED = re.compile(f"[{_NOT_XML}\ud800-\udfff]")
_SPECIAL = re.compile('[&<>"\x00-\x1f\ufffe\uffff\ud800-\udfff]').search


class XmlEncoder(Struct, frozen=True):
    tag: str
    options: WriteOptions
    nesting: int

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if not isinstance(records, list) and (data := self._table(cast("Table", records))):
            return Part(PickleBuffer(data), len(records))
        end = line_end_of(self.options)
        lines, refused = each_encoded(
            records, lambda row: f"  {self._element(self.tag, row, self.nesting)}{end}".encode()
        )
        return Part(PickleBuffer(b"".join(lines)), len(lines), refused=refused)

    def _element(self, tag: str, value: Any, room: int) -> str:
        if not isinstance(value, dict):
            if isinstance(value, list | tuple):
                raise Invalid.because(
                    "unwritable", "XML has no list in a list; wrap it in a record"
                )
            return f"<{tag}/>" if value is None else f"<{tag}>{self._text(value)}</{tag}>"
        if room <= 0:
            raise too_deep(self.nesting)
        attributes, content = "", []
        for key, item in value.items():
            if type(key) is not str:
                return self._element(tag, with_text_keys(value), room)
            try:
                if key[:1] == "@" and key != "@":
                    if item is not None:
                        attributes += f' {xml_name(key[1:])}="{self._text(item, _ATTRIBUTE_TABLE)}"'
                elif key == TEXT:
                    content.append(self._text(item))
                elif type(item) is str and not _SPECIAL(item):
                    content.append(f"<{(name := xml_name(key))}>{item}</{name}>")
                elif isinstance(item, list | tuple):
                    content += [self._element(xml_name(key), it, room - 1) for it in item]
                else:
                    content.append(self._element(xml_name(key), item, room - 1))
            except Invalid as invalid:
                raise Invalid(*invalid.under(key)) from None
        return f"<{tag}{attributes}>{''.join(content)}</{tag}>"

    def _text(self, value: Any, escapes: dict[int, str] = _TEXT_TABLE) -> str:
        if not _SPECIAL(text := cell_text(value, self.options) or ""):
            return text
        if found := _BARRED.search(text):
            cause = f"XML cannot hold the character U+{ord(found[0]):04X}; remove it in a step"
            raise Invalid.because("unwritable", cause)
        return text.translate(escapes)

    def _table(self, table: Table) -> bytes | None:
        """What `_element` gives for each row. None if a column needs a look at each value."""
        import polars as pl

        from rowlift.io.formats.text_frame import as_lines, printable

        attributes, content = [], []
        for key, column in table.columns.items():
            series = column.series()
            if series is None or isinstance(series.dtype, pl.List) or key in ("", "@", TEXT):
                return None
            try:
                name = xml_name(key.removeprefix("@"))
                text = printable(column, self.options).cast(pl.String)
            except Invalid:
                return None
            if text.str.contains('[&<>"\x00-\x1f\ufffe\uffff]').any():
                if text.str.contains(f"[{_NOT_XML}]").any():
                    return None
                text = text.str.replace_many(_IN_ATTRIBUTE if key[0] == "@" else _IN_TEXT)
            if key[0] == "@":
                attributes.append(
                    pl.concat_str(pl.lit(f' {name}="'), text, pl.lit('"')).fill_null("")
                )
            else:
                full = pl.concat_str(pl.lit(f"<{name}>"), text, pl.lit(f"</{name}>"))
                content.append(full.fill_null(f"<{name}/>"))
        if not (table.height and table.columns):
            return None
        start, end = pl.lit(f"  <{self.tag}"), pl.lit(f"</{self.tag}>")
        whole = pl.concat_str(start, *attributes, pl.lit(">"), *content, end)
        return as_lines(pl.select(whole), self.options)


class XmlSink(FileSink):
    def __init__(self, file: OutputFile) -> None:
        super().__init__(file)
        names = (file.options.records or _DEFAULT_PATH).split(".")
        if len(names) < 2 or not all(names):
            cause = "output.records must name the root element and the records' element"
            raise PipelineError(cause, f"write it like {_DEFAULT_PATH}")
        *around, tag = map(xml_name, names)
        self.encoder = XmlEncoder(tag, file.options, file.limits.nesting)
        end, opening = line_end_of(file.options), "".join(f"<{it}>" for it in around)
        self._opening = f'<?xml version="1.0" encoding="UTF-8"?>{end}{opening}{end}'.encode()
        self._closing = ("".join(f"</{it}>" for it in reversed(around)) + end).encode()

    def write(self, part: Part) -> None:
        self.file.write(self._opening)
        self._opening = b""
        self.file.write(part.data)

    def finish(self) -> None:
        self.file.write(self._opening + self._closing)


def write(file: OutputFile, shape: Shape) -> XmlSink:
    return XmlSink(file)
