"""The reader of files that are said to be JSON Lines."""

from __future__ import annotations

from collections.abc import Iterator

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.json.decoded import sampled
from rowlift.io.formats.json.layout import chunks_of
from rowlift.model.flow import Chunk, Sample, Wanted


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    return sampled(file, wanted, chunks_of(file, wanted, named_lines=True))
