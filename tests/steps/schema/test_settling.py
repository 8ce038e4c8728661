from datetime import date

import pytest

from rowlift.model.errors import RunError
from rowlift.steps.schema import needs_sample, settle
from rowlift.steps.schema.scalars import POINT_IN_DOUBT
from tests.steps.schema.build import converted, entity, schema


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("double", ["1.5", "2"], None),
        ("double", ["1.234,5", "1.234"], "1.234,5"),
        ("double", ["1,234", "0.5"], "1,234.5"),
        ("double", ["1,234", "5,678"], None),
        ("double", ["0,123", "5,678"], "1.234,5"),
        ("double", ["1,5"] * 20 + ["1.5"], POINT_IN_DOUBT),
        ("double", ["1,5"] + ["2"] * 9 + [None, "", "NA"], "1.234,5"),
        ("double", ["1,5"] + ["2"] * 10, POINT_IN_DOUBT),
        ("double", ["1,5"] + [2.5] * 10, POINT_IN_DOUBT),
        ("int", ["1.234.567", "1.000"], "1.234,5"),
        ("decimal", ["1\u00a0234,50", "junk"], "1.234,5"),
        ("date", ["2024-01-31"], None),
        ("date", ["03/04/2024", "31/1/2024"], "dd/MM/yyyy"),
        ("date", ["3/4/2024", "1/31/2024", "2024-01-31"], "MM/dd/yyyy"),
        ("date", ["03/04/2024", "01/01/2024"], None),
        ("date", ["31/01/2024"] * 20 + ["01-31-2024"], None),
        ("date", ["31/01/2024"] + ["03/04/2024"] * 10, None),
        ("date", ["31 Jan 2024", "1 February 2024"], "dd MMM yyyy"),
        ("date", ["31/01/24"], None),
        ("date", ["01/31/2024", "03/04/2024", "31/01/24"], None),
        ("datetime", ["1/31/2024 9:05 PM"], "MM/dd/yyyy hh:mm a"),
    ],
)
def test_a_tenth_must_prove_a_reading_and_none_another(kind, values, expected):
    declared = schema({"f": {"type": kind, "null_values": ("NA",)}})
    assert settle(declared, [{"f": value} for value in values], ()).get("f") == expected


def test_only_the_first_ten_thousand_rows_count():
    rows = [{"f": "1,5"}] * 10_000 + [{"f": "1.5"}]
    assert settle(schema({"f": {"type": "double"}}), rows, ()) == {"f": "1.234,5"}


def test_settings_and_computed_fields_are_left_alone():
    fields = {"a": {"type": "double", "decimal": "."}, "b": {"type": "date", "pattern": "yyyy"}}
    assert not needs_sample(schema(fields | {"c": {}}))
    declared = schema(fields | {"c": {"type": "double"}})
    assert needs_sample(declared)
    assert settle(declared, [{"a": "1,5", "b": "31/01/2024", "c": "1,5"}], ["c"]) == {}


def test_each_path_has_its_own_spelling():
    stop = entity({"on": {"type": "date"}}, name="Stop")
    fields = {"start": {"entity": "Stop"}, "legs": {"entity": "Stop", "array": True}}
    declared = schema(fields | {"sizes": {"type": "double", "array": True}}, [stop])
    sample = {"start": {"on": "31/01/2024"}, "legs": '[{"on": "01/31/2024"}]', "sizes": ["1,5"]}
    spellings = settle(declared, [sample, {"start": 5, "legs": "{"}], ())
    assert spellings == {"start.on": "dd/MM/yyyy", "legs[].on": "MM/dd/yyyy", "sizes": "1.234,5"}
    row = {"start": {"on": "03/04/2024"}, "legs": [{"on": "03/04/2024"}], "sizes": ["1.234"]}
    assert converted(declared, row, spellings) == {
        "start": {"on": date(2024, 4, 3)},
        "legs": [{"on": date(2024, 3, 4)}],
        "sizes": [1234.0],
    }


@pytest.mark.parametrize("lift", [False, True])
@pytest.mark.parametrize("kind", ["decimal", "double", "int"])
@pytest.mark.parametrize(
    ("data", "p"),
    [
        ("p;q\n1.234,50;1.500\n12,25;250\n", {}),
        ("p;q\n1,234;1.500\n", {"decimal": ","}),
        ("p;q\n" + "1;2\n" * 20 + "1;12,50\n1; 1.500\n", {}),
        ("p;q\n" + "1,5;2\n" * 10_001 + "1;1.500\n", {}),
    ],
    ids=["beside", "declared", "within", "late"],
)
def test_a_decimal_comma_anywhere_puts_a_point_in_doubt(folder, data, p, kind, lift):
    folder.write("in.csv", data)
    folder.pipeline({"schema": {"fields": {"p": {"type": "decimal", **p}, "q": {"type": kind}}}})
    with pytest.raises(RunError, match=r'(?s)"1.500" could be 1.500 or 1500.*set decimal'):
        folder.run("in.csv", "out.csv", f"limits.chunk_bytes={len(data) // 2}", lift=lift)


def test_a_column_that_proves_its_point_keeps_it(folder):
    folder.write("in.csv", "p;q;r\n" + "1,5;1.500;2\n2;0.25;3\n" * 5)
    folder.pipeline({"schema": {"fields": {name: {"type": "double"} for name in "pqr"}}})
    rows = [{"p": 1.5, "q": 1.5, "r": 2}, {"p": 2, "q": 0.25, "r": 3}]
    assert folder.both_lanes("in.csv") == (rows * 5, [])
