import json
import logging
import os
import random
from datetime import datetime
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.formats.lines import logfmt
from rowlift.model.errors import PipelineError
from rowlift.model.specs import Limits
from tests.io.formats.text_files import codes, read

ACCESS = '198.51.100.7 - ann [09/Oct/2023:13:55:36 -0700] "GET /a?b=1 HTTP/1.1" 200 2326'
DATED = r"(?P<day>\d{4}-\d\d-\d\d) (?P<message>.*)"
SAMPLES = {
    "apache": [
        ACCESS,
        ACCESS + r' "-" "Say \"hi\" \\"',
        '::1 - - [09/Oct/2023:13:55:37 +0000] "-" 408 - "-" "-"',
        r'::1 - - [09/Oct/2023:13:55:38 +0000] "\x16\x03\x01" 400 0 "" "é" "203.0.113.9" 0.01',
    ],
    "apache-error": [
        "[Mon Oct 09 10:42:29.902022 2023] [core:error] [pid 35:tid 43] [client ::1:5] AH00128: x",
        "[Mon Oct 09 14:32:52 2023] [notice] resuming",
    ],
    "nginx-error": ["2023/10/09 13:55:36 [error] 7#7: *12 open() failed, client: ::1"],
    "syslog": [
        "<34>Oct  9 22:14:15 gate su[12]: failed: for ann",
        "Oct 19 22:14:15 gate last message repeated 2 times",
        "2023-10-09T22:14:15.003+02:00 gate kernel:",
    ],
    "syslog-5424": [
        '<165>1 2023-10-09T22:14:15.003Z gate app - ID4 [a@1 k="x\\"]"][b@1] \ufeffstarted',
        "<14>1 - - - - - -",
    ],
    "logfmt": ['a=1 b="x y"', 'a= b=""', r'a="\"q\"\n" b=/?c=d', "b=1 flag", "a=1 a=2"],
    DATED: ["2023-10-09 failed", "\tat here", "Caused by: é", "٢٠٢٣-10-09 digits"],
    r"(?P<word>\w*)(?=\s|$)(\s)?(?P<rest>.+)?": ["one two", "one"],
    None: ["text", "\tmore"],
}


def lines(data, pattern=None, columnar=False, limits=None, **own):
    data = "".join(f"{it}\n" for it in data) if isinstance(data, list) else data
    own |= {"pattern": pattern} if pattern else {}
    return read(data, format="lines", own=own, columnar=columnar, limits=limits)


def values(pattern, **own):
    return [list(row.values()) for row in lines(SAMPLES[pattern], pattern, **own).rows]


def test_without_a_pattern_every_line_is_a_record():
    assert lines(b"\xef\xbb\xbfa\r\n\r\n b").rows == [{"line": it} for it in ("a", "", " b")]


def test_access_logs():
    common, combined, timeout, handshake = lines(SAMPLES["apache"], "nginx").rows
    assert common == {
        "client": "198.51.100.7",
        "identity": None,
        "user": "ann",
        "time": "09/Oct/2023:13:55:36 -0700",
        "method": "GET",
        "path": "/a?b=1",
        "protocol": "HTTP/1.1",
        "status": "200",
        "bytes": "2326",
        **dict.fromkeys(["referrer", "agent", "extra"]),
    }
    assert combined == common | {"agent": r"Say \"hi\" \\"}
    assert (timeout["method"], timeout["status"], timeout["bytes"]) == (None, "408", None)
    assert (handshake["method"], handshake["extra"]) == (r"\x16\x03\x01", '"203.0.113.9" 0.01')


@pytest.mark.parametrize("columnar", [False, True])
def test_spaces_in_a_user_and_a_path(columnar):
    spaced = ACCESS.replace("ann", "Ann Lee").replace("/a?b=1", "/a b c")
    result = lines([ACCESS, spaced, f"shop.example:443 {ACCESS}"], "nginx", columnar)
    assert result.rows == [usual := result.rows[0], usual | {"user": "Ann Lee", "path": "/a b c"}]
    assert (usual["protocol"], len(result.rejects)) == ("HTTP/1.1", 1)


def test_error_logs():
    assert [it[1:] for it in values("apache-error")] == [
        ["core", "error", "35", "43", "::1:5", "AH00128: x"],
        [None, "notice", None, None, None, "resuming"],
    ]
    assert values("nginx-error")[0][1:] == ["error", "7", "7", "12", "open() failed, client: ::1"]


def test_both_kinds_of_syslog():
    assert values("syslog", year=2020) == [
        ["34", "2020-10-09T22:14:15", "gate", "su", "12", "failed: for ann"],
        [None, "2020-10-19T22:14:15", "gate", None, None, "last message repeated 2 times"],
        [None, "2023-10-09T22:14:15.003+02:00", "gate", "kernel", None, ""],
    ]
    full, empty = values("syslog-5424")
    assert full[2:] == ["gate", "app", None, "ID4", '[a@1 k="x\\"]"][b@1]', "started"]
    assert empty == ["14", *[None] * 7]


def test_the_missing_year_is_the_latest_that_the_file_allows(folder):
    days = ["Feb 29", "Dec 31", "Jan  2", "Jan  9", "Feb 30"]
    file = folder.write("in.log", "".join(f"{day} 01:02:03 gate a: b\n" for day in days))
    os.utime(file, (written := datetime(2023, 1, 2, 12).timestamp(), written))
    folder.write("p.yaml", "{input: {pattern: syslog}, steps: []}")
    found = [it["time"][:-9] for it in folder.both_lanes("in.log")[0]]
    assert found == ["2020-02-29", "2022-12-31", "2023-01-02", "2022-01-09", "Feb 30"]


def test_logfmt():
    result = lines([*SAMPLES["logfmt"], "plain words", 'a="open'], "logfmt")
    assert result.rows == [
        {"a": "1", "b": "x y"},
        {"a": "", "b": ""},
        {"a": '"q"\n', "b": "/?c=d"},
        {"b": "1", "flag": None},
    ]
    assert codes(result) == [(5, "repeated_key"), (6, "no_match"), (7, "no_match")]


@given(st.dictionaries(st.text("ab_.é", min_size=1), st.text(), min_size=1), st.booleans())
def test_logfmt_reads_any_quoted_value(row, ascii):
    line = " ".join(f"{key}={json.dumps(it, ensure_ascii=ascii)}" for key, it in row.items())
    assert logfmt.parse(line) == row


def test_a_traceback_of_pythons_logging_stays_with_its_record():
    log = logging.Logger("app")
    log.addHandler(handler := logging.StreamHandler(text := StringIO("stray\n")))
    text.seek(0, 2)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.error("failed", exc_info=(error := ValueError("bad")))
    error.__cause__ = KeyError("k")
    log.error("again", exc_info=error)
    log.error("done")
    result = lines(text.getvalue(), DATED, continuation=True)
    assert (result.lines, codes(result)) == ([2, 4, 10], [(1, "no_match")])
    first, second, last = (it["continuation"] for it in result.rows)
    assert (first, last) == ("ValueError: bad", None)
    assert second.startswith("KeyError: 'k'\n\nThe above") and second.endswith("ValueError: bad")


def test_a_first_line_that_does_not_match_is_rejected_with_its_continuation():
    result = lines(["bad", " one", "", "2023-10-09 ok", " two"], DATED, continuation=r"\s")
    assert [it.raw for it in result.rejects] == [b"bad\n one"]
    assert ([it["continuation"] for it in result.rows], result.skipped) == ([" two"], 1)


@pytest.mark.parametrize("pattern", SAMPLES)
def test_neither_lane_nor_chunks_change_the_result_of_damaged_logs(pattern):
    def outcome(result):
        rejects = [(it.line, it.raw, it.problem) for it in result.rejects]
        return result.rows, result.lines, rejects, result.skipped

    draw = random.Random(str(pattern))
    for _ in range(int(os.environ.get("ROWLIFT_FUZZ_ROUNDS", 20))):
        chosen = draw.choices([*SAMPLES[pattern] * 2, "", " \t"], k=12)
        data = bytearray(draw.choice(["\n", "\r\n"]).join(["first=1", *chosen]).encode())
        for _ in range(draw.randrange(4)):
            at = draw.randrange(8, len(data))
            data[at : at + draw.randrange(2)] = [draw.choice(b' "\\=[]:-\r\n\xff\x1c')]
        joins = draw.choice([False, r"\s|Caused", bool(pattern)])
        whole = lines(bytes(data), pattern, continuation=joins)
        for columnar, size in (True, 1 << 20), (True, 40), (False, 40):
            cut = lines(
                bytes(data), pattern, columnar, Limits(chunk_bytes=size), continuation=joins
            )
            assert outcome(cut) == outcome(whole), data
        tails = sum(
            it["continuation"].count("\n") + 1 for it in whole.rows if it.get("continuation")
        )
        rejected = sum(it.raw.count(b"\n") + 1 for it in whole.rejects)
        assert len(whole.rows) + tails + rejected + whole.skipped == len(data.splitlines())


def test_a_replay_uses_the_mended_pattern(folder):
    folder.write("in.log", "1 a\n2\tb\n")
    folder.write("p.yaml", r"{input: {pattern: '(?P<n>\d) (?P<s>.)'}, steps: []}")
    rows, rejects = folder.both_lanes("in.log")
    assert (rows, rejects[0]["raw"]) == ([{"n": "1", "s": "a"}], "2\tb")
    folder.write("again.jsonl", rejects)
    folder.write("p.yaml", r"{input: {pattern: '(?P<n>\d)\s(?P<s>.)'}, steps: []}")
    folder.run("again.jsonl", "rest.jsonl", input_format="rejects")
    assert folder.records("rest.jsonl") == [{"n": "2", "s": "b"}]


@pytest.mark.parametrize(
    ("own", "said"),
    [
        ({"pattern": "apahce"}, 'use "apache"'),
        ({"pattern": "(?<n>.)"}, "not a regular expression"),
        ({"continuation": True}, "would join no lines"),
        ({"pattern": "nginx", "year": 2020}, "for the pattern syslog"),
    ],
)
def test_bad_settings(own, said):
    with pytest.raises(PipelineError, match=said):
        lines("a\n", **own)


@pytest.mark.parametrize("columnar", [False, True])
def test_spaces_after_an_access_line_are_no_field(columnar):
    padded = lines([f"{it}  " for it in SAMPLES["apache"]], "apache", columnar)
    assert (padded.rows, padded.rejects) == (lines(SAMPLES["apache"], "apache").rows, [])
