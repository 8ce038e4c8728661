"""Placeholders, against Mimesis itself and the rules of each check sum."""

import re
from datetime import UTC, date, datetime

import mimesis
import pytest

from rowlift.generate.placeholder_table import LISTS
from rowlift.generate.vocabulary import entries
from tests.generate.support import column


def test_a_name_of_mimesis_has_its_values():
    generic, compared = mimesis.Generic(seed=1), 0
    for names, path in LISTS.items():
        for provider, _, method in (it.partition(".") for it in names.split()):
            theirs = getattr(getattr(generic, provider.lower(), None), method, None)
            assert theirs or "_" not in method, method
            if theirs:
                compared += 1
                assert {str(theirs()).strip() for _ in range(20)} <= set(entries("en", path)), (
                    method
                )
    assert compared > 60


def test_every_placeholder_of_the_manual_and_the_examples_works(shared):
    files = (it for it in (shared / "conformance/data-caterer").rglob("*") if it.is_file())
    used = {it for file in files for it in re.findall(r"#\{[\w.]+\}", file.read_text())}
    assert len(used) > 20
    for placeholder in used:
        assert column(rows=5, expression=placeholder).str.len_chars().min() > 0


def test_an_iban_has_its_length_and_check_sum():
    lengths = {}
    for iban in column(rows=1000, expression="#{Finance.iban}"):
        assert int("".join(str(int(it, 36)) for it in iban[4:] + iban[:4])) % 97 == 1
        lengths[iban[:2]] = len(iban)
    assert lengths.items() >= {"DE": 22, "GB": 22, "FR": 27, "NL": 18, "NO": 15, "IT": 27}.items()
    dutch = column(expression="#{Finance.iban 'nl'}", isUnique=True)
    assert dutch.is_unique().all() and dutch.str.contains(r"^NL\d\d[A-Z]{4}\d{10}$").all()


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("Code.ean13", "1313131313131"),
        ("Code.isbn13", "1313131313131"),
        ("Code.ean8", "31313131"),
        ("Finance.usRoutingNumber", "371371371"),
        ("Code.imei", "121212121212121"),
    ],
)
def test_check_digits(name, weights):
    for number in column(expression=f"#{{{name}}}"):
        products = [int(a) * int(b) for a, b in zip(number, weights, strict=True)]
        assert sum(sum(divmod(it, 10)) if "2" in weights else it for it in products) % 10 == 0


def test_times_count_from_now():
    now = datetime(2026, 6, 15, tzinfo=UTC)
    past = column("timestamp", expression="#{Date.past}")
    assert 350 < (now - past.min()).days < 366 and past.max() < now
    assert set(column(expression="#{Date.future '2','HOURS'}").str.slice(0, 13)) == {
        "2026-06-15 00",
        "2026-06-15 01",
    }
    born = column("date", expression="#{Date.birthday '20','21'}")
    assert date(2005, 6, 14) <= born.min() < born.max() <= date(2006, 6, 15)
