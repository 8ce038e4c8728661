from datetime import date, timedelta

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model.columns.values import spelled_dates


@given(
    st.sampled_from([date.min, date(1969, 12, 30), date(2024, 2, 27), date(9999, 12, 26)]),
    st.lists(st.none() | st.integers(0, 5), max_size=12),
)
def test_dates_close_together_or_far_apart(first, steps):
    days = [None if step is None else first + timedelta(step) for step in steps]
    expected = [day and day.isoformat() for day in days]
    assert spelled_dates(pl.Series(days, dtype=pl.Date)).to_list() == expected
