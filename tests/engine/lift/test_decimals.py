import decimal
import math
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.engine.lift import NotLiftable
from tests.engine.lift.harness import FLOATS, INTS, STRATEGIES, TEXTS, agree, define

NAMES = {
    **{name: it for name, it in vars(decimal).items() if name[0] != "_"},
    "math": math,
    "CENT": Decimal("0.01"),
}
MODES = [name for name in vars(decimal) if name.startswith("ROUND_")]
_SMALL = st.builds(
    lambda units, scale: Decimal(units).scaleb(-scale),
    st.integers(-30, 30) | st.integers(-400, 400).map(lambda n: n * 5) | st.integers(0, 10**7),
    st.integers(0, 4),
)
_DECIMALS = _SMALL | _SMALL | STRATEGIES[Decimal]
COLUMNS = {
    "a": _DECIMALS,
    "b": _DECIMALS,
    "n": st.integers(-9, 9) | INTS,
    "x": FLOATS,
    "text": st.one_of(
        _DECIMALS.map(str),
        st.text("0019.-+eE_ ", max_size=6),
        st.text("naNifs-", max_size=4),
        TEXTS,
    ),
}
ORDINARY = {"a": Decimal("1219.995"), "b": Decimal("-0.7"), "n": 3, "x": 0.5, "text": " 1.50"}

EXPRESSIONS = [
    *"""
Decimal(text)
Decimal(n), Decimal(a)
a + b, a - b, n - a, a + 1
a * b
n * a, a * Decimal("1.19")
-a, +a, abs(a)
a < b, a == b, a >= n, n != a, max(a, b)
a < x, x == a, a > 0.5, a <= 0.1
a / 100, a / 8, a / Decimal("-0.25"), a / 1
a // b
a % b, a % 1
float(a)
int(a), round(a), math.floor(a), math.ceil(a), math.trunc(a)
round(a, 2), a.to_integral_value(), a.to_integral_value(rounding=ROUND_UP)
a.quantize(1), a.quantize(Decimal("1e-6"))
a.normalize()
bool(a), a.is_zero(), a.is_signed(), a.is_nan(), a.is_finite(), math.isnan(a)
str(a), f"{a} {a:f} {a:,f}"
f"{a:.2f} {a:,.0f} {a:+.1f} {a:*>12,.3f} {a:010.2f} {a:8.1f}"
f"{a / b:.2f}", round(n / b, 3), int(a / 3)
isinstance(a / b, Decimal), type(a / b) is Decimal
""".strip().splitlines(),
    *(f"a.quantize(CENT, rounding={mode})" for mode in MODES),
    *(f"(a / b).quantize(CENT, {mode})" for mode in MODES),
    *(f"(a / n * b).quantize(CENT, {mode})" for mode in ("ROUND_HALF_UP", "ROUND_DOWN")),
]


def function_of(expression):
    """Each variable is a column. The errors that Python raises are results too."""
    names = [name for name in COLUMNS if name in compile(expression, "", "eval").co_names]
    source = f"""
def transform(value, row):
    {"; ".join(f"{name} = row[{name!r}]" for name in names)}
    try:
        return {expression}
    except DivisionByZero:
        return "DivisionByZero"
    except InvalidOperation:
        return "InvalidOperation"
"""
    return define(source, **NAMES), names


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_agrees_with_python(expression):
    function, names = function_of(expression)
    rows = {name: [ORDINARY[name], ORDINARY[name] * 2] for name in names}
    assert agree(function, **rows) > 0

    @settings(max_examples=settings().max_examples // 8)
    @given(st.lists(st.tuples(*(COLUMNS[name] for name in names)), min_size=12, max_size=20))
    def check(rows):
        agree(function, **dict(zip(names, zip(*rows, strict=True), strict=True)))

    check()


def test_a_product_of_a_rounded_quotient_falls_short_of_the_exact_one():
    function, _ = function_of("(a / n * b).quantize(CENT, ROUND_DOWN)")
    assert function(None, {"a": Decimal(1), "n": 3, "b": Decimal(3)}) == Decimal("0.99")
    assert agree(function, a=[Decimal(1)] * 2, n=[3, 7], b=[Decimal(3)] * 2) == 0.5


def test_values_with_no_column_form_are_left_to_python():
    function, _ = function_of("Decimal(text)")
    assert agree(function, text=["-0.00", "NaN", "1E+2", "1" * 30]) == 0
    assert agree(function, text=["1_000", ".5", "$5", "", "1e-3", "٣"] * 9) == 1


def test_the_context_is_followed():
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        assert agree(function_of("round(a, 2), f'{a:.2f}'")[0], a=[Decimal("0.125")]) == 1
    with decimal.localcontext(prec=3):
        assert agree(function_of("a * a")[0], a=[Decimal("1.25")]) == 0


def test_an_unrounded_quotient_does_not_lift():
    with pytest.raises(NotLiftable, match="UnroundedDecimal"):
        agree(function_of("a / b")[0], a=[Decimal(1)], b=[Decimal(3)])
