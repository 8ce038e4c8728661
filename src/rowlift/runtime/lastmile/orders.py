"""What the supervisor and the worker of a transformation tell each other."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from rowlift.catalog.paths import shown
from rowlift.engine.watch import IDLE, LOADING, Call
from rowlift.model.errors import PipelineError, Place
from rowlift.model.specs import Limits, ReadOptions
from rowlift.model.transformation import Transformation

Mode = Literal["per-record", "whole-file", "ready"]


class OriginalFile(Struct, frozen=True):
    """What is to be transformed."""

    name: str
    """The path of the file or folder, as the user knows it."""
    parts: tuple[str, ...]
    options: ReadOptions
    limits: Limits = Limits()
    is_folder: bool = False
    """Whether it is a folder. If not, its one part may be an unpublished file at another path."""
    columns: tuple[str, ...] = ()
    """The column names, if the file has no header and its writer knows them."""

    def name_of(self, part: int) -> str:
        return shown(self.parts[part]) if self.is_folder and self.parts else self.name

    def place_of(self, call: Call) -> Place:
        """The place of a call in a task over the whole original, which marks (line, part)."""
        line, part = call
        if part == IDLE or line in (0, LOADING):
            return Place(self.name)
        return Place(self.name_of(part), line)


class Order(Struct, frozen=True):
    original: OriginalFile
    output: str
    """The path to write, in an empty private folder."""
    compression: str | None
    spare: str
    """A second empty private folder, for working files."""
    skip_header: bool


class Done(Struct, frozen=True):
    path: str
    """The path of the result, in the output's folder."""
    dropped: int = 0
    emptied: bool = False
    """Whether nothing is left of the original's records."""
    headers_left_out: int = 0
    """How many headers were dropped from the parts after the first."""


def refuse_binary(transformation: Transformation, format: str | None) -> PipelineError:
    return PipelineError(
        f"{transformation.class_name} works on lines, and the format {format} has none",
        "write a text format, or use a whole-file method",
        transformation.place,
    )
