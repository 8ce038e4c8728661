"""The reader of files that are said to be JSON Lines."""

from __future__ import annotations

from collections.abc import Iterator

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.json.layout import read_json
from rowlift.model.flow import Chunk, Sample, Wanted


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    return read_json(file, wanted, named_lines=True)
