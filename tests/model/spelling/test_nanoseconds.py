import operator
from datetime import UTC, datetime, time, timedelta, timezone
from itertools import product

import pytest

from rowlift.model.spelling.nanoseconds import NanoDatetime, with_nanoseconds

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


def test_arithmetic_keeps_nanoseconds():
    noon, hour = datetime(2024, 1, 1, 12, tzinfo=UTC), timedelta(hours=1)
    early, late = with_nanoseconds(noon, 1), with_nanoseconds(noon, 999)
    gap = late - early
    results = {
        "13:00:00.000000999+00:00": [late + hour, hour + late, late.replace(hour=13)],
        "12:00:00.000000998+00:00": [gap + noon],
        "11:00:00.000000999+00:00": [late - hour],
        "12:00:00.000001997+00:00": [late + gap, late - (early - late), early + 2 * abs(-gap)],
        "11:59:59.999999002+00:00": [early + (noon - late)],
        "13:00:00.000000999+01:00": [late.astimezone(timezone(hour))],
        "12:00:00+00:00": [late.replace(microsecond=0), late - (late - noon)],
    }
    for text, moments in results.items():
        assert {it.isoformat() for it in moments} == {f"2024-01-01T{text}"}
    assert late.time().replace(hour=1).isoformat() == "01:00:00.000000999"


def duration(nanoseconds):
    return with_nanoseconds(timedelta(microseconds=nanoseconds // 1000), nanoseconds % 1000)


def test_a_duration_is_divided_and_scaled_to_the_nanosecond():
    assert duration(1001) / 1 == duration(1001) == duration(2003) // 2 == duration(2002) * 0.5
    assert [duration(n) / 2 for n in (5, 7, -5)] == [duration(2), duration(4), duration(-2)]
    assert duration(3) / -0.5 == duration(-6)
    assert duration(3) and duration(3).total_seconds() == 3e-9
    for m, n in product((3, -1001, 2000, 10**18 + 1), repeat=2):
        one, other = duration(m), duration(n)
        assert (one / other, one // other, one % other) == (m / n, m // n, duration(m % n))
        assert divmod(one, other) == (m // n, duration(m % n))
    with pytest.raises(ZeroDivisionError):
        duration(3) / 0
    with pytest.raises(TypeError):
        1 / duration(3)


def test_a_plain_moment_takes_a_durations_nanoseconds():
    assert (NOON + duration(1001)).isoformat() == "2024-01-01T12:00:00.000001001"
    assert (NOON - duration(1)).isoformat() == "2024-01-01T11:59:59.999999999"
    assert NOON.date() + duration(1) == duration(1) + NOON.date() == NOON.date() - duration(1)


def test_a_duration_with_nanoseconds_passes_for_a_timedelta():
    import pickle

    fine = pickle.loads(pickle.dumps(duration(1001)))
    assert isinstance(fine, timedelta) and (fine.microseconds, fine.nanosecond) == (1, 1)
    assert timedelta(microseconds=1) < fine < timedelta(microseconds=2) and +fine == fine
    assert str(fine) == "0:00:00.000001001" and len({fine, duration(1001)}) == 1


@pytest.mark.parametrize("output", ["out.parquet", "out.jsonl", "out.csv", "out.xlsx"])
def test_durations_with_nanoseconds_go_through_a_run(folder, output):
    import pyarrow as pa
    import pyarrow.parquet as pq

    spans = pa.array([1001, 2000], pa.duration("ns"))
    pq.write_table(pa.table({"at": [NOON] * 2, "span": spans}), folder.path / "in.parquet")
    code = "def transform(row): return {'end': row['at'] + row['span'], 'twice': row['span'] * 2}"
    folder.pipeline({"transformer": {"code": code}})
    assert folder.run("in.parquet", output).written == 2
    folder.pipeline()
    folder.run(output, "back.jsonl")
    first = {"end": "2024-01-01T12:00:00.000001001", "twice": "PT0.000002002S"}
    assert folder.records("back.jsonl")[0] == first
