"""Reads a file of cases, each a title, a YAML text and the whole error that it gives."""

import re
from pathlib import Path

import pytest


def error_cases(path):
    parts = re.split(r"^==== (.*)\n", Path(path).read_text(encoding="utf-8"), flags=re.MULTILINE)
    return [
        pytest.param(text, error.rstrip("\n"), id=title)
        for title, text, error in zip(parts[1::4], parts[2::4], parts[4::4], strict=True)
    ]
