"""Byte ranges give what the record-by-record way gives, or give up."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.engine.watch import unwatched
from rowlift.model.errors import RunError
from rowlift.model.specs import ReadOptions
from rowlift.runtime.lastmile import ranges, worker
from rowlift.runtime.lastmile.classes import Method
from rowlift.runtime.lastmile.orders import Order, Original
from rowlift.runtime.lastmile.records import Records

LINE = "0123456789" * 100 + "\n"
LINES = 17_000


def tag(record, options):
    return None if record.startswith("x") else options["tag"] + record


@settings(max_examples=60)
@given(
    text=st.tuples(st.sampled_from(["", "\ufeff"]), st.text('ax,é"\r\n\n', min_size=1)).map(
        "".join
    ),
    size=st.integers(1, 12),
    processes=st.integers(1, 3),
    skip_header=st.booleans(),
)
def test_any_text_gives_the_same_result(folder, text, size, processes, skip_header):
    path = str(folder.write("in", text.encode()))
    original = Original(path, (path,), ReadOptions(format="csv", delimiter=","))
    order, method = Order(original, "out", None, ".", 60), Method(tag, True, 2)
    expected = worker._run_per_record(method, {"tag": "é"}, skip_header, unwatched(), order)
    os.rename("out", "expected")
    records = Records(original, unwatched(), skip_header=skip_header)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranges, "_RANGE_BYTES", size)
        patch.setattr(ranges, "BATCH_BYTES", 5)
        attempt = ranges._Attempt(method, {"tag": "é"}, records, order, len(text.encode()))
        done = attempt.run(processes)
    if done is None:
        assert '"' in text and not os.path.exists("out")
    else:
        assert (done, folder.read("out")) == (expected, folder.read("expected"))


class Methods:
    count = 0

    def plain(self, record, options):
        return options.get("prefix", "") + ",".join(record.upper().split(",")[::-1])

    def in_self(self, record, options):
        self.count += 1
        return f"{self.count}{record}"

    def in_options(self, record, options):
        options["last"], last = record, options.get("last")
        return last

    def prints(self, record, options):
        print(record)
        return record


@pytest.mark.parametrize("name", ["plain", "in_self", "in_options", "prints"])
def test_only_a_pure_method_is_shared(folder, name):
    path = str(folder.write("in", LINE * LINES))
    original = Original(path, (path,), ReadOptions(format="csv"))
    method, order = Method(getattr(Methods(), name), True, 2), Order(original, "out", None, ".", 60)
    done = ranges.in_ranges(method, {}, Records(original, unwatched()), order)
    assert (done is not None) == (name == "plain")


@pytest.mark.parametrize(
    ("fault", "message"),
    [("1 / 0", "ZeroDivisionError"), ("7", "returned int"), ("sum(range(10**15))", "timeout")],
)
def test_a_fault_in_a_large_file_names_its_line(folder, define, run, fault, message):
    define("transformRecord(r)", f"return {fault} if r == 'bad' else r")
    folder.write("a.csv", LINE * LINES + "bad\nz\n")
    with pytest.raises(RunError, match=rf"^a.csv:{LINES + 1}: .*{message}"):
        run("a.csv", timeout=1 if message == "timeout" else 60)
    assert folder.names() == ["a.csv", "mine.py"]
