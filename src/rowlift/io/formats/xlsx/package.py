"""The zip file of a workbook, looked over before calamine is given it.

calamine unpacks without limit, holds a sheet as a full grid, and gives some cells a value that
they do not have. This finds all three in one pass over the XML, in flat memory.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from copy import copy
from datetime import timedelta
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile, ZipInfo

from msgspec import Struct

from rowlift.io.files.expansion import check_expansion
from rowlift.io.formats.xlsx.number_formats import Meaning, misleading_styles
from rowlift.model.errors import Place, RunError
from rowlift.model.specs import MIB, Limits

UNPACKED_RECORDS = 16
"""A workbook may unpack to this many times `limits.record_bytes`."""
_CELL_BYTES = 32
_LONG_TEXT = 256
_LONGEST_DURATION = 10_000
"""The longest duration in days. A larger number shown as a time of day is a date after 1927."""

_TAG = rb"<(?:\w+:)?"
_END = rb"</(?:\w+:)?"
_REFERENCE = rb"""\br=["']([A-Z]+)(\d+)"""
_FILLED_COLUMN = re.compile(rb"""r=["']([A-Z]+)\d+["'][^>/]*>""")
_FILLED_ROW = re.compile(rb"""r=["'][A-Z]+(\d+)["'][^>/]*>""")
_ROW_OF_UNPLACED = re.compile(
    rb"""row\s[^>]*?\br=["'](\d+)[^>]*>\s*""" + _TAG + rb"c(?:>|\s(?![^>]*\br=))"
)
_CELL = re.compile(_TAG + rb"c(\s[^>]*)?>")
_FORMULA = re.compile(
    _TAG + rb"f(?:\s[^>]*?)?(?:/>|>([^<]*)" + _END + rb"f>)\s*"
    rb"(?:" + _TAG + rb"v\s*(?:/>|>(0?)" + _END + rb"v>)\s*)?" + _END + rb"c>"
)
_ODD_NUMBER = re.compile(rb"v>(-[\d.Ee+-]+|60(?:\.\d+)?|\d{16,})</")
_NUMBER = rb"(-?\d+\.?\d*(?:[Ee][-+]?\d+)?)</"
_UNDER_A_DAY = rb"0[.<]|[\d.]+[Ee]-"
_SHARED = re.compile(rb"""t=["']s["'][^>]*>\s*""" + _TAG + rb"v>(\d+)")
_SHARED_END = re.compile(_END + rb"si>|" + _TAG + rb"si\s*/>")


class Doubts(Struct):
    """Cells by row and column, from 0, whose XML says more than calamine tells."""

    formulas: dict[int, dict[int, str]] = {}
    """The formulas that have no saved result."""
    numbers: dict[int, dict[int, str]] = {}
    """The text of long integers, and of numbers that are no date if formatted as one."""
    undated: dict[int, dict[int, float | timedelta]] = {}
    """The values of numbers and durations whose format calamine takes for a date's."""


class ZippedParts:
    """The parts of any zipped workbook, under the limits on what they unpack to."""

    def __init__(self, file: IO[bytes], limits: Limits, source: str) -> None:
        self._zip, self._limits, self._source = ZipFile(file), limits, source
        self._most = UNPACKED_RECORDS * limits.record_bytes
        self.parts = {it.filename.replace("\\", "/").lower(): it for it in self._zip.infolist()}
        self._check_sizes()

    def _check_sizes(self) -> None:
        parts = self._zip.infolist()
        size = sum(part.file_size for part in parts)
        if size > self._most:
            raise self._too_large(f"it unpacks to {size // MIB:,} MiB")
        for part in parts:
            check_expansion(part.file_size, part.compress_size, self._limits, self._source)

    def _too_large(self, cause: str) -> RunError:
        return RunError(
            f"{cause}, and the limit is {self._most // MIB:,} MiB",
            f"save it as CSV, or raise limits.record_bytes: the limit is {UNPACKED_RECORDS} "
            "times that",
            Place(self._source),
        )

    def blocks(self, part: ZipInfo, ending: bytes) -> Iterator[bytes]:
        """The part in pieces that end with `ending`, checked against its stated size."""
        longer = copy(part)
        longer.file_size += 1
        size = 0
        held: list[bytes] = []
        with self._zip.open(longer) as stream:
            while data := stream.read(MIB):
                size += len(data)
                before, found, after = data.rpartition(ending)
                if found:
                    yield b"".join([*held, before, found])
                    held = []
                held.append(after)
        if size != part.file_size:
            raise ValueError(f"{part.filename} in it is not of its stated size")
        yield b"".join(held)


class Package(ZippedParts):
    def __init__(self, file: IO[bytes], limits: Limits, source: str) -> None:
        super().__init__(file, limits, source)
        book = next(path for path, kind in self._links("").values() if kind == "officeDocument")
        links, root = self._links(book), self._tree(book)
        self._sheets = {
            it.attrib["name"]: links[next(v for k, v in it.items() if k.endswith("}id"))][0]
            for it in root.iterfind(".//{*}sheets/{*}sheet")
        }
        # A program that cannot calculate saves 0 as each result, and asks Excel to do it.
        calculation = root.find("{*}calcPr")
        asked = calculation is not None and calculation.get("fullCalcOnLoad") in ("1", "true")
        self._placeholders = asked
        styles = [path for path, kind in links.values() if kind == "styles" and path in self.parts]
        misleading = misleading_styles(self._tree(styles[0])) if styles else {}
        self._undated = {it: _cells_in(misleading, it) for it in set(misleading.values())}
        self._text_sizes: list[int] = []
        for path, part in self.parts.items():
            if path.endswith("sharedstrings.xml"):
                for block in self.blocks(part, b"si>"):
                    self._text_sizes += map(len, _SHARED_END.split(block)[:-1])
            elif path.endswith((".xml", ".rels")) and path not in self._sheets.values():
                sum(map(len, self.blocks(part, b">")))

    def _tree(self, path: str) -> ElementTree.Element:
        if path not in self.parts:
            raise ValueError(f"it is a zip file with no {path}")
        return ElementTree.fromstring(b"".join(self.blocks(self.parts[path], b">")))

    def _links(self, path: str) -> dict[str, tuple[str, str]]:
        """The path and the kind of each part that this one refers to, by id."""
        folder, name = posixpath.split(path)
        return {
            it.attrib["Id"]: (
                posixpath.normpath(posixpath.join(folder, it.attrib["Target"])).lstrip("/").lower(),
                it.attrib["Type"].rpartition("/")[2],
            )
            for it in self._tree(posixpath.join(folder, "_rels", f"{name}.rels"))
        }

    def survey(self, sheet: str) -> Doubts:
        """Scan a sheet's XML for doubtful cells.

        Raises RunError if it would need too much memory.
        """
        doubts = Doubts()
        letters: set[bytes] = set()
        rows, text = 0, 0
        long_texts = max(self._text_sizes, default=0) > _LONG_TEXT
        for block in self.blocks(self.parts[self._sheets[sheet]], b"row>"):
            letters.update(_FILLED_COLUMN.findall(block))
            numbers = {*_FILLED_ROW.findall(block), *_ROW_OF_UNPLACED.findall(block)}
            rows = max(rows, 0, *map(int, numbers))
            if long_texts:
                text += sum(self._text_sizes[int(index)] for index in _SHARED.findall(block))
            self._note_formulas(block, doubts, sheet)
            _note_numbers(block, doubts)
            self._note_undated(block, doubts, sheet)
        width = max(map(_column, letters), default=0) + 1
        if (size := rows * width * _CELL_BYTES + text) > self._most:
            extent = f"{rows:,} rows by {width:,} columns"
            raise self._too_large(f'sheet "{sheet}", of {extent}, needs {size // MIB:,} MiB')
        return doubts

    def _note_formulas(self, block: bytes, doubts: Doubts, sheet: str) -> None:
        if b"<f" not in block and b":f" not in block:
            return
        for found in _FORMULA.finditer(block):
            attributes = _attributes_before(block, found.start())
            has_value = b"v" in found[0][found.end(1) - found.start() if found[1] else 0 :]
            empty_text = has_value and re.search(rb"""\bt=["']str""", attributes)
            if empty_text or (found[2] and not self._placeholders):
                continue
            row, column = self._place(attributes, sheet, "formulas with no saved result")
            formula = ElementTree.fromstring(b"<f>=" + (found[1] or b"") + b"</f>").text or ""
            doubts.formulas.setdefault(row, {})[column] = formula

    def _note_undated(self, block: bytes, doubts: Doubts, sheet: str) -> None:
        for meaning, cells in self._undated.items():
            for found in cells.finditer(block):
                number = float(found[1])
                if meaning == "clock" and abs(number) >= _LONGEST_DURATION:
                    continue
                attributes = _attributes_before(block, found.start())
                row, column = self._place(attributes, sheet, "numbers that are formatted as dates")
                doubts.undated.setdefault(row, {})[column] = (
                    number if meaning == "number" else timedelta(milliseconds=round(number * 864e5))
                )

    def _place(self, attributes: bytes, sheet: str, doubt: str) -> tuple[int, int]:
        """A cell's row and column. Raises RunError if the cell does not state them."""
        if not (place := re.search(_REFERENCE, attributes)):
            cause = f'sheet "{sheet}" has {doubt}'
            raise RunError(cause, "open it in a spreadsheet and save it", Place(self._source))
        return int(place[2]) - 1, _column(place[1])


def _cells_in(styles: dict[int, Meaning], meaning: Meaning) -> re.Pattern[bytes]:
    """Finds the number in each cell whose style has this meaning, unless it is a time of day."""
    indices = b"|".join(b"%d" % index for index, it in styles.items() if it == meaning)
    formula = rb"(?:" + _TAG + rb"f\b[^>]*?(?:/>|>[^<]*" + _END + rb"f>)\s*)?"
    start = rb"""s=["'](?:%b)["'][^>/]*>\s*""" % indices + formula + _TAG + rb"v>"
    return re.compile(start + (rb"(?!%b)" % _UNDER_A_DAY if meaning == "clock" else b"") + _NUMBER)


def _note_numbers(block: bytes, doubts: Doubts) -> None:
    for found in _ODD_NUMBER.finditer(block):
        attributes = _attributes_before(block, found.start())
        long = len(found[1]) > 15 and found[1].lstrip(b"-").isdigit()
        formatted = re.search(rb"""\bs=["'][1-9]""", attributes)
        if (long or formatted) and (place := re.search(_REFERENCE, attributes)):
            doubts.numbers.setdefault(int(place[2]) - 1, {})[_column(place[1])] = found[1].decode()


def _attributes_before(block: bytes, position: int) -> bytes:
    """The attributes of the cell that is open at `position`, at most a formula and a value back."""
    for _ in range(4):
        position = max(block.rfind(b"<", 0, position), 0)
        if found := _CELL.match(block, position):
            return found[1] or b""
    return b""


def _column(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
