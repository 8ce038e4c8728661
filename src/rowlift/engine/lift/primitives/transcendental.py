"""Functions whose last digit depends on the C library, so that only CPython can be trusted."""

import math
import operator

from rowlift.engine.lift.per_value import last_resort, per_value
from rowlift.engine.lift.primitives.numbers import Numbers
from rowlift.engine.lift.registry import primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Value


@primitive(operator.pow, pow)
def power_of_floats(
    rows: Rows, base: Numbers | int | float, exponent: Numbers | int | float, /
) -> Value:
    return per_value(rows, pow, float, base, exponent)


last_resort(float, math.sin, math.cos, math.tan, math.asin, math.acos, math.atan, math.atan2)
last_resort(float, math.sinh, math.cosh, math.tanh, math.exp, math.expm1, math.pow, math.cbrt)
last_resort(float, math.log, math.log2, math.log10, math.log1p, math.hypot, math.copysign)
last_resort(float, math.fmod, math.fsum, math.erf)
last_resort(int, math.gcd, math.isqrt, int.bit_length, int.bit_count)
last_resort(bool, math.isclose)
