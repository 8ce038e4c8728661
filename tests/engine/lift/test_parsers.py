from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.engine.lift.primitives import clock_shapes, composite, parsers, readers
from rowlift.engine.lift.values import Const
from rowlift.model.spelling.patterns import formatter
from rowlift.model.spelling.words import FALSE_WORDS, TRUE_WORDS
from tests.engine.lift.harness import STRATEGIES, agree, check_call, entries, label
from tests.engine.lift.harness import _column as column
from tests.steps.schema.build import checks_of, schema

PATTERNS = [
    *("yyyy-MM-dd", "dd/MM/yyyy", "M/d/yyyy h:mm a", "d MMM yyyy", "MMMM d, yyyy", "dd.MM.yy"),
    *("yyyyMMdd", "yyyyMMddHHmmss", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "yyyy-MM-dd HH:mm:ss Z"),
    *(
        "yyyy-MM-dd'T'HH:mm:ssXXX",
        "yyyy-MM-dd HH:mm:ss.SSSSSS",
        "yyyy-M-d H:mm",
        "HH:mm dd.MM.yyyy",
    ),
]


@st.composite
def damaged(draw, texts):
    text = draw(texts)
    if draw(st.booleans()):
        at = draw(st.integers(0, len(text)))
        new = draw(st.sampled_from(["", "60", "24", *"069 +-.,:e\x1c\xa0٣"]))
        text = text[:at] + new + text[at + draw(st.integers(0, 2)) :]
    return text


NUMBERS = damaged(
    st.builds(
        lambda number, spec, marks: format(number, spec).translate(str.maketrans(",.", marks)),
        STRATEGIES[Decimal] | STRATEGIES[int] | STRATEGIES[float],
        st.sampled_from(["", ",", ",.0f", ",.3f", ".2f", "E"]),
        st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]),
    )
    | st.sampled_from(["", " ", "-0.0", ".-5", "1e-999", "0e9999", "1.000", "$5", "($1,200)"])
)
WORDS = damaged(st.sampled_from(["true", "FALSE", " Yes", "0", "2", "ja", ""]))
TEXTS = {"to_boolean": WORDS, "to_text": STRATEGIES[str]}
SETTINGS = {
    "mark": st.sampled_from([None, ".", ","]),
    "trues": st.sampled_from([TRUE_WORDS, ("ja",)]),
    "falses": st.just(FALSE_WORDS),
    "zone": st.sampled_from([None, None, "Europe/Oslo"]),
}


@pytest.fixture(autouse=True)
def every_reader_runs(monkeypatch):
    """Columns this short would otherwise go from the first reader straight to Python."""
    monkeypatch.setattr(readers, "_FEW_ROWS", 0)


def compare_entry(entry, data):
    constants = {name: data.draw(values, label=name) for name, values in SETTINGS.items()}
    texts = TEXTS.get(entry.key.__name__, NUMBERS)
    constants["pattern"] = "$#,##0;($#,##0)"
    if "strict" in entry.forms:
        written = data.draw(st.sampled_from(PATTERNS), label="written")
        texts = damaged(STRATEGIES[datetime].map(formatter(written)))
        readings = [(written, True), (written, False), (None, False), ("dd/MM/yyyy", False)]
        constants["pattern"], constants["strict"] = data.draw(st.sampled_from(readings))
    (cls,) = data.draw(st.sampled_from(entry.forms["value"]))[1]
    values = texts if cls is str else STRATEGIES[cls]
    values = data.draw(st.lists(values | st.none(), min_size=8, max_size=8), label="values")
    given = [constants[name] for name in list(entry.forms)[1:]]
    arguments = [column(cls, values), *((Const(it), [it] * len(values)) for it in given)]
    check_call(entry.key, arguments, [True] * len(values))


@pytest.mark.parametrize("entry", entries(parsers), ids=label)
@given(data=st.data())
def test_each_form_agrees_with_python(entry, data):
    compare_entry(entry, data)


def share_vouched(field, values, spelling=None, mode="both"):
    checks = checks_of(schema({"value": field}, mode=mode), {"value": spelling} if spelling else {})
    return agree(checks.fields[0].convert, value=values)


NOON = datetime(2024, 1, 31, 12)
ORDINARY = [
    ({"type": "string", "required": True, "allow_blank": False}, ["a", " é "]),
    ({"min_length": 1, "max_length": 3, "pattern": "[A-Z]+"}, ["AB", None]),
    ({"allowed": ("a", "b"), "null_values": ("NA",), "default": "a"}, ["b", "NA", None]),
    ({"type": "string", "strict_arrays": False}, [1, None]),
    ({"type": "char"}, ["é", None]),
    *(({"type": it}, ["1", " -2", "", None]) for it in ("byte", "short", "long", "big_integer")),
    ({"type": "int", "min": 1, "max": 2000, "precision": 4}, ["1", "12.0", "1 234", None]),
    ({"type": "int", "allowed": (1, 2), "null_values": ("-999",), "default": 1}, [2, -999, None]),
    ({"type": "int"}, [1.0, None]),
    ({"type": "int", "default": 5}, [None, None]),
    ({"type": "float", "min": 0, "max": 9.5}, ["0", "0.000000", "1.5", "1e-3"]),
    ({"type": "double", "decimal": ",", "scale": 2, "precision": 6}, ["1.234,5", "0,25", None]),
    ({"type": "double", "precision": 3, "allowed": (1, 1.25)}, [1, None]),
    ({"type": "decimal", "min": 0, "max": "99.5", "scale": 2, "precision": 4}, ["1.50", "0", None]),
    ({"type": "decimal", "precision": 3, "default": 1}, [0.25, None]),
    ({"type": "decimal", "allowed": ("1.5",)}, [Decimal("1.50"), None]),
    ({"type": "decimal", "pattern": "$#,##0.00"}, ["$1,200.50", "-$3", None]),
    ({"type": "boolean", "default": False}, ["TRUE", "no", "1", None]),
    ({"type": "boolean", "true_values": ("ja",), "allowed": (True,)}, ["Ja", None]),
    ({"type": "date", "min": "2020-01-01", "max": "2030-01-01"}, ["2024-01-31", "2024-1-2", None]),
    ({"type": "date", "pattern": "d MMMM yy", "allowed": ("2024-01-31",)}, ["31 January 24"]),
    ({"type": "date", "null_values": ("1900-01-01",)}, [date(1900, 1, 1), date(2024, 1, 1)]),
    ({"type": "datetime"}, ["2024-01-31T10:00:00Z", "2024-01-31 10:00:00.5+05:30", "2024-01-31"]),
    ({"type": "datetime", "min": "2020-01-01", "default": "2021-01-01"}, [NOON, None]),
    ({"type": "datetime", "max": "2030-01-01T00:00Z"}, [NOON.replace(tzinfo=UTC), None]),
    ({"type": "datetime", "allowed": (NOON,)}, [NOON.isoformat(), None]),
    ({"type": "datetime", "timezone": "Europe/Oslo", "min": "2020-01-01"}, ["2024-07-01 10:00"]),
]  # fmt: skip


@pytest.mark.parametrize(("field", "values"), ORDINARY, ids=str)
def test_every_type_and_constraint_lifts(field, values):
    assert share_vouched(field, values) == 1


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ({"type": "int", "min": 1, "required": True}, ["1", "0", "x", None]),
        ({"type": "double", "max": 1}, [1.0, 2.0, float("nan"), float("inf")]),
        ({"type": "decimal", "scale": 1}, ["1.50", "1.55", "1,234", "-0.0"]),
        ({"type": "date"}, ["2024-02-29", "2023-02-29", "20-01-05", "03/04/2024"]),
        ({"type": "datetime"}, [f"2024-01-31T{it}" for it in ("6:06", "6:6", "24:00", "6:06:60")]),
        ({"pattern": "a"}, ["a", "a\n", "ab", ""]),
    ],
)
def test_only_the_faulty_rows_are_left_to_python(field, values):
    assert share_vouched(field, values) == 0.25


def test_validating_alone_lifts():
    assert share_vouched({"type": "int", "min": 1}, [1, None, 0, 2], mode="validate") == 0.75


@pytest.fixture
def without_python(monkeypatch):
    """The last reader is slow, so bulk spellings must not depend on it."""
    python = readers.per_distinct

    def only_for_offsets(dtype, convert, *settings):
        if convert.__module__ in (parsers.__name__, clock_shapes.__name__):
            return python(dtype, convert, *settings)
        return lambda text: composite.nulls_of(dtype, len(text))

    monkeypatch.setattr(parsers, "per_distinct", only_for_offsets)


@pytest.mark.parametrize("pattern", [it for it in PATTERNS if "MMMM" not in it and "yyyy" in it])
def test_common_patterns_are_read_by_polars(without_python, pattern):
    start = datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=-3)))
    texts = [formatter(pattern)(start + timedelta(days=n * 9.7654321)) for n in range(50)]
    assert share_vouched({"type": "datetime"}, texts, pattern) == 1


@pytest.mark.parametrize(
    ("kind", "text"), [("int", "-1.234"), ("double", "1 234,5"), ("decimal", "1.234,50")]
)
def test_grouped_numbers_are_read_by_polars(without_python, kind, text):
    assert share_vouched({"type": kind}, [text, "7", None], "1.234,5") == 1


def test_dates_stay_right_when_the_memory_of_them_is_full(monkeypatch):
    monkeypatch.setattr(readers, "_REMEMBERED_TEXTS", 4)
    for start in (1, 3, 9, 1):
        texts = [f"{day}_1_2024" for day in range(start, start + 4)]
        assert share_vouched({"type": "date", "pattern": "d_M_yyyy"}, texts) == 1
