"""The places where Polars resembles Python and is not."""

import math
import random
import struct

import pytest

from tests.engine.lift.harness import agree, define

_random = random.Random(0)
PRICES = [_random.randrange(-(10**7), 10**7) / 1000 for _ in range(4000)]
ANY_BITS = [struct.unpack("d", _random.randbytes(8))[0] for _ in range(2000)]
WIDE = [_random.random() * 10 ** _random.randrange(-6, 18) for _ in range(4000)]
NAN = math.nan


def lifted(expression, value, **others):
    return agree(
        define(f"transform = lambda x, row: {expression}", math=math), value=value, **others
    )


@pytest.mark.parametrize(
    "expression",
    [
        *("round(x, 2)", "round(x, 1)", "round(x)", "round(x, 0)", "round(x * 1.19, 2)"),
        *("x / 100", "x / 3.7", "100 / x", "x % 0.1", "x % 360", "x // 0.1", "x // 7", "x ** 2"),
        *("abs(x) ** 0.5", "math.sqrt(abs(x))", "math.log(abs(x))", "str(x)", "float(str(x))"),
        *("f'{x:.2f}'", "f'{x:,.1f}'", "f'{x:09.1%}'", "'%.0f' % x", "sum([x, 0.1, x / 3])"),
    ],
)
def test_floats_are_exact_to_the_bit(expression):
    assert lifted(expression, PRICES) > 0.999
    lifted(expression, ANY_BITS + WIDE)
    for alone in PRICES[:10]:
        assert lifted(expression, [alone]) == 1


def test_big_ints_are_divided_as_python_does():
    assert lifted("x / 3", [2**53 + 1, 2**62 + 1, 10, 11]) == 0.5


@pytest.mark.parametrize("expression", ["x * 4", "x + x + x", "-x - x - x", "x ** 2", "x << 2"])
def test_ints_do_not_wrap(expression):
    assert lifted(expression, [2**62, 3]) == 0.5


@pytest.mark.parametrize("expression", ["-x", "abs(x)", "x // -1", "x - 1"])
def test_the_lowest_int(expression):
    assert lifted(expression, [-(2**63), 3]) == 0.5


@pytest.mark.parametrize("expression", ["1 // x", "1 % x", "1 / x", "1.5 // x", "divmod(7, x)[0]"])
def test_a_zero_divisor_raises(expression):
    assert lifted(expression, [0, 2]) == 0.5


@pytest.mark.parametrize(
    "expression", ["x > 1", "x >= x", "x == x", "x != x", "1 < x", "max(x, 1.0)", "min(1.0, x)"]
)
def test_nan_is_unordered(expression):
    assert lifted(expression, [NAN, 2.0, -math.inf, math.inf]) == 1


def test_rounding_keeps_nan_and_infinity():
    assert lifted("round(x, 1)", [NAN, -math.inf, 0.25, None]) == 0.75


def test_none_compares_and_does_not_add():
    assert lifted("x != 3", [None, 3, 4]) == 1
    assert lifted("'a' if x == None else 'b'", [None, 3]) == 1
    assert lifted("x + 1", [None, 3]) == 0.5
    assert lifted("x > 1", [None, 3]) == 0.5


def test_ints_and_floats_compare_exactly():
    assert lifted("x == row['y']", [2**53 + 1, 2], y=[2.0**53, 2.0]) == 0.5


def test_spellings():
    assert lifted("str(x)", [1e-7, 1e-5, 1e16, NAN, -math.inf, -0.0, None]) == 1
    assert lifted("f'{x}'", [True, False, None]) == 1
    assert lifted("f'{x:.1f}'", [-0.0, -0.04, 0.25, 0.35]) == 1
    assert lifted("int(x)", [" 7", "1_000", "+5", "٣", "\t8\n"]) == 1
    assert lifted("int(x)", ["1.0", "9223372036854775808", "", "7"]) == 0.25
    assert lifted("float(x)", [" 1e3", "1_0.5", "-Infinity", "nan", ".5"]) == 1


def test_spaces_are_pythons():
    texts = ["\x1c a\x1f", "\x85b\u3000c\xa0", "\u200bd", ""]
    for expression in ("x.strip()", "x.split()", "'-'.join(x.split())", "x.isspace()"):
        assert lifted(expression, texts) == 1


def test_case_beside_other_scripts():
    texts = ["東京tower", "o'neil", "ǆungla", "ΟΔΟΣ ΟΔΟΣ.", "straße", "İstanbul", "ﬁn", "\u1c89"]
    for method in ("title", "upper", "lower", "capitalize", "swapcase", "casefold"):
        assert lifted(f"x.{method}()", texts) == 1
        for alone in texts:
            assert lifted(f"x.{method}()", [alone]) == 1


def test_positions_count_characters():
    texts = ["é-x", "e\u0301-😀", "-5é"]
    for expression in ("x.find('-')", "x[::-1]", "x.zfill(6)", "x[-2:]", "x.center(8, '*')"):
        assert lifted(expression, texts) == 1


def test_replacements_are_literal():
    assert lifted("x.replace('.', '$0')", ["a.b", "c"]) == 1
    assert lifted("x.replace('.', row['y'])", ["a.b", "c"], y=["$1\\1", "d"]) == 1
    assert lifted("'$0'.join(x.split())", ["a b", "c"]) == 1


def test_a_guard_applies_only_on_the_branch_that_a_row_takes():
    assert lifted("10 // x if x else 0", [0, 5]) == 1
    assert lifted("x * x if x < 100 else x", [2**62, 5]) == 1
    assert lifted("'*' * x if x < 9 else ''", [2**62, 5]) == 1
    assert lifted("x and x[0]", ["", None, "ab"]) == 1
