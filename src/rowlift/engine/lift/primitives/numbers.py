"""Arithmetic and comparison of ints, floats and bools, exact to the bit."""

import math
import operator
from collections.abc import Callable
from typing import Annotated, Any

import polars as pl

from rowlift.engine.lift.containers import tuple_of
from rowlift.engine.lift.dispatch import apply
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import Mask, either, mask_of
from rowlift.engine.lift.registry import Floats, Ints, primitive, pure
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Value
from rowlift.model.columns.values import BOOL, FLOAT, INT

Wholes = Annotated[pl.Series, int, bool]
Numbers = Annotated[pl.Series, int, float, bool]

EXACT = 2**53
"""A float holds every int up to this size exactly."""
_INT_LIMIT = 2**63 - 1
_NEAR_LIMIT = 9.2e18
_SPLITTER = 2.0**27 + 1

pure(int, float, complex, bin, hex, oct, pow, int.bit_length, int.bit_count)
pure(
    *(member for member in vars(math).values() if callable(member) and member.__module__ == "math")
)


def as_ints(numbers: pl.Series) -> pl.Series:
    return numbers if numbers.dtype == INT else numbers.cast(INT)


def as_floats(numbers: pl.Series) -> pl.Series:
    return numbers if numbers.dtype == FLOAT else numbers.cast(FLOAT)


def magnitude(numbers: pl.Series) -> Any:
    """The largest absolute value among the numbers, ignoring NaN."""
    low: Any = numbers.min()
    high: Any = numbers.max()
    return 0 if low is None else max(-low, high)


def beyond(numbers: pl.Series, limit: float) -> Mask:
    """The rows in which an int's absolute value is over the limit."""
    if not numbers.is_empty() and magnitude(numbers) <= limit:
        return False
    return mask_of((numbers > limit) | (numbers < -limit))


def _comparison(compare: Callable[[Any, Any], Any]) -> None:
    @primitive(compare)
    def compare_numbers(rows: Rows, left: Numbers, right: Numbers, /) -> pl.Series:
        if FLOAT not in (left.dtype, right.dtype):
            whole: pl.Series = compare(as_ints(left), as_ints(right))
            return whole
        nan: Mask = False
        for side in (left, right):
            if side.dtype == INT:
                rows.doubt(beyond(side, EXACT))
            elif side.dtype == FLOAT and math.isnan(side.sum()):
                nan = either(nan, mask_of(side.is_nan()))
        result: pl.Series = compare(as_floats(left), as_floats(right))
        # Polars puts NaN above all numbers and equal to itself.
        if nan is False:
            return result
        return result | nan if compare is operator.ne else result & (nan ^ True)


def _arithmetic(operate: Callable[[Any, Any], Any], bound: Callable[[int, int], int]) -> None:
    @primitive(operate)
    def on_ints(rows: Rows, left: Wholes, right: Wholes, /) -> Any:
        left, right = as_ints(left), as_ints(right)
        if bound(magnitude(left), magnitude(right)) > _INT_LIMIT:
            rows.doubt(operate(as_floats(left), as_floats(right)).abs() > _NEAR_LIMIT)
        return operate(left, right)

    @primitive(operate)
    def on_floats(rows: Rows, left: Numbers, right: Numbers, /) -> Any:
        return operate(as_floats(left), as_floats(right))


def _bitwise(operate: Callable[[Any, Any], Any]) -> None:
    @primitive(operate)
    def on_bits(rows: Rows, left: Wholes, right: Wholes, /) -> Any:
        if left.dtype == right.dtype == BOOL:
            return operate(left, right)
        return operate(as_ints(left), as_ints(right))


for _compare in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    _comparison(_compare)
for _operate in (operator.and_, operator.or_, operator.xor):
    _bitwise(_operate)
_arithmetic(operator.add, operator.add)
_arithmetic(operator.sub, operator.add)
_arithmetic(operator.mul, operator.mul)


def quotient(left: pl.Series, right: pl.Series) -> pl.Series:
    """IEEE division. A lone row is padded, or Polars would multiply by the reciprocal."""
    if len(right) == 1:
        return (left.extend_constant(1.0, 1) / right.extend_constant(1.0, 1)).head(1)
    return left / right


@primitive(operator.truediv)
def divide(rows: Rows, left: Numbers, right: Numbers, /) -> pl.Series:
    if FLOAT not in (left.dtype, right.dtype):
        # Python rounds the exact quotient of ints once, not each of them first.
        rows.doubt(either(beyond(as_ints(left), EXACT), beyond(as_ints(right), EXACT)))
    right = as_floats(right)
    rows.fail(right == 0, ZeroDivisionError)
    return quotient(as_floats(left), right)


def _divisor(rows: Rows, left: pl.Series, right: pl.Series) -> pl.Series:
    rows.doubt(beyond(left, _INT_LIMIT))
    rows.fail(right == 0, ZeroDivisionError)
    return right


@primitive(operator.floordiv)
def floor_divide_ints(rows: Rows, left: Wholes, right: Wholes, /) -> pl.Series:
    return as_ints(left) // _divisor(rows, as_ints(left), as_ints(right))


@primitive(operator.mod)
def modulo_ints(rows: Rows, left: Wholes, right: Wholes, /) -> pl.Series:
    return as_ints(left) % _divisor(rows, as_ints(left), as_ints(right))


def product_error(left: pl.Series, right: Any, product: pl.Series) -> pl.Series:
    """What rounding took from `left * right`, exactly, far from overflow and underflow (Dekker)."""
    (a, b), (c, d) = _halves(left), _halves(right)
    error: pl.Series = ((a * c - product) + a * d + b * c) + b * d
    return error


def _halves(number: Any) -> tuple[Any, Any]:
    spread = number * _SPLITTER
    high = spread - (spread - number)
    return high, number - high


def _float_divmod(rows: Rows, left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series]:
    left, right = as_floats(left), as_floats(right)
    rows.fail(right == 0, ZeroDivisionError)
    ratio = quotient(left, right)
    size = left.abs()
    usual = (right > 1e-100) & (right < 1e100) & (ratio.abs() < 2.0**48)
    rows.doubt(~(usual & ((size > 1e-100) | (size == 0))))
    # The rounded ratio can reach a whole number that the exact one falls just short of.
    whole = ratio.floor()
    product = whole * right
    over = (product > left) | ((product == left) & (product_error(whole, right, product) > 0))
    whole = (whole - 1.0).zip_with(over, whole)
    # Taking multiples towards zero leaves an exact remainder, as C's fmod does.
    towards_zero = (whole + 1.0).zip_with(left < 0, whole)
    product = towards_zero * right
    rest = (left - product) - product_error(towards_zero, right, product)
    return whole, ((rest + right).zip_with(left < 0, rest)).abs()


@primitive(operator.floordiv)
def floor_divide_floats(rows: Rows, left: Numbers, right: Numbers, /) -> pl.Series:
    return _float_divmod(rows, left, right)[0]


@primitive(operator.mod)
def modulo_floats(rows: Rows, left: Numbers, right: Numbers, /) -> pl.Series:
    return _float_divmod(rows, left, right)[1]


@primitive(divmod)
def divide_with_rest(rows: Rows, left: Numbers, right: Numbers, /) -> Value:
    return tuple_of(*(apply(rows, key, left, right) for key in (operator.floordiv, operator.mod)))


@primitive(operator.pow, pow)
def power_of_ints(rows: Rows, base: Wholes, exponent: Wholes, /) -> pl.Series:
    base, exponent = as_ints(base), as_ints(exponent)
    rows.doubt((exponent < 0) | (exponent > 64))
    exponent = exponent.clip(0, 64)
    rows.doubt(as_floats(base).abs().pow(as_floats(exponent)) > _NEAR_LIMIT)
    return base.pow(exponent.cast(pl.UInt32))


@primitive(operator.lshift)
def shift_left(rows: Rows, number: Wholes, places: Wholes, /) -> Value:
    return apply(rows, operator.mul, number, apply(rows, operator.pow, 2, places))


@primitive(operator.rshift)
def shift_right(rows: Rows, number: Wholes, places: Wholes, /) -> Value:
    return apply(rows, operator.floordiv, number, apply(rows, operator.pow, 2, places))


@primitive(operator.invert)
def invert(rows: Rows, number: Ints, /) -> pl.Series:
    return ~number


@primitive(operator.pos)
def positive(rows: Rows, number: Numbers, /) -> pl.Series:
    return as_ints(number) if number.dtype == BOOL else number


@primitive(operator.neg)
def negative(rows: Rows, number: Numbers, /) -> pl.Series:
    if number.dtype != FLOAT:
        rows.doubt(beyond(number := as_ints(number), _INT_LIMIT))
    return number * -1


@primitive(abs)
def absolute(rows: Rows, number: Numbers, /) -> pl.Series:
    if number.dtype != FLOAT:
        rows.doubt(beyond(number := as_ints(number), _INT_LIMIT))
    return number.abs()


@primitive(bool)
def not_zero(rows: Rows, number: Annotated[pl.Series, int, float], /) -> pl.Series:
    return number != 0


@primitive(float)
def to_float(rows: Rows, number: Numbers, /) -> pl.Series:
    return as_floats(number)


@primitive(int, round, math.floor, math.ceil, math.trunc)
def whole_already(rows: Rows, number: Wholes, /) -> pl.Series:
    return as_ints(number)


@primitive(int, math.trunc)
def truncate(rows: Rows, number: Floats, /) -> pl.Series:
    whole = number.cast(INT, strict=False)
    if whole.null_count() > number.null_count() or rows.trial:
        rows.fail(number.is_nan(), ValueError)
        rows.doubt(whole.is_null())
    return whole


@primitive(math.floor)
def floor(rows: Rows, number: Floats, /) -> pl.Series:
    return truncate(rows, number.floor())


@primitive(math.ceil)
def ceiling(rows: Rows, number: Floats, /) -> pl.Series:
    return truncate(rows, number.ceil())


@primitive(round)
def round_to_int(rows: Rows, number: Floats, ndigits: None = None) -> pl.Series:
    return truncate(rows, number.round(0, mode="half_to_even"))


def scaled(rows: Rows, number: pl.Series, places: int) -> pl.Series:
    """The whole float nearest to the exact `number * 10**places`, with ties going to even."""
    if not 0 <= places <= 22:
        raise NoForm(f"rounding a float to {places} places has no lifted form")
    scale = 10.0**places
    product = number * scale
    rows.doubt(~(product.abs() < 2.0**51))
    nearest = product.round(0, mode="half_to_even")
    tied = (product - nearest).abs() == 0.5
    if not tied.any():
        return nearest
    # The multiplication may have caused a tie, and its error then says which side is nearer.
    error = product_error(number, scale, product)
    return (
        product.ceil().zip_with(error > 0, product.floor()).zip_with(tied & (error != 0), nearest)
    )


@primitive(round)
def round_float(rows: Rows, number: Floats, ndigits: int) -> pl.Series:
    if not (finite := number.is_finite()).all():
        usual = round_float(rows, number.zip_with(finite, pl.Series([0.0])), ndigits)
        return usual.zip_with(finite, number)
    if -15 <= ndigits < 0:
        step = pl.Series([10.0**-ndigits]).new_from_index(0, rows.height)
        ratio = quotient(number, step)
        nearest = ratio.round(0, mode="half_to_even")
        inexact_tie = ((ratio - nearest).abs() == 0.5) & (number != number.floor())
        rows.doubt(~(number.abs() < 2.0**50) | inexact_tie)
        return nearest * step
    whole = scaled(rows, number, ndigits)
    return quotient(whole, pl.Series([10.0**ndigits]).new_from_index(0, rows.height))


@primitive(round)
def round_int(rows: Rows, number: Wholes, ndigits: int) -> pl.Series:
    number = as_ints(number)
    if ndigits >= 0:
        return number
    if ndigits < -17:
        raise NoForm(f"rounding an int to {ndigits} places has no lifted form")
    step: int = 10**-ndigits
    rows.doubt(beyond(number, _INT_LIMIT - step))
    down, twice_rest = number // step, number % step * 2
    up = (twice_rest > step) | ((twice_rest == step) & (down % 2 == 1))
    return (down + as_ints(up)) * step


@primitive(float.is_integer)
def is_whole(rows: Rows, number: Floats, /) -> pl.Series:
    return number.is_finite() & (number == number.floor())


@primitive(math.isnan)
def is_nan(rows: Rows, number: Numbers, /) -> pl.Series:
    return as_floats(number).is_nan()


@primitive(math.isinf)
def is_infinite(rows: Rows, number: Numbers, /) -> pl.Series:
    return as_floats(number).is_infinite()


@primitive(math.isfinite)
def is_finite(rows: Rows, number: Numbers, /) -> pl.Series:
    return as_floats(number).is_finite()


@primitive(math.fabs)
def absolute_float(rows: Rows, number: Numbers, /) -> pl.Series:
    return as_floats(number).abs()


@primitive(math.sqrt)
def square_root(rows: Rows, number: Numbers, /) -> pl.Series:
    number = as_floats(number)
    rows.fail(number < 0, ValueError)
    return number.sqrt()


@primitive(math.radians)
def radians(rows: Rows, number: Numbers, /) -> pl.Series:
    return as_floats(number) * (math.pi / 180)


@primitive(math.degrees)
def degrees(rows: Rows, number: Numbers, /) -> pl.Series:
    return as_floats(number) * (180 / math.pi)
