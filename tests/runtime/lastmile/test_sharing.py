"""Workers that share a large original give what one task gives, or leave the work to one."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.engine.line_lane import map_lines
from rowlift.engine.plan import Port
from rowlift.engine.watch import unwatched
from rowlift.io.files import input_file
from rowlift.model.errors import RunError
from rowlift.model.flow import Sample
from rowlift.model.functions import Loaded
from rowlift.model.specs import ReadOptions
from rowlift.runtime.lastmile import records, transformer
from rowlift.runtime.lastmile.in_order import run_per_record
from rowlift.runtime.lastmile.orders import Order, OriginalFile

LINE = "0123456789" * 100 + "\n"
LINES = 200


def tag(record, options):
    return None if record.startswith("x") else options["tag"] + record


@settings(max_examples=150)
@given(
    start=st.sampled_from(["", "\ufeff"]),
    texts=st.lists(st.text('ax,é""\r\n\n', max_size=40), min_size=1, max_size=2),
    size=st.integers(6, 20),
    header=st.sampled_from(["", "h\n", '"h\ni"\r\n']),
    skip_header=st.booleans(),
)
def test_any_chunks_give_the_same_result(folder, start, texts, size, header, skip_header):
    parts = [folder.write(f"{at}", (start + header + it).encode()) for at, it in enumerate(texts)]
    options = ReadOptions(format="csv", delimiter=",", header=bool(header))
    original, method = (
        OriginalFile("in", tuple(map(str, parts)), options),
        Loaded(tag, ({"tag": "é"},)),
    )
    order = Order(original, "expected", None, ".", skip_header)
    expected = run_per_record(method, unwatched(), order)
    dropped = 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "CHUNK_BYTES", size)
        patch.setattr(records, "BATCH_BYTES", 3)
        patch.setattr(input_file, "_TAIL_BYTES", 5)
        patch.setattr(input_file, "_READ_BYTES", 1)
        patch.setattr(input_file, "_LINES_MEASURED_IN", 1)
        source = records.LineSource(original, skip_header=skip_header)
        sink = records.LineSink("out", None, source)
        sink.write_skipped_header()
        for chunk in (it for it in source.chunks() if not isinstance(it, Sample)):
            result = map_lines(method, Port("output", encoder=sink.encoder), unwatched(), chunk)
            sink.write(result.parts[0])
            dropped += result.tallies[0].filtered
    sink.prepare()
    sink.commit()
    assert (dropped, folder.read("out")) == (expected.dropped, folder.read("expected"))


@pytest.fixture
def outcomes(monkeypatch):
    """Makes a small file count as large, and notes whether sharing it gave the result."""
    monkeypatch.setattr(transformer, "_BYTES_A_WORKER", 1000)
    monkeypatch.setattr(transformer, "usable_cores", lambda: 2)
    monkeypatch.setattr(records, "CHUNK_BYTES", 10_000)
    found, shared = [], transformer.Transformer._shared

    def noting(*arguments):
        found.append((done := shared(*arguments)) is not None)
        return done

    monkeypatch.setattr(transformer.Transformer, "_shared", noting)
    return found


@pytest.mark.parametrize(
    ("made", "body", "is_shared"),
    [
        ("pass", "return None if r < '1' else o['p'] + ','.join(r.split('5')[::-1])", True),
        ("self.tag = re.compile('1')", "return self.tag.sub('', r)", True),
        ("self.n = 0", "self.n += 1; return f'{self.n}{r}'", False),
        ("pass", "o['last'], last = r, o.get('last'); return last", False),
        ("pass", "print(end=''); return r", False),
        ("open('made', 'a').write('.')", "return r", False),
    ],
)
def test_only_a_pure_method_is_shared(folder, run, outcomes, made, body, is_shared):
    code = f"import re\nclass T:\n def __init__(self): {made}\n"
    code += f" def transformRecord(self, r, o): {body}"
    folder.write("mine.py", code)
    lines = [f"{number % 10}{LINE}" for number in range(LINES)]
    folder.write("a.csv", "h\r\n" + "".join(lines) + '"a\nb"')
    done = run("a.csv", options={"p": "p"}, skip_header=True)
    assert outcomes == [is_shared]
    assert "made" not in folder.names() or folder.read("made") == "."
    exec(code, names := {})
    call, options = names["T"]().transformRecord, {"p": "p"}
    results = [call(it, options) for it in (*map(str.rstrip, lines), '"a\nb"')]
    assert folder.read("a.csv") == "\r\n".join(["h", *filter(None, results)])
    assert done.dropped == results.count(None)


def test_a_value_that_differs_between_workers_is_the_same_throughout(folder, run, outcomes):
    method = "def transformRecord(self, r): return ID + str(sum(range(10**5)))"
    folder.write("mine.py", f"import os\nID = os.urandom(8).hex()\nclass T:\n {method}")
    folder.write("a.csv", LINE * LINES)
    run("a.csv")
    assert (outcomes, len(set(folder.read("a.csv").split()))) == ([True], 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("1 / 0", "ZeroDivisionError"), ("7", "returned int"), ("sum(range(10**15))", "timeout")],
)
def test_a_fault_in_a_large_file_names_its_line(folder, define, run, outcomes, fault, message):
    define("transformRecord(r)", f"return {fault} if r == 'bad' else r")
    folder.write("a.csv", LINE * LINES + "bad\nz\n")
    with pytest.raises(RunError, match=rf"^a.csv:{LINES + 1}: .*{message}"):
        run("a.csv", timeout=1 if message == "timeout" else 60)
    assert folder.names() == ["a.csv", "mine.py"]


def test_no_call_follows_or_repeats_one_that_was_killed(folder, define, run):
    define("transformRecord(r)", "print(r, file=open('calls', 'a')); os.kill(os.getpid(), 9)")
    folder.write("a.csv", "a\nb\n")
    with pytest.raises(RunError, match=r"^a.csv:1: mine.T: the code ended its process \(Killed"):
        run("a.csv")
    assert (folder.read("calls"), os.path.getsize("a.csv")) == ("a\n", 4)
