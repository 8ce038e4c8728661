"""Checks a pipeline's settings for a folder, and opens it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from rowlift.io.folders.layout import Layout
from rowlift.io.folders.names import PLAIN_KEY
from rowlift.io.folders.sink import FolderSink, no_such_field
from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import PipelineError, Place
from rowlift.model.flow import Shape
from rowlift.model.specs import Limits, WriteOptions


def open_folder(
    path: str, given: Mapping[str, Any], options: WriteOptions, shape: Shape, limits: Limits
) -> FolderSink:
    """`given` holds the fields of `Layout` that the pipeline sets."""
    adds, place = shape.epochs or shape.endless, Place(path)
    layout = Layout(**{"mode": "append" if adds else "replace", **given})
    if adds and layout.mode != "append":
        cause = (
            "an incremental or endless run adds to what earlier runs wrote, so it cannot replace"
        )
        raise PipelineError(cause, "set mode to append, or remove it", place)
    if os.path.lexists(plain := path.rstrip("/") or "/") and not os.path.isdir(plain):
        raise PipelineError("this is a file, where a folder of parts is to go", "move it", place)
    if not (format := FORMATS[options.format or ""]).suffixes or format.plugin:
        cause = f'a folder cannot have parts in the format "{options.format}"'
        raise PipelineError(cause, "use another, such as parquet or csv", place)
    for name in layout.partition_by:
        if shape.fixed and name not in shape.columns:
            raise no_such_field(name, shape.columns, path)
        if not PLAIN_KEY.fullmatch(name):
            cause = f'other tools would misread a folder that is named after the field "{name}"'
            fix = "rename the field, so that it has none of / \\ = % ? * and no _ or . at its start"
            raise PipelineError(cause, fix, place)
    return FolderSink(path, layout, options, shape, limits)
