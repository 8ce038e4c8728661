import textwrap

import pytest

from rowlift.io.formats.registry import format_of
from rowlift.model.specs import ReadOptions
from rowlift.model.transformation import Transformation
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.lastmile.existing import transform


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.fixture
def define(folder):
    """Writes `mine.T`, with one method. Its body starts on line 4."""

    def write(signature, body):
        lines = textwrap.indent(textwrap.dedent(body).strip("\n"), " " * 8)
        name, _, arguments = signature.partition("(")
        head = f"import os, pathlib, time\nclass T:\n    def {name}(self, {arguments}:\n"
        folder.write("mine.py", f"{head}{lines}\n")

    return write


@pytest.fixture
def run():
    def run(path, class_name="mine.T", *, plugins=(), timeout=60, read=None, columns=(), **keys):
        format = format_of(path) or "csv"
        options = ReadOptions(**{"format": format, "header": format == "csv"} | (read or {}))
        transformation = Transformation(class_name=class_name, **keys)
        catalog = StandardCatalog(plugins)
        return transform(transformation, path, options, catalog, columns=columns, timeout=timeout)

    return run
