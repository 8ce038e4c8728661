from datetime import date, datetime
from decimal import Decimal

import pytest

from rowlift.model.flow import Shape
from rowlift.model.types import Type
from tests.io.formats.json_harness import write

RULE = "-" * 47


def dump(tmp_path, *batches, **types):
    data, refused = write(tmp_path / "out", *batches, shape=Shape(types=types), format="console")
    return data.decode(), refused


def test_records_are_numbered_across_parts(tmp_path):
    first, refused, second = {"city": "Oslo\n50%", "rate": None}, {"city": {1}}, {}
    assert dump(tmp_path, [first, refused], [], [second], rate=Type("decimal")) == (
        f"{RULE}\n0 - Record (MODIFIED) {{\n"
        "    0:[city]:STRING=[Oslo\n50%]:String\n"
        "    1:[rate]:BIG_DECIMAL=[null]\n"
        f"}}\n\n{RULE}\n1 - Record (MODIFIED) {{\n}}\n\n{RULE}\n2 records\n",
        [(1, "city", "unwritable")],
    )


def test_no_records(tmp_path):
    assert dump(tmp_path)[0] == f"{RULE}\n0 records\n"


@pytest.mark.parametrize(
    ("value", "declared", "expected"),
    [
        (72, Type("int"), "INT=[72]:Integer"),
        (72, None, "LONG=[72]:Long"),
        (2**63, None, "BIG_INTEGER=[9223372036854775808]:BigInteger"),
        (True, Type("int"), "BOOLEAN=[true]:Boolean"),
        (None, None, "UNDEFINED=[null]"),
        (1.5, Type("float"), "FLOAT=[1.5]:Float"),
        (Decimal("31.50"), None, "BIG_DECIMAL=[31.50]:BigDecimal"),
        (date(2021, 5, 4), None, "DATE=[2021-05-04]:Date"),
        (datetime(2021, 5, 4, 9, 30), None, "DATETIME=[Tue May 04 09:30:00 UTC 2021]:Date"),
        ([4, 8], Type("array", Type("int")), "ARRAY of INT=[[4, 8]]:ArrayValue"),
        ([4, None, "x"], None, "ARRAY of UNDEFINED=[[4, null, x]]:ArrayValue"),
        ({"b": 1}, None, 'RECORD=[{"b":1}]:Record'),
        ("x" * 130, None, f"STRING=[{'x' * 128}...130]:String"),
    ],
)
def test_fields(tmp_path, value, declared, expected):
    text, _ = dump(tmp_path, [{"a": value}], **({"a": declared} if declared else {}))
    assert text.splitlines()[2] == f"    0:[a]:{expected}"


def test_the_published_dump(tmp_path, shared):
    (page,) = (shared / "originals").glob("*transform.txt")
    kinds = {"age": "int", "balance": "decimal", "active": "boolean", "lastUpdated": "date"}
    people = [
        ("John Smith", 72, Decimal("31.05"), True, date(2019, 12, 19)),
        ("Jane Powers", 26, None, False, date(2020, 10, 30)),
    ]
    rows = [dict(zip(["name", *kinds], person, strict=True)) for person in people]
    text, _ = dump(tmp_path, rows, **{name: Type(kind) for name, kind in kinds.items()})
    assert text.count("\n") == 20
    assert text in page.read_text() + "\n"
