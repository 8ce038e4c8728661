import copy
import dataclasses
import enum
import json
import pickle
from collections import OrderedDict
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.io.formats.json.codec import dumps, loads
from rowlift.io.formats.moments import from_nanos
from rowlift.model.errors import Invalid


class Colour(enum.Enum):
    RED = "red"


class Text(str):
    pass


@dataclasses.dataclass
class Point:
    x: int = 0


def problem_of(call, *arguments):
    with pytest.raises(Invalid) as caught:
        call(*arguments)
    return caught.value.problems[0]


@pytest.mark.parametrize("text", ["1.10", "1e5", "1E5", "1e999", "-0.00", "0." + "1" * 25])
def test_a_fraction_that_a_float_would_respell_keeps_its_text(text):
    value = loads(text.encode())
    assert value == float(text)
    for same in value, pickle.loads(pickle.dumps(value)), copy.deepcopy(value):
        assert same.text == text
        assert dumps([same]) == f"[{text}]".encode()


@pytest.mark.parametrize("text", ["1.5", "20.0", "-0.0", "0.30000000000000004", "1e-7"])
def test_other_fractions_are_plain_floats(text):
    assert type(loads(text.encode())) is float


@settings(max_examples=300)
@given(
    st.from_regex(
        r"-?(0|[1-9][0-9]{0,17})\.0{0,7}[0-9]{1,18}([eE][+-]?[0-9]{1,3})?", fullmatch=True
    )
)
def test_every_fraction_comes_out_as_it_went_in(text):
    assert dumps(loads(text.encode())) == text.encode()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-(2**70), "-1180591620717411303424"),
        (Decimal("1.50"), "1.50"),
        (date(1, 2, 3), '"0001-02-03"'),
        (datetime(2024, 1, 2, 3, 4), '"2024-01-02T03:04:00"'),
        (datetime(2024, 1, 2, tzinfo=UTC), '"2024-01-02T00:00:00+00:00"'),
        (time(1, tzinfo=timezone(timedelta(seconds=1172))), '"01:00:00+00:19:32"'),
        (from_nanos("datetime", 1), '"1970-01-01T00:00:00.000000001"'),
        (from_nanos("duration", 10**9 + 1), '"PT1.000000001S"'),
        (b"\x00\xff", '"AP8="'),
        (UUID(int=1), '"00000000-0000-0000-0000-000000000001"'),
        ({1: {-2: 0}, None: 0, False: 0, b"a": 0}, '{"1":{"-2":0},"null":0,"false":0,"YQ==":0}'),
        ((Colour.RED, Text("é")), '["red","é"]'),
        ([numpy.int64(1), numpy.float32(0.5), numpy.bool_(True)], "[1,0.5,true]"),
        (OrderedDict(b=1, a=2), '{"b":1,"a":2}'),
        ([1e308, 1e308], "[1e308,1e308]"),
    ],
)
def test_writing(value, text):
    assert dumps(value).decode() == text


@pytest.mark.parametrize(
    ("value", "field", "code"),
    [
        ({"a": [1, {"b": float("nan")}]}, "a[1].b", "not_finite"),
        ({"a": float("-inf"), "b": float("inf")}, "a", "not_finite"),
        ({"a": Decimal("NaN")}, "a", "not_finite"),
        ({"a": numpy.float64("nan")}, "a", "not_finite"),
        ({"a": {1}}, "a", "unwritable"),
        ({"a": Point()}, "a", "unwritable"),
        ({"a": object()}, "a", "unwritable"),
        ({"a": 10**5000}, None, "unwritable"),
        ({"a": "\ud800"}, "a", "encoding"),
        ({1: 0, "1": 0}, "1", "repeated_key"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_json_cannot_hold_is_refused_by_path(value, field, code):
    problem = problem_of(dumps, value)
    assert (problem.field, problem.code) == (field, code)


def test_a_value_that_holds_itself_is_refused():
    value = {}
    value["a"] = value["b"] = value
    assert problem_of(dumps, value).code == "nesting"


@pytest.mark.parametrize("innermost", [b"{}", b"[]", b'{"a":1.10}'])
def test_the_nesting_limit_is_exact_both_ways(innermost):
    text = b'{"a":' * 199 + innermost + b"}" * 199
    assert dumps(loads(text)) == text
    assert problem_of(loads, b"[%b]" % text).code == "nesting"
    assert problem_of(dumps, [loads(text)]).code == "nesting"
    assert problem_of(loads, b"[" * 100_000).code == "nesting"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b'{"a": NaN}', "NaN is not a number"),
        (b'{"a": 1} {}', "more text follows the value at character 10"),
        (b'{"a": "caf\xe9"}', "set input.encoding"),
        (b'{"a": "\\ud800"}', "surrogate"),
        (b"1" * 5000, "more digits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_text_says_why(text, words):
    assert words in problem_of(loads, text).message


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'{}[]",:\\ 0-.eu\n', '"a"', "true", "1", "é"]), max_size=9))
def test_it_reads_what_the_standard_parser_reads(parts):
    text = "".join(parts)
    try:
        expected = json.loads(text)
    except ValueError:
        assert problem_of(loads, text.encode()).code == "malformed"
    else:
        assert loads(text.encode()) == expected
