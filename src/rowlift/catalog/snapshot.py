"""Imports modules from text that was read earlier, whatever has become of their files since."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType

from rowlift.model.functions import Code

PACKAGE_FILE = "__init__.py"


class _Loader(SourceFileLoader):
    """A package's data files still come from the disk."""

    def __init__(self, name: str, code: Code) -> None:
        super().__init__(name, code.file)
        self._source = code.source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


class _Snapshot:
    """A finder for `sys.meta_path`."""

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
        return spec_from_file_location(name, code.file, loader=_Loader(name, code))


SNAPSHOT = _Snapshot()
