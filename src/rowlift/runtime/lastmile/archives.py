"""Imports from wheels and zips that list their files but not their folders, as most do."""

from __future__ import annotations

import os
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from zipfile import ZipFile
from zipimport import zipimporter


@cache
def _files(archive: str) -> list[str]:
    with ZipFile(archive) as file:
        return file.namelist()


class _Importer(zipimporter):
    """Finds namespace packages. Before Python 3.14, zipimport needs the folder to have an entry."""

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = super().find_spec(fullname, target)
        folder = self.prefix + fullname.rpartition(".")[2]
        if spec is None and any(it.startswith(f"{folder}/") for it in _files(self.archive)):
            spec = ModuleSpec(fullname, None)
            spec.submodule_search_locations = [os.path.join(self.archive, folder)]
        return spec


def find_namespace_packages(archives: list[str]) -> None:
    sys.path_hooks.insert(0, _Importer)
    for archive in archives:
        sys.path_importer_cache.pop(archive, None)
