"""Telling the families of pipeline file apart by their shape."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from rowlift.catalog import document
from rowlift.catalog.document import Node
from rowlift.config import datacater, native
from rowlift.config.limits import read_limits
from rowlift.config.overrides import apply_overrides
from rowlift.model.errors import PipelineError, Place
from rowlift.model.specs import PipelineSpec

Family = Callable[[Node, str], PipelineSpec]
"""Reads a pipeline, given its document and the path of its file."""


def load_pipeline(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> PipelineSpec:
    """Load a pipeline file. Overrides such as `input.encoding=cp1252` apply as if written in it."""
    file = os.fspath(path)
    # The limit on the file's own size has to be known before the file is read.
    limits = read_limits(
        apply_overrides(
            Node({}, Place(file)), [text for text in overrides if text.startswith("limits")]
        ).get("limits")
    )
    return _pipeline(document.read(file, limits.pipeline_bytes), file, overrides)


def load_pipeline_text(text: str, path: str | os.PathLike[str]) -> PipelineSpec:
    """Load unsaved YAML, as if it were the file at `path`."""
    file = os.fspath(path)
    return _pipeline(document.parse(text, file), file, ())


def _pipeline(root: Node, file: str, overrides: Sequence[str]) -> PipelineSpec:
    if root.is_blank:
        raise PipelineError("the file is empty", 'start with "steps:"', Place(file))
    if not root.is_mapping:
        fix = 'a pipeline has "steps:" at its top, with the list of steps under it'
        raise root.error("this is not a pipeline file", fix)
    family = next((family for fits, family in _FAMILIES if fits(root)), native.read_pipeline)
    spec = family(apply_overrides(root, overrides), file)
    return replace(spec, folder=os.path.dirname(file) or ".")


def blank_pipeline(name: str, overrides: Sequence[str] = ()) -> PipelineSpec:
    """A pipeline with no steps, and only what the overrides say."""
    place = Place(name)
    root = apply_overrides(Node({"steps": Node([], place)}, place), overrides)
    return native.read_pipeline(root, name)


def is_data_caterer(root: Node) -> bool:
    return bool(root.get("tasks") or root.get("dataSources")) or any(
        step.get("options")
        or step.get("count")
        or (step.get("type") and step.get("fields"))
        or any(field.get("options") for field in _listed(step, "fields"))
        for step in _listed(root, "steps")
    )


def _listed(node: Node, key: str) -> list[Node]:
    found = node.get(key)
    return found.sequence() if found and found.is_list else []


def _refuse_data_caterer(root: Node, file: str) -> PipelineSpec:
    raise PipelineError(
        "this is a Data Caterer task, plan or unified file, which describes data to generate",
        f"use: rowlift generate {file}",
        Place(file),
    )


_FAMILIES: tuple[tuple[Callable[[Node], object], Family], ...] = (
    (lambda root: root.get("spec"), datacater.read_pipeline),
    (is_data_caterer, _refuse_data_caterer),
)
"""The first family whose test fits reads the file. Anything else is in the native form."""
