"""The codec against a reader too simple to be wrong, in both lanes and at any chunk size."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.formats.delimited import frames, head, reader
from rowlift.io.formats.delimited.cuts import cut, cut_in_tail
from rowlift.io.formats.delimited.dialect import Dialect
from rowlift.io.formats.delimited.reader import decode
from rowlift.model.errors import RunError
from rowlift.model.flow import Wanted
from rowlift.model.specs import Limits
from tests.io.formats.text_files import outcome, read

NOISE = [b'"', b'"', b'""', b",", b",", b", ", b"\n", b"\n", b"\r\n", b"\r", b"a", b" ", b"\0"]
NOISE += [b"x^", b"\xff", b"\xef\xbb\xbf", "é".encode(), b'","', b'"\n"', b"a,b\n", b"\\", b'\\"']
CELLS = [b"", b"a", b"bc", b" ", b'""', b'"a"', b'"a,"', b'"\n"', b'"a\r\nb"', b'"""a"""', b"x^"]

quotings = st.sampled_from(["standard", "standard", "backslash", "none"])
noise = st.lists(st.sampled_from(NOISE), max_size=30).map(b"".join)
dialects = st.builds(
    Dialect,
    st.just(","),
    spaced=st.sampled_from([False, False, False, True]),
    columns=st.sampled_from([("a",), ("a", "b"), ("a", "b", "c")]),
    trailing=st.sampled_from([0, 0, 0, 1]),
    pad=st.booleans(),
    quoting=quotings,
)


@st.composite
def nearly_regular(draw, span):
    """Good rows with a little damage, which is what might fool the checks on Polars."""
    end = draw(st.sampled_from([b"\n", b"\r\n"]))
    row = st.lists(st.sampled_from(CELLS), min_size=span, max_size=span).map(b",".join)
    data = b"".join(line + end for line in draw(st.lists(row, min_size=1, max_size=6)))
    for _ in range(draw(st.integers(0, 2))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(st.sampled_from([b"", *NOISE])) + data[at + draw(st.booleans()) :]
    return data


@st.composite
def bodies(draw):
    dialect = draw(dialects)
    return draw(noise | nearly_regular(dialect.span)), dialect


def simple_record(text, at, spaced, quoting):
    """The cells of the record at a place, and where they end. No cells if a quote is wrong."""
    cells = []
    escapes = ('""',) if quoting == "standard" else ('\\"', "\\\\", "\\\n", "\\\r")
    while True:
        cell = ""
        if text[at : at + 1] == '"' and quoting != "none":
            at += 1
            while text[at : at + 1] != '"' or text.startswith(escapes, at):
                if at >= len(text):
                    return None, at
                at += text.startswith(escapes, at)
                cell += text[at]
                at += 1
            at += 1
            cells.append(cell)
        else:
            while text[at : at + 1] not in ("", ",", "\r", "\n"):
                cell += text[at]
                at += 1
            cells.append(cell or None)
        if text[at : at + 1] != ",":
            return (cells if text[at : at + 1] in "\r\n" else None), at
        at += 2 if spaced and text[at : at + 2] == ", " else 1


def simple_records(text, spaced, quoting):
    """Each record's start, line, text and cells."""
    at = 0
    while at < len(text):
        cells, end = simple_record(text, at, spaced, quoting)
        if cells is None:
            end = re.compile(r"[^\r\n]*").match(text, at).end()
        yield at, len(re.findall(r"\r\n?|\n", text[:at])), text[at:end], cells
        at = end + (2 if text[end : end + 2] == "\r\n" else 1)


def summary(decoded):
    rows = decoded.records if isinstance(decoded.records, list) else decoded.records.rows()
    originals = decoded.originals(range(len(rows)))
    return rows, originals, decoded.unreadable, decoded.skipped, decoded.line_count


@given(noise | nearly_regular(2), st.booleans(), quotings)
def test_python_codec_equals_the_simple_reader(data, spaced, quoting):
    kept, rejected, skipped = [], [], 0
    for _, line, raw, cells in simple_records(
        data.decode(errors="surrogateescape"), spaced, quoting
    ):
        if not raw.strip(" ") or (cells and set(cells) == {None}):
            skipped += 1
        elif cells and len(cells) == 2 and not re.search("[\udc80-\udcff]", raw):
            kept.append((line, dict(zip("ab", cells, strict=True))))
        else:
            rejected.append((line, raw.encode(errors="surrogateescape")))
    rows, originals, unreadable, blank, lines = summary(
        decode(data, Dialect(",", spaced, ("a", "b"), quoting=quoting), columnar=False)
    )
    assert [(it.line, row) for it, row in zip(originals, rows, strict=True)] == kept
    assert [(it.line, it.raw) for it, _ in unreadable] == rejected
    assert (blank, lines) == (skipped, len(data.splitlines()))


@given(bodies())
def test_polars_equals_python(body):
    assert summary(decode(*body, columnar=True)) == summary(decode(*body, columnar=False))


@given(bodies(), st.data())
def test_a_cut_is_where_the_whole_file_ends_a_record(body, draws):
    data, dialect = body
    text = data.decode("latin-1")
    starts = {at for at, *_ in simple_records(text, dialect.spaced, dialect.quoting)} | {
        0,
        len(data),
    }
    window = data[: draws.draw(st.integers(0, len(data)))]
    assert cut(window, dialect, at_limit=False, at_end=False) in starts
    assert cut(data, dialect, at_limit=False, at_end=True) in starts


@given(bodies(), st.integers(1, 24), st.booleans())
def test_chunk_size_changes_nothing(body, size, columnar):
    data, dialect = body
    separator = ", " if dialect.spaced else ","
    data = (separator.join(dialect.columns) + "," * dialect.trailing + "\n").encode() + data
    chunked = read(
        data, skip=0, quoting=dialect.quoting, columnar=columnar, limits=Limits(chunk_bytes=size)
    )
    assert outcome(chunked) == outcome(read(data, skip=0, quoting=dialect.quoting))
    assert sum(chunked.sizes) == chunked.sample.size


@given(st.lists(noise.map(lambda it: it[:12]), max_size=12), st.integers(1, 40), quotings)
def test_chunk_size_changes_nothing_near_the_record_limit(lines, size, quoting):
    data = b"a,b\n" + b"\n".join(lines)
    chunked = read(data, skip=0, quoting=quoting, limits=Limits(chunk_bytes=size, record_bytes=20))
    assert outcome(chunked) == outcome(
        read(data, skip=0, quoting=quoting, limits=Limits(record_bytes=20))
    )


@pytest.mark.parametrize(
    "data",
    [b"1,2\n3,\n", b"1,2\r\n3,4", b'"a ""b""",""\n"c\r\nd",e\r\n', b"x^,2\n", b"\xef\xbb\xbf,2\n"],
)
def test_sound_chunks_need_no_python(data, monkeypatch):
    dialect = Dialect(",", columns=("a", "b"))
    expected = summary(decode(data, dialect, columnar=False))
    monkeypatch.delattr(frames, "scan")
    assert summary(decode(data, dialect, columnar=True)) == expected


def whole_reading(data, wanted, quoting):
    try:
        result = read(data, wanted=wanted, quoting=quoting)
    except RunError as error:
        return error.cause
    return result.sample.columns, result.sample.rows, outcome(result)


@given(
    st.sampled_from([b"a,bc", b"A,x^", b"a,a", b"a, bc", b"a,", b"a\rb,c", b"a;bc,d", b"\xff,a"]),
    st.sampled_from([b"\n", b"\r\n", b"\n\n", b"\r"]),
    nearly_regular(2) | st.just(b""),
    st.sampled_from([(), ("a",), ("a", "bc"), ("z",)]),
    quotings,
)
def test_the_quick_ways_to_a_header_and_a_sample_agree_with_the_slow(
    header, end, body, names, quoting
):
    arguments = header + end + body, Wanted(names, sample_rows=5), quoting
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_CELLS_WORTH_POLARS", 0)
        quick = whole_reading(*arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(head, "_plain_dialect", lambda *_: None)
        assert whole_reading(*arguments) == quick


@given(dialects, noise, noise)
def test_a_cut_found_in_the_tail_is_the_cut_of_the_whole(dialect, before, tail):
    if end := cut_in_tail(tail, dialect):
        assert len(before) + end == cut(before + tail, dialect, at_limit=False, at_end=False)


@pytest.mark.parametrize(
    "tail, end", [(b'x\n"a",b\nc', 8), (b"x\na,b\n", 0), (b'a",b\n', 0), (b'x\na,"b\nc\n', 0)]
)
def test_a_tail_settles_a_cut_only_after_a_closing_quote(tail, end):
    assert cut_in_tail(tail, Dialect(",", columns=("a", "b"))) == end
