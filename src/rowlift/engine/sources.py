"""A project's modules as they were when a pipeline loaded, for the workers that start later.

Without them, a bad edit would break the version that is meant to keep running.
"""

from __future__ import annotations

import ast
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import invalidate_caches
from importlib.util import resolve_name

from rowlift.catalog.modules import find_module, read_code
from rowlift.catalog.signatures import compiled
from rowlift.catalog.snapshot import PACKAGE_FILE
from rowlift.engine.analysis.library import is_library_file
from rowlift.engine.plan import Plan
from rowlift.model.errors import PipelineError
from rowlift.model.functions import Code, Named


def sources_of(plan: Plan) -> dict[str, Code]:
    """By name, the project's modules that the plan's code imports. It runs none of them."""
    sources: dict[str, Code] = {}
    invalidate_caches()
    for origin in (function.origin for op in plan.ops for function, _ in op.functions):
        if isinstance(origin, Code | Named):
            names = [origin.module] if isinstance(origin, Named) else imports_in(origin, "")
            while names:
                name = names.pop()
                if name and name not in sources and (code := _source(name, origin.folders)):
                    sources[name] = code
                    names += [name.rpartition(".")[0], *imports_in(code, package_of(name, code))]
    return sources


def package_of(name: str, code: Code) -> str:
    return name if os.path.basename(code.file) == PACKAGE_FILE else name.rpartition(".")[0]


def imported_by(node: ast.AST, package: str) -> list[str]:
    """The full names of the modules that a statement imports from. Raises ImportError."""
    if isinstance(node, ast.ImportFrom):
        return [resolve_name("." * node.level + (node.module or ""), package)]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def imports_in(code: Code, package: str) -> list[str]:
    names: list[str] = []
    # Errors are ignored here. Loading the code reports them, if it ever reaches them.
    with suppress(PipelineError, ImportError):
        for node in ast.walk(compiled(code, ast.PyCF_ONLY_AST)):
            names += imported_by(node, package)
            if isinstance(node, ast.ImportFrom):
                names += [f"{names[-1]}.{alias.name}" for alias in node.names]
    return names


def _source(name: str, folders: Sequence[str]) -> Code | None:
    # A name that an installed module also has is loaded under an alias, from the disk.
    if find_module(name.partition(".")[0]) or not (spec := find_module(name, folders)):
        return None
    if spec.origin is None:
        # A worker can forget a namespace package only if that has a file.
        folder = next(iter(spec.submodule_search_locations or ()))
        return Code("", os.path.join(folder, PACKAGE_FILE))
    with suppress(PipelineError):
        if spec.origin.endswith(".py") and not is_library_file(spec.origin):
            return read_code(spec.origin)
    return None
