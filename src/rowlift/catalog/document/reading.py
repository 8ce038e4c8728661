"""A YAML document from a file or from text."""

from __future__ import annotations

import os

from rowlift.catalog.document.limits import LARGEST, too_large
from rowlift.catalog.document.node import Node
from rowlift.model.errors import PipelineError, Place
from rowlift.model.specs import MIB


def read(path: str | os.PathLike[str], max_bytes: int = LARGEST) -> Node:
    """The one document in a UTF-8 file. A file with none gives a blank node."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            data = bytearray()
            while len(data) <= max_bytes and (more := file.read(MIB)):
                data += more
    except (OSError, ValueError) as error:
        cause = f"cannot read: {getattr(error, 'strerror', None) or error}"
        raise PipelineError(cause, "check the path", Place(name)) from None
    if len(data) > max_bytes:
        raise too_large("the file", max_bytes, Place(name))
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = Place(name, error.object.count(b"\n", 0, error.start) + 1)
        cause = f"the text is not UTF-8 (byte 0x{error.object[error.start]:02X})"
        raise PipelineError(cause, "save the file as UTF-8", place) from None
    return parse(text, name, max_bytes)


def parse(text: str, file: str, max_bytes: int = LARGEST) -> Node:
    """`file` is what errors call the text."""
    # The parser is slow to import, and some commands read no YAML.
    from rowlift.catalog.document.compose import Composer
    from rowlift.catalog.document.syntax import Text

    return Composer(Text(text, file), max_bytes).document()
