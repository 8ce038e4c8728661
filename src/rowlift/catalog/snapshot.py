"""Imports modules from text that was read earlier, whatever has become of their files since."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from rowlift.model.functions import Code

PACKAGE_FILE = "__init__.py"


class _Snapshot:
    """Both a finder and a loader, for `sys.meta_path`."""

    def __init__(self) -> None:
        self.sources: Mapping[str, Code] = {}

    def use(self, sources: Mapping[str, Code]) -> None:
        """From now on, this process imports the modules of these names from their given text."""
        self.sources = sources
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if (code := self.sources.get(name)) is None:
            return None
        loader: Any = self
        spec = ModuleSpec(name, loader, origin=code.file)
        spec.has_location = True
        if os.path.basename(code.file) == PACKAGE_FILE:
            spec.submodule_search_locations = [os.path.dirname(code.file)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        code = self.sources[module.__name__]
        exec(compile(code.source, code.file, "exec", dont_inherit=True), vars(module))


SNAPSHOT = _Snapshot()
