"""A last-mile transformation as data."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from rowlift.model.errors import Place


class Transformation(Struct, frozen=True, kw_only=True):
    class_name: str
    method_name: str | None = None
    mode: Literal["per-record", "whole-file"] | None = None
    """None means whole-file, unless the class can only do the other."""
    output_path: str | None = None
    delete_original: bool | None = None
    """Whether to delete the original. None, for a block that does not say, keeps it."""
    skip_header: bool = False
    options: dict[str, str] = {}
    """The options as written, in which secrets are still `$NAME`."""
    enabled: bool = True
    folder: str = "."
    """Where `output_path` starts, and a place to look for the class."""
    place: Place | None = None


class Transformed(Struct, frozen=True):
    """What a transformation did."""

    class_name: str
    path: str
    """The path of the result."""
    dropped: int = 0
    """Records for which a per-record method returned None."""
    headers_left_out: int = 0
    """How many repeated headers were dropped from a folder whose parts each start with one."""

    def __str__(self) -> str:
        dropped = f", and dropped {self.dropped:,} of its records" if self.dropped else ""
        where = "standard output" if self.path == "-" else self.path
        count = self.headers_left_out
        headers = f", leaving out {count:,} repeated header line{'s' * (count > 1)}"
        return f"{self.class_name} wrote {where}{dropped}{headers if count else ''}"
