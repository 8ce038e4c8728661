"""The `transformation` block of an output, a step or a task."""

from __future__ import annotations

import os
from typing import Literal, cast

from msgspec.structs import replace

from rowlift.catalog.document import Node
from rowlift.model import secrets
from rowlift.model.errors import Place
from rowlift.model.transformation import Transformation

_SWITCH = "ROWLIFT_TRANSFORMATIONS"
TRANSFORMATION_KEYS = (
    "className",
    "methodName",
    "mode",
    "outputPath",
    "deleteOriginal",
    "skipHeader",
    "options",
    "enabled",
)

_Mode = Literal["per-record", "whole-file"]


def read_transformation(node: Node | None, folder: str) -> Transformation | None:
    """Read the block. One that names no class is switched off, and still replaces a task's."""
    if node is None or node.is_null:
        return None
    given = {key: it for key, it in node.mapping(TRANSFORMATION_KEYS).items() if not it.is_null}
    texts = {key: it.text() for key, it in given.items() if key != "options"}
    if not texts.get("className"):
        if not node.get("className") and set(given) - {"enabled"} and _enabled(given):
            node.require("className")
        return Transformation(class_name="", enabled=False, place=node.heading)
    options = given["options"].mapping() if "options" in given else {}
    return Transformation(
        class_name=texts["className"],
        method_name=texts.get("methodName") or None,
        mode=_mode(given["mode"]) if "mode" in given else None,
        output_path=texts.get("outputPath") or None,
        delete_original=given["deleteOriginal"].flag() if "deleteOriginal" in given else None,
        skip_header="skipHeader" in given and given["skipHeader"].flag(),
        options={name: value.text() for name, value in options.items()},
        enabled=_enabled(given),
        folder=folder,
        place=given["className"].place,
    )


def _mode(node: Node) -> _Mode:
    lowered = replace(node, content=node.text().lower())
    return cast(_Mode, lowered.choice(("per-record", "whole-file")))


def _enabled(given: dict[str, Node]) -> bool:
    """Whether the block is enabled. `--set` comes first, then the environment, then the file."""
    node = given.get("enabled")
    if os.getenv(_SWITCH) and not (node and node.place.file.startswith("--set ")):
        return _variable(_SWITCH)
    if node is None:
        return True
    # Resolving it as a secret would hide the word "true" in every later message.
    names = secrets.names(node.text())
    if not names or node.text() not in (f"${names[0]}", f"${{{names[0]}}}"):
        return node.flag()
    if not os.getenv(names[0]):
        raise node.error(
            f"the environment variable {names[0]} is not set", "set it to true or false"
        )
    return _variable(names[0])


def _variable(name: str) -> bool:
    place = Place("the environment")
    return Node(os.environ[name], place, key=name, key_place=place).flag()
