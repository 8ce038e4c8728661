"""All that can be known to be wrong with a transformation without running user code."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from importlib import import_module
from typing import Final

from rowlift.catalog import Catalog
from rowlift.catalog.declaration import Declaration
from rowlift.catalog.signatures import compiled
from rowlift.io.formats.registry import BINARY
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, RunError, nearest
from rowlift.model.transformation import Transformation
from rowlift.runtime.lastmile.classes import ClassLocation, choose, configured, locate, source_of
from rowlift.runtime.lastmile.orders import refuse_binary

_SPACE: Final = "transformation"


def check(
    transformation: Transformation,
    format: str | None,
    catalog: Catalog,
    *,
    columns: Sequence[str] = (),
) -> None:
    """Raises PipelineError. A secret that is not set is no fault yet.

    `columns` are the fields that the file will have, in order, if they are known.
    """
    found = resolve(transformation, format, catalog) if transformation.enabled else None
    if columns and isinstance(found, Declaration):
        _check_columns(found, transformation, format, list(columns))


def resolve(
    transformation: Transformation, format: str | None, catalog: Catalog
) -> ClassLocation | Declaration:
    """Find the user's class or, failing that, the ready transformer of that name."""
    name = transformation.class_name
    if ready := _ready(transformation, catalog):
        found: ClassLocation | Declaration = ready
        _check_ready(ready, transformation)
        per_record = True
    else:
        found = locate(transformation, catalog.folders) or _refuse_unknown(transformation, catalog)
        methods = _methods(found, name.rpartition(".")[2])
        per_record = transformation.mode == "per-record"
        per_record = per_record if methods is None else choose(transformation, methods)[1]
    if per_record and format in BINARY:
        raise refuse_binary(transformation, format)
    return found


def _ready(transformation: Transformation, catalog: Catalog) -> Declaration | None:
    name = transformation.class_name
    return None if "." in name else next(iter(catalog.entries(_SPACE, name)), None)


def conceals(transformation: Transformation, catalog: Catalog) -> bool:
    """Whether the original holds in plain text what the result hides."""
    entry = _ready(transformation, catalog) if transformation.enabled else None
    return bool(entry and entry.conceals)


def check_set_up(transformation: Transformation, catalog: Catalog) -> None:
    """Raises if a ready transformer refuses the values of its secrets, such as a short key."""
    if (entry := _ready(transformation, catalog)) and entry.setup:
        configured(entry, transformation)


def _check_ready(entry: Declaration, transformation: Transformation) -> None:
    key = transformation.options.get("key")
    if key and not secrets.names(key):
        fix = "put it in an environment variable or a secret's file, and write key: $ITS_NAME"
        raise PipelineError("the key must be a secret", fix, transformation.place)
    with entry.blamed(transformation.place):
        entry.verify(_SPACE, transformation.options, transformation.folder)


def _check_columns(
    entry: Declaration, transformation: Transformation, format: str | None, columns: list[str]
) -> None:
    check_columns = getattr(import_module(entry.location), "check_columns", None)
    options = {name: it for name, it in transformation.options.items() if name != "key"}
    if check_columns and not secrets.names(options):
        try:
            check_columns(entry.configure(_SPACE, options, transformation.folder), format, columns)
        except RunError as error:
            cause = f"{entry.key}: {error.cause}"
            raise PipelineError(cause, error.fix, transformation.place) from None


def _refuse_unknown(transformation: Transformation, catalog: Catalog) -> ClassLocation:
    name = transformation.class_name
    package, _, own = name.rpartition(".")
    files = " or ".join(f"{it.replace('.', '/')}.py" for it in (package, name) if it)
    fix = f"put {files} beside this file or on the plugin path, or install it"
    if close := nearest(own, (entry.key for entry in catalog.entries(_SPACE))):
        fix += f'; or use the ready transformer "{close}"'
    raise PipelineError(f'there is no class "{name}"', fix, transformation.place)


def _methods(location: ClassLocation, name: str) -> list[str] | None:
    """The class's method names, or None unless the source alone shows them all."""
    if (code := source_of(location)) is None:
        return None
    tree: ast.Module = compiled(code, ast.PyCF_ONLY_AST)
    found = [it for it in tree.body if isinstance(it, ast.ClassDef) and it.name == name]
    if len(found) != 1 or found[0].bases or found[0].decorator_list or found[0].keywords:
        return None
    body = [it for it in found[0].body if not isinstance(it, ast.Expr | ast.Pass)]
    names = [it.name for it in body if isinstance(it, ast.FunctionDef)]
    # An assignment, or `__init__`, may add other methods.
    return names if len(names) == len(body) and "__init__" not in names else None
