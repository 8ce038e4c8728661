import pytest

from rowlift.model.errors import nearest

KEYS = ["returns", "nulls", "optional", "when", "new", "transformer", "customer.name", "min"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *[("retruns", "returns"), ("return", "returns"), ("Optinal", "optional"), ("mni", "min")],
        *[("transform", "transformer"), ("name", "customer.name"), ("trasnformr", "transformer")],
        *[(it, None) for it in ("retry", "retries", "rules", "where", "customer.phone")],
    ],
)
def test_only_a_likely_slip_is_suggested(written, meant):
    assert nearest(written, KEYS) == meant


def test_an_unknown_key_gets_the_known_ones(folder):
    folder.pipeline({"fields": {"a": {"type": "trim", "retry": 3}}})
    said = folder.command("check p.yaml").stderr
    assert 'unknown key "retry"' in said and "fix: use one of type, code" in said
