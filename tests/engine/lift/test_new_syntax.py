"""Syntax and library names that only the newest Python has."""

import re
import sys

import pytest

from rowlift.engine.analysis import analyse
from rowlift.engine.lift import NotLiftable
from rowlift.model.functions import Loaded
from tests.engine.lift.harness import agree, define

pytestmark = pytest.mark.skipif(sys.version_info < (3, 15), reason="it needs Python 3.15")
TEXTS = ["a b", "12", ""]


@pytest.mark.parametrize(
    "result",
    [
        "[*part for part in value.split()]",
        "''.join(*part for part in value.split())",
        "len({*part for part in value.split()})",
        "{**part for part in [{'a': value}, {'b': 1}]}",
        "frozendict(a=1).get(value)",
        "t'{value}'.values[0]",
    ],
)
def test_what_has_no_lifted_form_is_left_to_python(result):
    with pytest.raises(NotLiftable):
        agree(define(f"def transform(value, row): return {result}"), value=TEXTS)


@pytest.mark.parametrize("call", ["re.prefixmatch('a', value)", "A.prefixmatch(value)"])
def test_prefixmatch_lifts(call):
    function = define(f"def transform(value, row): return bool({call})", re=re, A=re.compile("a"))
    assert agree(function, value=TEXTS) == 1


def test_a_lazy_import_hides_no_state():
    function = define("lazy from random import random\ndef transform(value, row): return random()")
    assert analyse([(Loaded(function), "field")])[0].kind == "stateful"
    with pytest.raises(NotLiftable):
        agree(function, value=TEXTS)
