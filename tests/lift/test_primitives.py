import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.lift.primitives import numbers
from tests.lift.harness import check_primitive, entries, label


@pytest.mark.parametrize("entry", entries(numbers), ids=label)
@given(data=st.data())
def test_primitive_agrees_with_python(entry, data):
    small = {"exponent": st.integers(-3, 70), "places": st.integers(-3, 70)}
    check_primitive(entry, data, ndigits=st.integers(-18, 24), **small)
