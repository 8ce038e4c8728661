import json
import os
import resource
import signal
import stat
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.rejects import RejectsFile, pack
from rowlift.model.errors import Problem, RunError
from rowlift.model.flow import Original, Replay
from rowlift.model.identities import unknown_siblings
from rowlift.model.rejects import Reject
from tests.io.formats.json_harness import crossed, read, write
from tests.support import field_step

FROZEN = Path(__file__).with_name("test_rejects_format_1.jsonl")
ERRORS = (Problem("a", "min", "too low"),)
ONE = 0, Original(2, b'{"a": 1.10}'), Reject("check", ERRORS)


def keep(path, *rejects, spellings=None):
    file = RejectsFile(path)
    file.write(crossed(pack(rejects, spellings or {})), "in", 10)
    file.close()
    return file


def rejected(path, originals):
    keep(path, *((0, original, Reject("input", ERRORS)) for original in originals))
    return path


def replay(path, *edits):
    text = path.read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return read(path.with_name("edited"), text.encode(), format="rejects")


def test_a_line_has_the_keys_of_the_contract_and_no_others(tmp_path):
    file = keep(tmp_path / "new" / "r.jsonl", ONE)
    text = Path(file.path).read_text()
    assert text == (
        '{"format":1,"source":"in","line":12,"step":"check",'
        '"errors":[{"field":"a","code":"min","message":"too low"}],"record":{"a": 1.10}}\n'
    )
    assert (file.written, file.moved_aside) == (1, None)
    assert stat.S_IMODE(os.stat(file.path).st_mode) == 0o600


def test_extra_keys(tmp_path):
    original = Original(5, None, b"caf\xe9", {"format": "json"}, "first")
    reject = 0, original, Reject("out", (Problem("\udc80", "x", "\ud800"),), (1,), ())
    keep(tmp_path / "r", reject, spellings={"a": ","})
    assert json.loads((tmp_path / "r").read_text()) == {
        "format": 1,
        "source": "first",
        "line": 5,
        "step": "out",
        "errors": [{"field": "\\udc80", "code": "x", "message": "\\ud800"}],
        "raw": "caf\ufffd",
        "raw_base64": "Y2Fm6Q==",
        "child": [1],
        "destinations": [],
        "spellings": {"a": ","},
        "context": {"format": "json"},
    }


def test_a_record_of_several_lines_takes_one(tmp_path):
    keep(tmp_path / "r", (0, Original(0, b'{\r\n "a": [\r\n 1.10]\r\n}'), Reject("s", ERRORS)))
    assert (tmp_path / "r").read_bytes().endswith(b'"record":{"a":[1.10]}}\n')


def test_no_earlier_file_is_overwritten(tmp_path):
    path = tmp_path / "r.jsonl"
    for text in "first", "second":
        path.write_text(text)
        os.utime(path, (0, 0))
        assert Path(keep(path, ONE).moved_aside).read_text() == text
    names = ["r.19700101T000000Z-2.jsonl", "r.19700101T000000Z.jsonl", "r.jsonl"]
    assert sorted(os.listdir(tmp_path)) == names


def test_with_no_rejects_only_retiring_touches_the_path(tmp_path):
    path = tmp_path / "r.jsonl"
    keep(path).close(retire=True)
    assert not os.listdir(tmp_path)
    path.write_text("old")
    file = keep(path)
    assert path.read_text() == "old"
    file.close(retire=True)
    file.close(retire=True)
    assert [str(it) for it in tmp_path.iterdir()] == [file.moved_aside]


def test_each_write_reaches_the_file_and_retiring_leaves_it(tmp_path):
    file = RejectsFile(tmp_path / "r")
    file.write(pack([ONE], {}), "in", 1)
    assert (tmp_path / "r").read_text().count("\n") == 1
    file.close()
    file.close(retire=True)
    assert os.listdir(tmp_path) == ["r"]


def test_a_pipe_is_just_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    out = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    keep(pipe, ONE).close(retire=True)
    assert json.loads(os.read(out, 1000))["line"] == 12
    assert os.listdir(tmp_path) == ["pipe"]
    os.close(out)


def test_a_failed_write_leaves_only_whole_lines(tmp_path):
    file = RejectsFile(tmp_path / "r")
    file.write(pack([ONE], {}), "in", 1)
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limit[1]))
    try:
        with pytest.raises(RunError, match="cannot write the rejects"):
            file.write(pack([ONE], {}), "in", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)
    file.close()
    assert len(replay(tmp_path / "r").rows) == file.written == 1


@pytest.mark.parametrize("chunk_bytes", [1, 10_000])
def test_format_1_keeps_opening(chunk_bytes):
    got = read(FROZEN, format="rejects", limits={"chunk_bytes": chunk_bytes})
    assert got.rows == [{"qty": "-1,5", "note": None}, {"price": 1.1}, {"1": b"\xff"}]
    assert [(it.source, it.line) for it in got.originals] == [
        ("a.csv", 3),
        ("b.jsonl", 7),
        ("c.cbor", 1),
    ]
    assert [(it.source, it.spellings) for it in got.samples] == [
        ("a.csv", {"qty": ","}),
        ("b.jsonl", {}),
        ("c.cbor", {}),
    ]
    assert got.replays == {1: Replay(frozenset({"hook"}), (2, 0), (), unknown_siblings((2, 0)))}
    assert (got.faults, got.unreadable[0][0].raw) == ([(8, "encoding")], b'{"a":"caf\xe9"}')


@pytest.mark.parametrize(
    ("name", "data", "options", "edit"),
    [
        ("in.jsonl", b'{"a":"caf\xe9","b":"1"}\n', {}, ("\ufffd", "é")),
        ("in.csv", b"a;b\ncaf\xe9;1\n", {}, ("\ufffd", "é")),
        ("in.csv", "a;b\ncafé;1;2\n".encode(), {}, (";1;2", ";1")),
        ("in.fwf", b"caf\xe91\n", {"widths": {"a": 4, "b": 1}, "header": False}, ("\ufffd", "é")),
    ],
)
def test_raw_is_rejected_again_until_it_is_mended(tmp_path, name, data, options, edit):
    ((original, problem),) = read(tmp_path / name, data, **options).unreadable
    path = rejected(tmp_path / "r", [original])
    ((again, why),) = replay(path).unreadable
    assert (again.raw, why.code) == (original.raw, problem.code)
    mended = replay(path, edit)
    assert mended.rows == [json.loads(mended.originals[0].record)] == [{"a": "café", "b": "1"}]


def test_cbor_types_come_back_around_an_edit(tmp_path):
    row = {1: b"ab", "n": {2: [float("inf"), cbor2.undefined]}, "d": Decimal("1.5"), "gone": 0}
    first = read(tmp_path / "in.cbor", cbor2.dumps(row) + cbor2.dumps({"plain": 1}))
    assert first.originals[1].context is None
    path = rejected(tmp_path / "r", first.originals)
    assert write(tmp_path / "out.cbor", replay(path).rows)[0] == (tmp_path / "in.cbor").read_bytes()
    edited = replay(path, ('"YWI="', '"Yw=="'), ('1.5,"gone":0', '2.50,"new":1')).rows[:1]
    expected = {1: b"c", "n": row["n"], "d": Decimal("2.50"), "new": 1}
    assert write(tmp_path / "out.cbor", edited)[0] == cbor2.dumps(expected)


def test_arrow_types_come_back(tmp_path):
    import pyarrow

    from rowlift.io.formats.arrow.originals import context_of

    context = context_of(pyarrow.schema({"at": pyarrow.timestamp("us", "UTC")}))
    text = b'{"at":"2024-01-02T00:00:00+00:00"}'
    originals = [Original(0, text, context=context), Original(1, raw=text, context=context)]
    got = replay(rejected(tmp_path / "r", originals))
    assert got.rows == [{"at": datetime(2024, 1, 2, tzinfo=UTC)}] * 2
    assert got.samples[0].types["at"].kind == "datetime"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"format":2,"origin":{}}', "in format 2"),
        (b'{"a":1}', "not a reject"),
        (b'{"format":1,"source":"a","line":1}', 'neither "record" nor "raw"'),
        (b'{"format":1,"source":"a","line":1,"record":{"a":}}', "not a reject"),
    ],
)
def test_a_line_that_is_no_reject_stops_the_replay(tmp_path, line, words):
    with pytest.raises(RunError, match=f"r:6: .*{words}"):
        read(tmp_path / "r", FROZEN.read_bytes() + b"\r\n" + line, format="rejects")


def test_an_empty_file_replays_nothing(tmp_path):
    got = read(tmp_path / "r", b"", format="rejects")
    assert (len(got.samples), got.rows) == (1, [])


@given(st.integers(0, 780), st.integers(0, 3), st.text('{}[]",:01a\n', max_size=2))
def test_any_edit_is_replayed_or_refused_clearly(tmp_path_factory, at, removed, added):
    text = FROZEN.read_text()
    data = (text[:at] + added + text[at + removed :]).encode()
    try:
        got = read(tmp_path_factory.getbasetemp() / "edited", data, format="rejects")
    except RunError as error:
        assert error.place.line
    else:
        assert len(got.rows) + len(got.unreadable) == 4


def test_signs_that_a_format_would_take_for_its_own_are_kept(folder):
    texts = ["100%", "%d %s", "}\n{", "%%"]
    folder.write("5%d.jsonl", [{"text": it} for it in texts])
    folder.pipeline(field_step("text", "return int(value)"))
    folder.run("5%d.jsonl")
    rejects = folder.records("rejects.jsonl")
    assert [(it["line"], it["record"]["text"]) for it in rejects] == list(enumerate(texts, 1))
    assert all(it["source"].endswith("5%d.jsonl") for it in rejects)
