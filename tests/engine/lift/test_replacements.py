"""A program that replaces a standard function gets its own, lifted or not."""

import builtins
import functools
import math
import re
import sys
from unittest.mock import patch

import pytest

from rowlift.engine.analysis.replacements import MODULES, replaced, watched
from rowlift.engine.lift.primitives import load_primitives
from rowlift.engine.lift.registry import PURE


def test_every_function_that_the_lifter_knows_is_watched():
    load_primitives()
    members = {id(getattr(it, name)) for it in map(__import__, MODULES) for name in watched(it)}
    for key in PURE:
        package = str(getattr(key, "__module__", None)).lstrip("_")
        if package in sys.stdlib_module_names and "." not in key.__qualname__:
            assert id(key) in members, key
    assert replaced() == {}


@pytest.mark.parametrize(
    ("module", "name", "other"),
    [
        (math, "floor", math.ceil),
        (math, "pow", pow),
        (re, "match", re.search),
        (re, "sub", functools.wraps(re.sub)(lambda *_: "")),
        (builtins, "round", functools.partial(round, ndigits=1)),
    ],
)
def test_a_replacement_is_found_however_it_is_named(module, name, other):
    with patch.object(module, name, other):
        found = replaced()
    assert found == {(module.__name__, name): other}


@pytest.mark.parametrize(
    ("top", "result", "expected"),
    [
        ("import builtins; builtins.round = lambda it, *_: int(it + 0.5)", "round(x)", 3),
        ("import math; math.floor = math.ceil", "math.floor(x)", 3),
        ("import re; re.sub = lambda *_: 'mine'", "re.sub('2', '', value)", "mine"),
        ("import string; string.capwords = len", "string.capwords(value)", 3),
    ],
)
def test_top_level_code_that_replaces_one_is_obeyed(folder, top, result, expected):
    folder.write("in.csv", "a\n" + "2.5\n" * 20)
    code = f"{top}\ndef transform(value, row):\n    x = float(value)\n    return {result}"
    folder.pipeline({"fields": {"a": {"code": code}}})
    folder.command("run p.yaml -i in.csv -o out.jsonl --workers 1 --set limits.chunk_bytes=64")
    assert folder.records("out.jsonl") == [{"a": expected}] * 20
