"""Each entry of the table of primitives that takes plain arguments, against CPython."""

import math
import operator
import unicodedata
from inspect import Parameter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.engine.lift.primitives import (
    casing,
    formatting,
    logic,
    lookups,
    numbers,
    sequences,
    splitting,
    text,
    transcendental,
)
from rowlift.engine.lift.values import Const, Value
from tests.engine.lift.harness import (
    FLOATS,
    INTS,
    TEXTS,
    check_call,
    check_primitive,
    entries,
    label,
)
from tests.engine.lift.harness import _column as column

SMALL = st.integers(-6, 12)
PARTS = st.text("ab, é\0$", max_size=2)
SCALARS = st.one_of(st.none(), PARTS, SMALL, st.booleans(), st.sampled_from([1.0, 0.5, math.nan]))
BOUNDS = st.none() | SMALL | INTS
SPECS = st.from_regex(
    r"([*0é]?[<>^=])?[-+ ]?#?0?(1|7|12)?[,_]?(\.(0|1|2|6|14))?[sdf%egx]?", fullmatch=True
)
ARGUMENTS = {
    **dict.fromkeys(["part", "prefix", "suffix", "old", "new", "sep", "chars"], PARTS),
    **dict.fromkeys(["position", "count", "maxsplit", "times", "width"], SMALL),
    **dict.fromkeys(["exponent", "places"], st.integers(-3, 70)),
    "ndigits": st.integers(-18, 24),
    "affixes": st.lists(PARTS, max_size=3).map(tuple),
    "fill": st.sampled_from(["*", "é", "", "ab"]),
    "cut": st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, None, None, -1, 2, 0])),
    "spec": SPECS,
    "form": st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]),
    "span": st.builds(range, SMALL, SMALL),
    "table": st.dictionaries(PARTS.filter(len).map(lambda it: ord(it[0])), st.none() | PARTS),
}


def takes_plain_arguments(entry):
    """The others take the lifter's own values, and are tested through whole functions."""
    return entry.key not in (str.encode, bytes.decode) and all(
        parameter.kind is not Parameter.VAR_POSITIONAL
        and any(kinds or not issubclass(shape, Value) for shape, kinds in entry.forms[name])
        and all(shape is not object and set not in kinds for shape, kinds in entry.forms[name])
        for name, parameter in entry.signature.parameters.items()
    )


MODULES = (numbers, transcendental, logic, text, casing, splitting, formatting, sequences)
PLAIN = [entry for module in MODULES for entry in entries(module) if takes_plain_arguments(entry)]
FEWER = settings(max_examples=settings().max_examples // 4)


@pytest.mark.parametrize("entry", PLAIN, ids=label)
def test_primitive_agrees_with_python(entry):
    check_primitive(entry, **ARGUMENTS)


def check(key, *arguments):
    """Lists stand for columns, and anything in a tuple for a constant."""
    height = len(next(it for it in arguments if isinstance(it, list)))
    pairs = [
        (Const(it[0]), [it[0]] * height) if isinstance(it, tuple) else column(type(it[0]), it)
        for it in arguments
    ]
    check_call(key, pairs, [True] * height)


def columns(*strategies):
    return st.one_of(st.lists(values, min_size=1, max_size=8) for values in strategies)


@given(columns(INTS, FLOATS, TEXTS, st.booleans()), SPECS)
def test_format_specs(values, spec):
    check(format, values, (spec,))


@given(
    columns(st.text("0123456789+-._eE xinfaINF\t٣", max_size=7), FLOATS.map(repr), INTS.map(str))
)
def test_reading_numbers(texts):
    check(int, texts)
    check(float, texts)
    check(int, texts, (16,))


@given(
    st.lists(SCALARS, max_size=5),
    st.lists(SCALARS | st.just((1, 2)) | st.just(2**70), min_size=5, max_size=5),
    columns(PARTS, SMALL, st.booleans(), st.sampled_from([1.0, 0.5, -0.0, math.nan])),
)
def test_lookups(keys, values, sought):
    assert entries(lookups)
    table = dict(zip(keys, values, strict=False))
    for collection in (keys, tuple(keys), set(keys), table):
        check(operator.contains, (collection,), sought)
    check(operator.getitem, (table,), sought)
    check(operator.getitem, (values,), sought)
    check(dict.get, (table,), sought, ("other",))
    check(list.index, (keys,), sought)


@pytest.mark.parametrize("key", [math.sin, math.log, math.exp, math.isqrt, hex, repr, chr])
@FEWER
@given(columns(FLOATS, INTS, SMALL))
def test_functions_of_a_number_that_python_is_asked_for(key, values):
    check(key, values)


@pytest.mark.parametrize("key", [repr, ord, str.splitlines, str.istitle, unicodedata.combining])
@FEWER
@given(columns(TEXTS))
def test_functions_of_text_that_python_is_asked_for(key, values):
    check(key, values * 30)


@pytest.mark.parametrize("low", [-(2**63), -1020, -20, 980, 999_980, 2**63 - 40])
@pytest.mark.parametrize("spec", ["", ",", "+08", ",.2f"])
def test_numbers_that_lie_close_together(low, spec):
    check(format, list(range(low, low + 40)) * 5, (spec,))
