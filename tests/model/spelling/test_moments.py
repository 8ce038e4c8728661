import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model.spelling.faults import Ambiguous, Unfit
from rowlift.model.spelling.moments import readings_of, to_date, to_datetime, to_time
from rowlift.model.spelling.patterns import formatter, parser
from rowlift.model.spelling.shapes import patterns_of

ZONES = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
AFTERNOON = datetime(2024, 2, 5, 15, 4, 9, 120000, timezone(timedelta(hours=-3, minutes=-30)))


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("dd/MM/yyyy", "05/02/2024"),
        ("d.M.yy", "5.2.24"),
        ("EEEE, MMMM d, yyyy 'at' h:mm a", "Monday, February 5, 2024 at 3:04 PM"),
        ("EEE dd-MMM-yyyy kk KK", "Mon 05-Feb-2024 15 03"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-02-05T15:04:09.120-03:30"),
        ("yyyyDDD Z", "2024036 -0330"),
        ("h 'o''clock' ''", "3 o'clock '"),
    ],
)
def test_writes(pattern, text):
    assert formatter(pattern)(AFTERNOON) == text


def test_writes_dates_times_and_missing_offsets():
    assert formatter("yyyy-MM-dd HH:mmXXX")(date(33, 1, 2)) == "0033-01-02 00:00"
    assert formatter("hh:mm a X")(time(0, 5, tzinfo=UTC)) == "12:05 AM Z"
    with pytest.raises(ValueError, match="no date"):
        formatter("yyyy")(time())


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("%d/%m/%Y", "not % codes"),
        ("YYYY-MM-dd", "write the year as yyyy"),
        ("yyyy-MM-DD", "day of the month as dd"),
        ("dd/mm/yyyy", "write the month as MM"),
        ("yyyy-MM-dd HH:MM", "month twice"),
        ("yyyy-MM-dd hh:mm", "write HH"),
        ("yyyy-MM-ddTHH", "quote text"),
        ("yyyy 'x", "never closed"),
        ("dd/MM", "no year"),
        ("", "no pattern letters"),
    ],
)
def test_a_mistaken_pattern_is_explained(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        parser(pattern)


@given(
    st.datetimes(timezones=ZONES),
    st.sampled_from(["d/M/yyyy", "yyyyMMdd", "EEE, MMMM d yyyy", "dd-MMM-yyyy", "yyyy.D"]),
    st.sampled_from(["H:m:s.SSSSSS", "hh:mm:ss,SSSSSSSSS a", "kkmmssSSSSSS", "a K.m.s.SSSSSS"]),
    st.sampled_from(["XXX", " Z", "X"]),
)
def test_what_a_pattern_writes_it_reads(moment, day, clock, offset):
    pattern = f"{day} {clock}{offset}"
    assert parser(pattern)(formatter(pattern)(moment)).isoformat() == moment.isoformat()


@given(st.text("yMdDEHhmsSaXZ'/:.[ %é\\(", max_size=12), st.text("0129/:. JanPM+Z", max_size=12))
def test_any_pattern_and_text_give_a_moment_or_a_value_error(pattern, text):
    try:
        read, write = parser(pattern), formatter(pattern)
        moments = [read(text), read(write(AFTERNOON))]
    except ValueError:
        return
    assert all(moment is None or isinstance(moment, datetime) for moment in moments)


PIECES = [
    "2024",
    "24",
    "3",
    "12",
    "31",
    "00",
    "Jan",
    "sept",
    "th",
    "Tue",
    "PM",
    "Z",
    "T",
    " at ",
    "+01",
]


@given(st.lists(st.sampled_from([*PIECES, *"-/.:, \u202f"]), max_size=12).map("".join))
def test_any_text_has_sound_patterns_and_gives_a_moment_or_a_known_fault(text):
    for pattern in patterns_of(text):
        parser(pattern)
    for settled in (None, "dd/MM/yyyy", "dd MMM yyyy"):
        try:
            assert (to_datetime(text, settled, False, None) is None) == (not text.strip())
        except (Unfit, Ambiguous):
            continue


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("31/1/2024", "2024-01-31T00:00:00"),
        ("1/31/2024 9:05\u202fPM", "2024-01-31T21:05:00"),
        ("31. 1. 2024", "2024-01-31T00:00:00"),
        ("31 Jan 2024, 12:00 am", "2024-01-31T00:00:00"),
        ("31-JAN-2024", "2024-01-31T00:00:00"),
        ("January 31st, 2024", "2024-01-31T00:00:00"),
        ("31Jan2024", "2024-01-31T00:00:00"),
        ("09/Oct/2023:13:55:36 +0000", "2023-10-09T13:55:36+00:00"),
        ("Sept. 3, 2024 at 3 p.m.", "2024-09-03T15:00:00"),
        ("2024/1/31", "2024-01-31T00:00:00"),
        ("20240131T101112Z", "2024-01-31T10:11:12+00:00"),
        ("Tue, 04 May 2021 09:30:00 GMT", "2021-05-04T09:30:00+00:00"),
        ("2024-01-31 10:11:12.5 +0530", "2024-01-31T10:11:12.500000+05:30"),
        ("2024-01-31T10:11:12.1234567Z", "2024-01-31T10:11:12.123456700+00:00"),
    ],
)
def test_shapes_with_one_reading(text, expected):
    assert [moment.isoformat() for moment in readings_of(text).values()] == [expected]


@pytest.mark.parametrize(
    ("value", "pattern", "strict"),
    [
        (" 2024-1-31 ", None, False),
        ("2024-01-31 00:00:00", None, False),
        (datetime(2024, 1, 31), None, False),
        ("31/1/2024", "dd/MM/yyyy", True),
        ("1/31/2024 12:00:00 AM", "M/d/yyyy", True),
        (20240131, "yyyyMMdd", True),
        ("31/01/2024 0:00", "dd/MM/yyyy", False),
        ("31.01.2024", "dd/MM/yyyy", False),
        ("2024-01-31", "dd/MM/yyyy", False),
        ("31 January 2024", "MM/dd/yyyy", False),
    ],
)
def test_dates(value, pattern, strict):
    assert repr(to_date(value, pattern, strict)) == repr(date(2024, 1, 31))


@pytest.mark.parametrize(
    ("value", "pattern", "strict"),
    [
        ("2023-02-29", None, False),
        ("0000-01-01", None, False),
        ("20-01-05", None, False),
        ("2024-W05-3", None, False),
        ("2024-01-31 00:00:01", None, False),
        ("31/01/2024", None, False),
        (45322, None, False),
        ("01/31/2024", "dd/MM/yyyy", False),
        ("01-31-2024", "dd/MM/yyyy", False),
        ("31/01/24", "dd/MM/yyyy", False),
        ("31/01/24", "dd/MM/yyyy", True),
        ("2024-01-31", "dd/MM/yyyy", True),
        ("Mon 31 Jan 2024", "EEE dd MMM yyyy", True),
        ("2023366", "yyyyDDD", True),
    ],
)
def test_no_date_is_repaired_or_reinterpreted(value, pattern, strict):
    with pytest.raises(Unfit):
        to_date(value, pattern, strict)


@pytest.mark.parametrize(
    ("text", "named"),
    [("03/04/2024", "MM/dd/yyyy"), ("1/31/24", "MM/dd/yy"), ("31-Jan-55", "dd-MMM-yy")],
)
def test_an_open_order_or_century_asks_for_a_pattern(text, named):
    with pytest.raises(Ambiguous) as raised:
        to_date(text, None, False)
    assert f'pattern: "{named}"' in raised.value.fix


def test_a_pattern_with_a_short_year_fixes_the_century():
    assert [to_date(f"1/1/{yy}", "d/M/yy", True).year for yy in (68, 69)] == [2068, 1969]


def test_a_zone_gives_its_offset_to_values_that_have_none():
    texts = ["2024-01-01 12:00", "2024-07-01 12:00", "2024-07-01 12:00Z"]
    offsets = [to_datetime(text, None, False, "Europe/Oslo").isoformat()[19:] for text in texts]
    assert offsets == ["+01:00", "+02:00", "+00:00"]
    for text, cause in [("2024-03-31 02:30", "skip"), ("2024-10-27 02:30", "repeat")]:
        with pytest.raises(Unfit, match=cause):
            to_datetime(text, None, False, "Europe/Oslo")


def test_nanoseconds_survive_a_zone_and_a_pickle():
    moment = to_datetime("2024-01-01 00:00:00.000000007", None, False, "UTC")
    assert pickle.loads(pickle.dumps(moment)).isoformat() == "2024-01-01T00:00:00.000000007+00:00"
    with pytest.raises(Unfit, match="time of day"):
        to_date(moment, None, False)


def test_times():
    texts = ["9:30:00", "9:30 pm", "12 AM", "23:59:59.123456789+01:00"]
    read = [to_time(text, None).isoformat() for text in texts]
    assert read == ["09:30:00", "21:30:00", "00:00:00", "23:59:59.123456789+01:00"]
    assert [to_time(text, None) for text in ("09:30", "23:59:07")] == [time(9, 30), time(23, 59, 7)]
    assert to_time("0930", "HHmm") == time(9, 30)
    for text in ["24:00", "13:00 PM", "930", "2024-01-31 09:30", "09:30:60"]:
        with pytest.raises(Unfit):
            to_time(text, None)
