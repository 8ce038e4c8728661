import sys
from textwrap import dedent

import pytest


@pytest.fixture(autouse=True)
def in_a_clean_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in "ROWLIFT_PLUGINS", "DATACATER_TRANSFORMS_PATH", "DATACATER_FILTERS_PATH":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def write(tmp_path):
    def save(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(dedent(text))

    return save


@pytest.fixture
def plugin(write):
    """A plugin that gives its own folder's name, unless it has other code."""

    def save(folder, spec, code=None, file="transform.py"):
        write(f"{folder}/spec.yml", spec)
        write(f"{folder}/{file}", code or f"def transform(value, row, config): return {folder!r}")

    return save
