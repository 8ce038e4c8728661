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
    delete_original: bool = False
    skip_header: bool = False
    options: dict[str, str] = {}
    """As written: secrets are still `$NAME`."""
    enabled: bool = True
    folder: str = "."
    """Where `output_path` starts, and a place to look for the class."""
    place: Place | None = None
