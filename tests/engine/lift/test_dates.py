import calendar
import datetime as dt
import time
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.lift.harness import FLOATS, INTS, STRATEGIES, TEXTS, agree, define

NAMES = {
    **{name: getattr(dt, name) for name in dt.__all__},
    "calendar": calendar,
    "INDIA": timezone(timedelta(hours=5, minutes=30)),
}
_RECENT = st.datetimes(datetime(1960, 1, 1), datetime(2040, 1, 1))
_ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=-8)), timezone(timedelta(seconds=1))])
COLUMNS = {
    "d": st.dates() | _RECENT.map(datetime.date) | st.sampled_from([date.min, date.max]),
    "t": st.one_of(
        STRATEGIES[datetime],
        st.builds(lambda it, zone: it.replace(tzinfo=zone, fold=0), _RECENT, _ZONES),
        st.sampled_from([datetime.min, datetime.max, datetime(2024, 2, 29, tzinfo=UTC)]),
    ),
    "s": st.one_of(
        st.timedeltas(timedelta(days=-400), timedelta(days=400)),
        st.timedeltas(timedelta(days=-(10**8)), timedelta(days=10**8)),
    ).map(lambda span: span // timedelta.resolution),
    "n": st.integers(-2, 62) | st.integers(1, 12) | st.integers(1890, 2100) | INTS,
    "x": FLOATS | st.integers(-(10**7), 10**7).map(lambda halves: halves / 2e6),
}
COLUMNS |= {name + "2": values for name, values in COLUMNS.items()}
ORDINARY = {
    "d": date(2024, 1, 28),
    "t": datetime(2024, 1, 28, 9, 5, 7, 120, UTC),
    "s": 10**11 + 7,
    "n": 3,
    "x": 1.5,
}

EXPRESSIONS = """
d.year, d.month, d.day, d.weekday(), d.isoweekday(), d.toordinal(), bool(d)
t.year, t.month, t.day, t.hour, t.minute, t.second, t.microsecond, t.weekday(), t.date()
d.isocalendar()[1], d.isocalendar().year, tuple(t.isocalendar()), d.isocalendar() == (2024, 4, 7)
{(2024, 4, 7): "found"}.get(tuple(d.isocalendar()))
date(n, n2, 29 - n2)
date(2024, n, n2)
date.fromordinal(n)
datetime(2023, 2, n, n2)
datetime(n, 1, 1, 0, n2, n2, n, tzinfo=INDIA)
datetime.combine(d, time(1, 2, 3, 4, UTC)), datetime.combine(t, time.max)
d.replace(day=n)
d.replace(year=n, month=n2)
t.replace(month=n, hour=n2)
t.replace(second=0, microsecond=n, tzinfo=None), t.replace(tzinfo=INDIA)
calendar.monthrange(n, n2)[1], calendar.isleap(n)
d + s, s + d
d - s
t + s
t - s
d - d2
t - t2
d < d2, d == d2, d >= date(2000, 1, 1), max(d, d2)
t == t2, t != t2, t == t.astimezone(INDIA)
t <= t2
s + s2, s - s2, -s, abs(s), s < s2, s == s2, bool(s)
s // s2, s % s2
s / s2
s * n, n * s
s // n
s.days, s.seconds, s.microseconds, str(s)
s.total_seconds()
timedelta(days=n, hours=n2)
timedelta(seconds=x)
timedelta(x, x2, n, minutes=x, weeks=1)
timedelta(microseconds=x, milliseconds=x2)
t.astimezone(UTC), t.astimezone(tz=INDIA)
t.timestamp()
t.utcoffset(), t.tzinfo is None, not t.tzinfo
datetime.fromtimestamp(n, UTC), datetime.fromtimestamp(n, tz=INDIA)
datetime.fromtimestamp(x, INDIA)
datetime.fromtimestamp(x), date.fromtimestamp(n)
d.isoformat(), str(d), f"{d} {d:%d.%m.%y %H:%M:%S %z}"
t.isoformat(), str(t), f"{t}"
t.isoformat("%", "milliseconds"), t.isoformat(timespec="hours"), t.isoformat(" ", "microseconds")
t.isoformat(timespec="minutes"), t.isoformat(timespec="seconds")
t.strftime("%Y-%m-%dT%H:%M:%S.%f%z"), t.strftime("%a %-d %B %G é %I%p %% %%T %j %T %Z")
""".strip().splitlines()


def function_of(expression):
    """Each variable is a column. The errors that Python raises are results too."""
    names = [name for name in COLUMNS if name in compile(expression, "", "eval").co_names]
    read = "timedelta(microseconds=row[{!r}])".format
    lines = [f"{name} = " + (read(name) if name[0] == "s" else f"row[{name!r}]") for name in names]
    source = f"""
def transform(value, row):
    {"; ".join(lines)}
    try:
        return {expression}
    except ValueError:
        return "ValueError"
    except OverflowError:
        return "OverflowError"
    except TypeError:
        return "TypeError"
"""
    return define(source, **NAMES), names


@pytest.fixture
def local_zone(monkeypatch):
    def change(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield change
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_agrees_with_python(expression, local_zone):
    local_zone("UTC0")
    function, names = function_of(expression)
    assert agree(function, **{name: [ORDINARY[name[0]]] for name in names}) == 1

    @settings(max_examples=settings().max_examples // 8)
    @given(st.lists(st.tuples(*(COLUMNS[name] for name in names)), min_size=12, max_size=20))
    def check(rows):
        agree(function, **dict(zip(names, zip(*rows, strict=True), strict=True)))

    check()


def test_local_time_elsewhere_is_left_to_python(local_zone):
    local_zone("EST5EDT")
    moments = [datetime(2024, 7, 1), datetime(2024, 7, 1, tzinfo=UTC)]
    assert agree(function_of("t.timestamp(), t.astimezone(UTC)")[0], t=moments) == 0.5
    assert agree(function_of("datetime.fromtimestamp(n)")[0], n=[0]) == 0


def _damaged(text, at, insert, drop):
    at %= len(text) + 1
    return text[:at] + insert + text[at + drop :]


def spellings(write):
    written = COLUMNS["t"].map(write)
    slips = st.sampled_from(["", "0", "6", "9", " ", "\t", "z", "Z", "-", ":", "٣", "\n", "."])
    damaged = st.builds(_damaged, written, st.integers(0, 40), slips, st.integers(0, 1))
    return st.lists(written | damaged | damaged | TEXTS, min_size=35, max_size=45)


READING = """
def transform(value, row, read, *form):
    try:
        return read(value, *form)
    except ValueError:
        return "unreadable"
"""
FORMS = """%Y-%m-%d|%m/%d/%y|%Y%m%d|%d %b %Y|%B %d, %Y|%a %d.%m.%Y|%Y-%j|%Y-%m|%Y-%m-%d %H:%M:%S
|%d/%m/%Y %I:%M %p|%Y-%m-%dT%H:%M:%S.%fZ|%Y-%m-%dT%H:%M:%S%z|%Y%m%d%H%M%S|%d %b %Y %H:%M %z|%H:%M
|%d/%m/%y %H:%M|%a, %d %B %Y %I:%M:%S %p %z|%Y%m%d %H:%M:%S""".replace("\n", "").split("|")


@pytest.mark.parametrize("form", FORMS)
def test_strptime(form):
    function = define(READING)
    usual = [ORDINARY["t"].strftime(form), "n/a"] * 20
    assert agree(function, datetime.strptime, form, value=usual) == 1

    @settings(max_examples=settings().max_examples // 10)
    @given(spellings(lambda moment: moment.strftime(form)))
    def check(texts):
        agree(function, datetime.strptime, form, value=texts)

    check()


@pytest.mark.parametrize("read", [date.fromisoformat, datetime.fromisoformat])
@pytest.mark.parametrize(
    "write",
    [
        datetime.isoformat,
        lambda moment: moment.isoformat(" ", "minutes"),
        lambda moment: moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        lambda moment: moment.date().isoformat(),
        lambda moment: moment.strftime("%G-W%V-%u"),
    ],
)
@settings(max_examples=settings().max_examples // 10)
@given(data=st.data())
def test_fromisoformat(read, write, data):
    assert agree(define(READING), read, value=data.draw(spellings(write))) > 0.5


def test_dates_that_polars_would_forgive():
    texts = ["20-01-05", "2024-02-30", "0000-01-01", "2024-01-05 ", "2024-1-5"] * 8
    assert agree(define(READING), datetime.strptime, "%Y-%m-%d", value=texts) == 1
    texts = ["2016-12-31 23:59:60", "2024-01-05 24:00:00", "2024-01-05  1:2:3"] * 12
    assert agree(define(READING), datetime.strptime, "%Y-%m-%d %H:%M:%S", value=texts) == 1


@pytest.mark.parametrize("offset", ["+0160", "+2400", "+2359", "-00:00", "+01:30:15", "z"])
def test_odd_offsets(offset):
    texts = [f"2024-01-01T00:00:{second:02}{offset}" for second in range(50)]
    assert agree(define(READING), datetime.strptime, "%Y-%m-%dT%H:%M:%S%z", value=texts) == 1
    assert agree(define(READING), datetime.fromisoformat, value=texts) == 1


@pytest.mark.parametrize("first", [date.min, date(1969, 6, 1), date(9998, 1, 1)])
def test_a_run_of_days_is_written_and_read_again(first):
    days = [first + timedelta(at) for at in range(730)]
    assert agree(lambda value, row: value.strftime("%a %d/%m/%Y"), value=days) == 1
    texts = [f"{day.day}/{day.month}/{day.year:04}" for day in days]
    for column in texts, [*texts, None], [*texts, "31/2/2000"]:
        share = agree(lambda value, row: datetime.strptime(value, "%d/%m/%Y"), value=column)
        assert round(share * len(column)) == len(days)
