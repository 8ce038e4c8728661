import copy
import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.config import load_pipeline
from rowlift.io.formats.json.codec import Number
from rowlift.model.errors import Invalid
from rowlift.model.flow import Sample
from rowlift.steps.schema import settle
from rowlift.steps.schema.drafting import draft
from tests.steps.schema.build import checks_of


@pytest.fixture(scope="module")
def drafted(tmp_path_factory):
    """Drafts a pipeline, loads it, and shows that it rejects just the values that it counts."""
    path = tmp_path_factory.mktemp("draft") / "draft.yaml"

    def run(rows, columns=None, options=None):
        text = draft(Sample("in", columns), iter(rows), "a: name", options or {})
        path.write_text(text, encoding="utf-8")
        spec = load_pipeline(str(path))
        declared = spec.steps[0].schema
        checks = checks_of(declared, settle(declared, rows, ()))
        rejected = 0
        for row in copy.deepcopy(rows):
            try:
                checks.record(row)
            except Invalid as invalid:
                rejected += len(invalid.problems)
        assert rejected == sum(map(int, re.findall(r"(\d+) of [\d,]+ values would be", text)))
        assert ("all of which this schema accepts" in text) == (not rejected)
        return {field.name: field for field in declared.root.fields}, text, spec

    return run


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-20"], "{type: int, required: true}"),
        (["1", " ", "3000000000"], "{type: long}"),
        (["1", "2.50", None], "{type: decimal}"),
        (["1.234,5", "7", None], '{type: decimal, decimal: ","}'),
        (["1,234", "1,234,567", None], '{type: int, decimal: "."}'),
        (["TRUE", None], "{type: boolean}"),
        (["yes", "No", None], "{type: boolean}"),
        (["NO", None], "{type: string}"),
        (["2024-01-31", None], "{type: date}"),
        (["2024-01-31", "2024-01-31T10:00:00Z", None], "{type: datetime}"),
        (["03/04/2024", "31/1/2024", None], "{type: date, pattern: dd/MM/yyyy}"),
        (["9:30", None], "{type: time}"),
        *(
            (["1", code, None], "{type: string}  # looks like a code")
            for code in ["00731", "+4400", "4E21", "89310410106543789301", "555 123 456"]
        ),
        (["1,234", None], "{type: string}  # numbers, but 1,234 has two readings"),
        (["1.500", "250", None], "{type: string}  # numbers, but 1.500 has two readings"),
        (["1.500", "0.25", None], '{type: decimal, decimal: "."}'),
        (["03/04/2024", None], "{type: string}  # day and month could swap"),
        (["31/01/24", None], "{type: string}  # the century is not given"),
        (["1"] * 11_000 + ["n/a"], "{type: int, required: true}  # 1 of 11,001 values would be"),
        (["1"] * 18 + ["n/a"], "{type: string, required: true}  # longest: 3"),
        ([], "{type: string}  # always empty"),
    ],
)
def test_types_cells(drafted, cells, expected):
    _, text, _ = drafted([{"f": cell} for cell in cells], ("f",))
    assert f"        f: {expected}" in text


DAYS = [f"{day:02}/03/2024" for day in range(1, 31)]


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    ("usual", "odd", "expected"),
    [
        (range(79), ["n/a"], '{type: int}  # 1 of 80 values would be rejected, such as "n/a"\n'),
        (range(79), ["ada@example.com"], "{type: int}  # 1 of 80 values would be rejected\n"),
        (range(900), ["-", "?"] * 20, "{type: int}  # 40 of 940 values would be rejected"),
        (range(79), ["x" * 500], "{type: int}  # 1 of 80"),
        (["2,50", "13,1"] * 40, ["free"], '{type: decimal, decimal: ","}  # 1 of 81'),
        (DAYS, ["31/02/2024"], "{type: date, pattern: dd/MM/yyyy}  # 1 of 31"),
        (DAYS, ["2024-03-01"], "{type: date, pattern: dd/MM/yyyy}  # 1 of 31"),
        (["yes", "no"] * 20, ["maybe"], "{type: boolean}  # 1 of 41"),
        (["true", "false"] * 20, ["yes"], "{type: boolean}\n"),
        (["9:30"] * 40, ["noon"], "{type: time}  # 1 of 41"),
        (range(79), ["007"], "{type: string}  # looks like a code"),
        (DAYS, ["03/31/2024"], "{type: string}  # day and month could swap"),
        (["2024-01-31"] * 40, ["1/2/2024"], "{type: string}  # nearly all are ISO 8601"),
        (["1.500", "2.25"] * 40, ["1,5"], "{type: string}  # numbers, but 1.500 has two readings"),
    ],
)
def test_a_few_odd_cells_are_rejects_wherever_they_stand(drafted, usual, odd, expected, first):
    usual = list(map(str, usual))
    cells = [*odd, *usual, None] if first else [*usual, *odd, None]
    assert f"        f: {expected}" in drafted([{"f": cell} for cell in cells], ("f",))[1]


def test_odd_values_too_many_to_remember_are_still_counted(drafted):
    cells = [f"x{n}" if n % 25 == 24 else str(n) for n in range(10_000)]
    assert "up to 400 of 10,000 values" in drafted([{"f": cell} for cell in cells], ("f",))[1]


def test_a_few_texts_among_typed_values_are_rejects(drafted):
    rows = [{"to": {"n": n}} for n in [*range(78), "n/a", "12"]]
    assert "n: {type: int, required: true}  # 1 of 80 values would" in drafted(rows)[1]


def test_follows_nested_json_and_leaves_mixed_fields_alone(drafted):
    rows = [
        {"id": "1", "mixed": 1, "lines": [{"qty": 1, "price": Number("1.10")}], "to": {"on": True}},
        {"id": "2", "mixed": "a", "lines": [{"qty": 2}], "exact": Number("0.1000000000000000001")},
    ]
    fields, text, _ = drafted(rows)
    kinds = {name: (field.type, field.required) for name, field in fields.items()}
    assert kinds == {
        "id": ("string", True),
        "lines": ("record", True),
        "to": ("record", False),
        "exact": ("decimal", False),
    }
    inner = [(it.name, it.type, it.required) for it in fields["lines"].entity.fields]
    assert inner == [("qty", "int", True), ("price", "double", False)]
    assert "# mixed:  # passes through undeclared" in text


def test_keeps_the_input_options(drafted):
    options = {"path": ["my #1 file.csv", "b.csv"], "delimiter": "\t", "header": False, "skip": 2}
    assert drafted([], ("A",), options)[2].input.parameters == options


@given(
    st.lists(st.text(min_size=1) | st.sampled_from(["null", "<<", "1", "a: b", "#"]), unique=True)
)
def test_any_name_is_written_safely(drafted, names):
    fields, _, _ = drafted([dict.fromkeys(names, "x")], tuple(names))
    assert list(fields) == names


CELLS = st.one_of(
    st.none(),
    st.text("0129.,-e '", max_size=9),
    st.sampled_from(["1.000", "1,000", "1.23457E+11", "1E+11", "true", "no", "9:30", "20240131"]),
    st.sampled_from(["1/2/2024", "31/1/2024", "2024-1-2", "2024-01-02 3:04", "2 Jan 2024"]),
)
LEAVES = CELLS | st.booleans() | st.integers() | st.floats() | st.decimals() | st.dates()
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("k"), inner)
)


@given(st.lists(st.fixed_dictionaries(dict.fromkeys("abcdef", CELLS)), max_size=2))
def test_accepts_any_cells(drafted, rows):
    assert list(drafted(rows, tuple("abcdef"))[0]) == list("abcdef")


@given(st.lists(CELLS, min_size=1, max_size=2), st.lists(CELLS, max_size=3), st.booleans())
def test_any_odd_cells_are_counted_as_the_schema_rejects_them(drafted, usual, odd, first):
    cells = odd + usual * 60 if first else usual * 60 + odd
    assert list(drafted([{"f": cell} for cell in cells], ("f",))[0]) == ["f"]


@given(st.lists(st.dictionaries(st.sampled_from("ab"), VALUES), max_size=3))
def test_accepts_any_records(drafted, rows):
    assert set(drafted(rows)[0]) <= {"a", "b"}


def test_memory_does_not_grow_with_the_input():
    def peak(count):
        rows = ({"text": f"t{n}", "by_id": {f"k{n}": n}} for n in range(count))
        tracemalloc.start()
        draft(Sample("in"), rows, "big", {})
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(20_000) < 1.2 * peak(2_500)
