from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import IntEnum, StrEnum
from uuid import UUID

import pytest

from rowlift.io.formats.cells import cell_text, cell_texts
from rowlift.model.errors import Invalid
from rowlift.model.specs import WriteOptions


class Exact(float):
    text = "0.10000000000000000001"


class Nanoseconds(datetime):
    def isoformat(self):
        return super().isoformat() + ".000000001"


TEXTS = [
    (None, None),
    ("", ""),
    (False, "false"),
    (-(2**70), "-1180591620717411303424"),
    (1e-7, "1e-07"),
    (float("nan"), "nan"),
    (Exact(0.1), "0.10000000000000000001"),
    (Decimal("1.50"), "1.50"),
    (Decimal("1E+3"), "1000"),
    (Decimal("1E-8"), "0.00000001"),
    (Decimal("1E+99999999"), "1E+99999999"),
    (date(33, 1, 2), "0033-01-02"),
    (datetime(2024, 1, 2, 3, tzinfo=UTC), "2024-01-02T03:00:00+00:00"),
    (Nanoseconds(2024, 1, 2), "2024-01-02T00:00:00.000000001"),
    (time(3, 4), "03:04:00"),
    (b"\x00\xff", "AP8="),
    ({"a": (1, Decimal("2.0"))}, '{"a":[1,2.0]}'),
    (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (IntEnum("Size", "small").small, "1"),
    (StrEnum("Size", "small").small, "small"),
]


@pytest.mark.parametrize(("value", "text"), TEXTS)
def test_text(value, text):
    assert cell_text(value, WriteOptions()) == text
    assert cell_texts([value, None], WriteOptions()) == [text, None]


def test_mixed_values():
    values, texts = map(list, zip(*TEXTS, strict=True))
    assert cell_texts(values, WriteOptions()) == texts


def test_an_integer_of_any_length():
    assert cell_text(10**5000, WriteOptions()) == "1" + "0" * 5000


def test_options_touch_only_their_own_kind():
    options = WriteOptions(decimal=",", date_pattern="dd/MM/yyyy")
    values = [1.5, Decimal("2.50"), "1.5", [1.5], date(2024, 1, 2), datetime(2024, 1, 2)]
    expected = ["1,5", "2,50", "1.5", "[1.5]", "02/01/2024", "2024-01-02T00:00:00"]
    assert cell_texts(values, options) == expected


def test_an_unknown_object():
    with pytest.raises(Invalid, match="type object cannot be written"):
        cell_text(object(), WriteOptions())
