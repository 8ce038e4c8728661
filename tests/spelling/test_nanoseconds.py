import operator
from datetime import UTC, datetime, time
from itertools import product

import pytest

from rowlift.spelling.nanoseconds import NanoDatetime, with_nanoseconds

NOON = datetime(2024, 1, 1, 12)


@pytest.mark.parametrize("base", [NOON, NOON.replace(tzinfo=UTC), time(12)])
def test_moments_compare_and_hash_as_their_nanoseconds_do(base):
    moments = {
        n: with_nanoseconds(base.replace(microsecond=n // 1000), n % 1000)
        for n in (0, 100, 900, 1000, 1001)
    }
    for (m, one), (n, other) in product(moments.items(), repeat=2):
        for compare in operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge:
            assert compare(one, other) is compare(m, n)
    assert len({*moments.values(), with_nanoseconds(base, 100)}) == len(moments)
    assert moments[100] != "noon"


def test_one_with_no_nanoseconds_is_the_plain_value():
    assert NanoDatetime(2024, 1, 1, 12) in {NOON}
