import gzip
import json
import os
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.json import array, lines, structure
from rowlift.model.errors import RunError
from rowlift.model.flow import Wanted
from rowlift.model.specs import Limits, ReadOptions
from tests.io.formats.json_harness import read

A, B = {"a": 1}, {"a": 2}
texts = st.text(st.sampled_from('ab"\\{}[],: \né'), max_size=6)
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
records = st.lists(st.dictionaries(texts, values, max_size=3), max_size=6)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("json")


def failure(*arguments, **options):
    with pytest.raises(RunError) as caught:
        read(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("chunk_bytes", [1, 20, 1000])
def test_each_line_stands_alone(folder, chunk_bytes):
    data = (
        b'{"a": 1.10} \r\n\n{"a":1}{"a":2}\n{"a":\n1}\n[1]\n \t\n{"a":"\xff"}\n\xef\xbb\xbf{"a":2}'
    )
    got = read(folder / "in.jsonl", data, limits={"chunk_bytes": chunk_bytes})
    assert got.rows == [{"a": 1.1}, B]
    assert [(it.line, it.record) for it in got.originals] == [(1, b'{"a": 1.10}'), (9, b'{"a":2}')]
    malformed = [(3, "malformed"), (4, "malformed"), (5, "malformed")]
    assert got.faults == [*malformed, (6, "not_a_record"), (8, "encoding")]
    assert got.unreadable[-1][0].raw == b'{"a":"\xff"}'
    assert got.skipped == 2


@pytest.mark.parametrize("first", [b"[1,2]", b'[{"a":0}]', b"[INFO] up", b'{"a": "b', b"{", b"7"])
def test_a_bad_first_line_is_one_reject(folder, first):
    got = read(folder / "in.jsonl", first + b'\n{"a":1}\n{"a":2}\n')
    assert (got.rows, got.lines) == ([A, B], [2, 3])
    assert [it.raw for it, _ in got.unreadable] == [first]


@pytest.mark.parametrize("name", ["in.json", "in.jsonl"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize(
    ("data", "rows", "starts"),
    [
        (b"", [], []),
        (b"\n", [], []),
        (b"[ ]\n", [], []),
        (b'{"a":1}', [A], [1]),
        (b'{\n "a": 1\n}\n', [A], [1]),
        (b'\n{"a":1}\n{"a":2}\n', [A, B], [2, 3]),
        (b'[{"a":1},{"a":2}]\n', [A, B], [1, 1]),
        (b'[\n {\n  "a": 1\n },\n\n {"a": 2},\n]\n', [A, B], [2, 6]),
        (b'{\n "a": 1\n}\n{\n "a": 2\n}\n', [A, B], [1, 4]),
    ],
)
def test_the_content_decides_the_layout(folder, name, line_end, mark, data, rows, starts):
    for chunk_bytes in 1, 1000:
        text = mark + data.replace(b"\n", line_end)
        got = read(folder / name, text, limits={"chunk_bytes": chunk_bytes})
        assert (got.rows, got.lines, got.faults) == (rows, starts, [])


def test_a_bad_element_is_one_reject(folder):
    data = b'[{"a":1},\n{"a":NaN},\n7 ,\n"x",{"a":"\\ud800"},\n{"a":2}]'
    got = read(folder / "in.json", data)
    assert (got.rows, got.lines) == ([A, B], [1, 5])
    raw = [(2, b'{"a":NaN}'), (3, b"7"), (4, b'"x"'), (4, b'{"a":"\\ud800"}')]
    assert [(it.line, it.raw) for it, _ in got.unreadable] == raw


@pytest.mark.parametrize(
    ("data", "records"),
    [
        (b'[{"a":1},\n{"a":"x\\"y"}]', None),
        (b'{"n":10,"data":{"items":[{"a":1}],"more":[true,"x"]}}', "data.items"),
        (b'{\n"a":1}', None),
    ],
)
def test_a_document_cut_anywhere_fails_the_run(folder, data, records):
    for end in range(4, len(data)):
        assert "cut short" in failure(folder / "in.json", data[:end], records=records).cause


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        (b'[{"a":1},\n{"a":2,\n{"a":3}\n]', 4, '"}" is missing'),
        (b'[{"a":1},\n{"a":"x},{"a":"y},{"a":3}]', 2, "a quote"),
        (b'[{"a":1}]\n{"a":2}', 2, 'expected "["'),
        (b"a,b\n1,2\n", 1, "starts with 'a,b"),
    ],
)
def test_broken_structure_fails_the_run_at_its_line(folder, data, line, words):
    error = failure(folder / "in.json", data)
    assert (error.place.line, words in error.cause) == (line, True)


WRAPPED = {"id": 7, "data": {"tags": ["x"], "items": [A, B]}, "errors": [{"code": 1}]}


@pytest.mark.parametrize("indent", [None, 2])
def test_a_wrapped_array_needs_its_path(folder, indent):
    path, data = folder / "in.json", json.dumps(WRAPPED, indent=indent).encode()
    error = failure(path, data)
    assert "data.items or errors" in error.cause
    assert "input.records to data.items" in error.fix
    assert read(path, records="data.items").rows == [A, B]
    assert read(path, records=".").rows == [WRAPPED]
    assert read(path, wanted=Wanted(("errors",))).rows == [WRAPPED]
    assert failure(path, records="data.item").fix == "set input.records to data.items"
    assert failure(path, records="id").cause == '"id" is not an array'


def test_lines_that_hold_arrays_are_records_or_pages(folder):
    page = json.dumps(WRAPPED).encode() + b"\n"
    assert read(folder / "in.jsonl", page).rows == [WRAPPED]
    assert read(folder / "in.json", page * 2).rows == [WRAPPED, WRAPPED]
    pages = read(folder / "in.json", records="data.items")
    assert (pages.rows, pages.lines) == ([A, B, A, B], [1, 1, 2, 2])


def test_a_wrapped_array_is_noticed_after_long_metadata(folder):
    data = json.dumps({"about": "x" * 1_500_000, "rows": [A]}).encode()
    assert "input.records to rows" in failure(folder / "in.json", data).fix


def test_a_wrapper_past_the_record_limit_still_names_its_path(folder):
    data = json.dumps({"rows": [{"a": "x" * 1000}] * 1200}).encode()
    assert "rows" in failure(folder / "in.json", data, limits={"record_bytes": 2000}).fix


@pytest.mark.parametrize(("name", "layout"), [("in.jsonl", b"%b\n%b\n{}"), ("in.json", b"[%b,%b]")])
@pytest.mark.parametrize("chunk_bytes", [7, 1000])
def test_limits(folder, name, layout, chunk_bytes):
    data, limits = layout % (b'{"a":[[]]}', b'{"a":[[[{}]]]}'), {"chunk_bytes": chunk_bytes}
    got = read(folder / name, data, limits={**limits, "nesting": 4})
    assert (got.rows[0], [code for _, code in got.faults]) == ({"a": [[]]}, ["nesting"])
    assert not read(folder / name, limits={**limits, "record_bytes": 14}).faults
    error = failure(folder / name, limits={**limits, "record_bytes": 12})
    assert "limits.record_bytes" in error.fix


def test_encodings_and_compression(folder):
    data = gzip.compress('[{"a":"é"},\n{"a":2}]'.encode("utf-16"))
    got = read(folder / "in.json.gz", data, encoding="utf-16")
    assert (got.rows, got.lines) == ([{"a": "é"}, B], [1, 2])
    assert "input.encoding" in failure(folder / "in.json.gz").fix


@pytest.mark.parametrize("chunk_bytes", [5, 1000])
def test_the_sample_does_not_depend_on_the_chunk_size(folder, chunk_bytes):
    data = b'{"a":1}\n\nbad\n{"a":2}\n{"a":3}\n'
    limits, wanted = {"chunk_bytes": chunk_bytes}, Wanted(sample_rows=2)
    got = read(folder / "in.jsonl", data, limits=limits, wanted=wanted)
    assert (got.samples[0].rows, len(got.rows)) == ([A, B], 3)


@pytest.mark.parametrize(("reader", "data"), [(lines, b'{"a":1}\n'), (array, b'[\n{"a":1},')])
def test_a_quiet_pipe_gives_what_it_has(reader, data):
    out, into = os.pipe()
    os.write(into, data)
    file = InputFile(f"/dev/fd/{out}", ReadOptions(), Limits())
    items = reader.read(file, Wanted(sample_rows=100))
    assert next(items).stream
    assert next(items).decode(False).records == [A]
    file.close()
    os.close(out)
    os.close(into)


@given(records, st.sampled_from([None, 1]), st.sampled_from([1, 30, 700, 5000]), st.booleans())
def test_any_array_reads_the_same_however_it_is_cut(folder, rows, indent, chunk_bytes, wrap):
    rows *= 1 + chunk_bytes // 30
    texts = [json.dumps(row, indent=indent).encode() for row in rows]
    data = b"[%b]" % (b",\n" if indent else b",").join(texts)
    if wrap:
        data = b'{"before":%b,"x":%b,"after":{"x":%b}}' % (b"[{}]", data, data)
    limits = {"chunk_bytes": chunk_bytes}
    got = read(folder / "in.json", data, limits=limits, records="x" if wrap else None)
    assert (got.rows, [it.record for it in got.originals]) == (rows, texts)
    line = 1
    for start, text in zip(got.lines, texts, strict=True):
        assert start == line
        line += text.count(b"\n") + bool(indent)


@settings(max_examples=300)
@given(records, st.data(), st.sampled_from(["in.json", "in.jsonl"]))
def test_damage_gives_one_outcome_and_no_invented_record(folder, rows, draw, name):
    rows *= draw.draw(st.sampled_from([1, 12]))
    indent = draw.draw(st.sampled_from([None, 1]))
    several = "\n".join(json.dumps(row, indent=indent) for row in rows)
    data = bytearray(
        draw.draw(st.sampled_from([several, json.dumps(rows, indent=indent)])).encode()
    )
    for _ in range(draw.draw(st.integers(1, 2))):
        at = draw.draw(st.integers(0, len(data)))
        noise = st.sampled_from([b"", *(bytes([byte]) for byte in b'{}[]",:\\\n\rx\xff')])
        data[at : at + draw.draw(st.integers(0, 2))] = draw.draw(noise)

    def outcome(chunk_bytes):
        try:
            got = read(folder / name, data, limits={"chunk_bytes": chunk_bytes})
        except RunError as error:
            return error.place
        assert [json.loads(it.record) for it in got.originals] == got.rows
        return got.originals, got.unreadable

    assert outcome(3) == outcome(400) == outcome(1 << 20)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_large_array_is_cut_without_scanning_or_holding_it(folder, indent, monkeypatch):
    row = {"id": 1, "note": '},{"id"', "lines": [{"id": n, "tags": [{}]} for n in range(9)]}
    path = folder / "large.json"
    path.write_text('{"x": [' + ",".join([json.dumps(row, indent=indent)] * 30_000) + "]}")
    scanned, value_end = [], structure.value_end
    monkeypatch.setattr(
        structure, "value_end", lambda *given, **kw: scanned.append(1) or value_end(*given, **kw)
    )
    file = InputFile(str(path), ReadOptions(records="x"), Limits(chunk_bytes=1 << 17))
    tracemalloc.start()
    chunks = list(array.read(file, Wanted()))[1:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    file.close()
    assert peak < path.stat().st_size / 1.5
    assert len(scanned) < 1200
    assert sum(len(chunk.decode(False).records) for chunk in chunks) == 30_000


def test_rows_need_no_heavy_library():
    modules = "json.lines json.array json.writer cbor console".split()  # noqa: SIM905
    code = "".join(f"import rowlift.io.formats.{module}\n" for module in modules)
    code += "import rowlift.io.rejects.replay\n"
    code += "import sys; print(*{'polars', 'pyarrow', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"\n"
