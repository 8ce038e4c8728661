import os
import subprocess
import sys
from datetime import UTC, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.formats.json.codec import loads
from rowlift.model.errors import Invalid
from rowlift.model.spelling.nanoseconds import with_nanoseconds

NOON = datetime(2024, 1, 1, 12)


class Plain:
    def __init__(self, held):
        self.held = held


def kept(loaded, rows):
    for row in rows if loaded.observe else ():
        loaded.observe(row, *loaded.extra)
    return [row for row in rows if loaded.call(row, *loaded.extra)]


@given(keys=st.lists(st.none() | st.integers(0, 3) | st.text("01'", max_size=2)))
def test_it_agrees_with_a_dict(entry, keys):
    rows = [{"k": key, "n": n} for n, key in enumerate(keys)]
    for keep, order in ("first", rows[::-1]), ("last", rows):
        expected = sorted({row["k"]: row for row in order}.values(), key=lambda row: row["n"])
        assert kept(entry("dedupe", "filter", fields=["k"], keep=keep), rows) == expected


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (1, 1.0, True),
        (Decimal("1.50"), 1.5, True),
        (Decimal("1E+2"), 100, True),
        (-0.0, 0, True),
        (float("nan"), float("nan"), True),
        ({"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, True),
        (*map(datetime.fromisoformat, ("2024-01-01T01:00+01:00", "2024-01-01T00:00Z")), True),
        (with_nanoseconds(NOON, 1), pd.Timestamp("2024-01-01 12:00:00.000000001"), True),
        ({0, 8}, {8, 0}, True),
        (Plain(1), Plain(1), True),
        (Plain(1), Plain(2), False),
        *(
            (with_nanoseconds(it, 100), with_nanoseconds(it, other), False)
            for it in (NOON, NOON.replace(tzinfo=UTC), time(12))
            for other in (0, 900)
        ),
        (pd.Timedelta(100), pd.Timedelta(900), False),
        ((with_nanoseconds(NOON, 1),), (NOON,), False),
        (NOON, NOON.replace(tzinfo=UTC), False),
        (NOON, NOON.isoformat("T", "microseconds"), False),
        (*loads(b"[0.1, 0.10000000000000000001]"), False),
        (np.array([0.1]), np.array([0.1 + 1e-12]), False),
        (1, True, False),
        (1, "1", False),
        (None, "", False),
        ("\ud800", "\ud801", False),
        (Decimal("0." + "1" * 40), Decimal("0." + "1" * 41), False),
    ],
)
def test_what_counts_as_the_same(entry, one, other, same):
    assert len(kept(entry("dedupe", "filter"), [{"k": one}, {"k": other}])) == (1 if same else 2)


def test_a_record_without_the_key_is_rejected_and_keeps_its_turn(entry):
    loaded = entry("dedupe", "filter", fields=["k"], keep="last")
    rows = [{}, {"k": 1}, {"k": 1}]
    for row in rows:
        loaded.observe(row, *loaded.extra)
    with pytest.raises(Invalid, match='no field "k"'):
        loaded.call(rows[0], *loaded.extra)
    assert [loaded.call(row, *loaded.extra) for row in rows[1:]] == [False, True]


def test_keys_go_to_a_file_that_has_no_name(tmp_path):
    script = """
import os, sys
from rowlift.steps import scratch, state
scratch._CACHE_KIB, state._MOST_BYTES_IN_MEMORY = 64, 100_000
keys = state.SeenKeys(None)
assert all(keys.add(n.to_bytes(16), None) for n in range(20_000))
assert not keys.add(bytes(16), None)
links = [os.path.realpath(entry.path) for entry in os.scandir("/proc/self/fd")]
print(sum(link.startswith(sys.argv[1]) for link in links), os.listdir(sys.argv[1]))
"""
    environment = {**os.environ, "SQLITE_TMPDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], env=environment)
    assert printed == b"1 []\n"
