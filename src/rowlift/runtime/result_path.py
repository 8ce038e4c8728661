"""Where a transformation puts its result."""

import os

from rowlift.catalog.paths import path_from, shown
from rowlift.model.transformation import Transformation


def result_path(transformation: Transformation, path: str) -> str:
    """The path of the result. If it is the original's place, `path` itself is returned."""
    written = transformation.output_path
    if not written or written == "-":
        return written or path
    target = shown(path_from(transformation.folder, written))
    return path if os.path.realpath(target) == os.path.realpath(path) else target
