"""Pipelines for messages, given files: of records, of recorded messages and of rejects."""

import gzip
import json
from base64 import b64encode

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowlift
from rowlift.config import load_pipeline
from rowlift.engine.execute import Engine
from rowlift.engine.lower import lower
from rowlift.engine.watch import unwatched
from rowlift.io.formats.message_lines import Arrival
from rowlift.io.formats.messages import MessageChunk
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import BINARY, CBOR, TEXT
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.dry_runs.preview import preview
from rowlift.runtime.options import Options
from rowlift.runtime.running import prepare
from rowlift.runtime.workers.threads import thread_pool
from tests.engine.messages import BATCH, HOOK, payload_step, sent, to_file
from tests.support import SMALL_CHUNKS, field_step, row_step


@pytest.mark.parametrize(
    ("name", "content"),
    [("in.cbor", cbor2.dumps({"n": 1, "b": b"\xff"})), ("in.jsonl", [{"n": 1, "b": "/w=="}])],
)
def test_a_pipeline_for_cbor_devices_runs_on_a_file(folder, monkeypatch, name, content):
    monkeypatch.setenv("ROWLIFT_PROJECT_ID", "plant")
    steps = [payload_step("cbor-to-json"), payload_step("inject-metadata") | to_file("full")]
    route = {"path": "/boiler", "content_type": CBOR}
    folder.write("p.yaml", json.dumps({"version": "v1", "filter": route, "steps": steps}))
    folder.write(name, content)
    folder.run(name)
    (full,) = folder.records("full.jsonl")
    assert folder.records("out.jsonl") == [full["data"]] == [{"n": 1, "b": "/w=="}]
    assert (full["device_id"], full["project_id"]) == (None, "plant")


@pytest.mark.parametrize("name", ["in.jsonl", "in.jsonl.gz", "in.messages"])
def test_times_are_distinct_and_rise_though_the_clock_stands(folder, monkeypatch, name):
    monkeypatch.setattr("time.time_ns", lambda: 7 * 10**9)
    steps = [payload_step("inject-metadata")]
    folder.write("p.yaml", json.dumps({"limits": {"chunk_bytes": 2000}, "steps": steps}))
    lines = b'{"data":{}}\n' * 3000
    folder.write(name, gzip.compress(lines) if name.endswith("gz") else lines)
    folder.run(name)
    stamps = [it["timestamp"] for it in folder.records("out.jsonl")]
    times = [it["seconds"] * 10**9 + it["nanos"] for it in stamps]
    assert times == sorted(set(times)) and len(times) == 3000
    assert times[0] == 7 * 10**9 and times[-1] < 8 * 10**9


def test_steps_before_the_first_on_payloads_are_lifted(folder):
    folder.pipeline(
        {"schema": {"fields": {"n": {"type": "int"}}}},
        field_step("n", "return 6 // value"),
        payload_step("inject-path"),
        field_step("n", "return value + 1"),
    )
    folder.write("in.csv", "n\n" + "1\n2\n3\n6\n0\n" * 3)
    records, rejects = folder.both_lanes("in.csv")
    assert ([it["n"] for it in records], len(rejects)) == ([7, 4, 3, 2] * 3, 3)
    report = folder.run("in.csv", "out.jsonl", SMALL_CHUNKS)
    assert [it.lifted for it in report.functions] == [True, True, False, False]
    assert "messages" in report.functions[-1].reason


def test_a_function_that_asks_for_its_message_is_not_lifted(folder):
    code = "from rowlift import message\ndef transform(v, row): return message().content_type"
    folder.pipeline({"fields": {"n": {"code": code}}})
    folder.write("in.csv", "n\n" + "1\n" * 40)
    assert not folder.run("in.csv", "out.jsonl", SMALL_CHUNKS).functions[0].lifted
    assert folder.records("out.jsonl")[0] == {"n": "application/json"}


def test_a_step_that_sees_every_record_first_works_on_either_side(folder):
    last = {"filter": {"type": "dedupe", "parameters": {"fields": ["k"], "keep": "last"}}}
    folder.write("in.jsonl", [{"k": n % 2, "n": n} for n in range(9)])
    folder.write("in.messages", [{"data": {"k": n % 2, "n": n}} for n in range(9)])
    for steps in (last, payload_step("inject-path")), (payload_step("inject-path"), last):
        folder.pipeline(*steps)
        for name in "in.jsonl", "in.messages":
            folder.run(name, "out.jsonl", SMALL_CHUNKS)
            assert [it["n"] for it in folder.records("out.jsonl")] == [7, 8]


def test_a_payload_that_is_no_record_is_rejected_at_a_file(folder):
    folder.pipeline(payload_step("base64"))
    folder.write("in.jsonl", [{"n": 1}])
    folder.run("in.jsonl")
    (reject,) = folder.records("rejects.jsonl")
    assert (reject["step"], reject["record"]) == ("output", {"n": 1})
    assert "text/plain" in reject["errors"][0]["message"]


RECORDED = [
    {"device": "d1", "path": "/a", "time": "2024-03-01T09:00:00.000000001+01:00", "data": {"n": 1}},
    {"content_type": "Application/CBOR; x=y", "data": {"n": 2}, "id": "e2"},
    {"content_type": TEXT, "data": "é\n"},
    {"data_base64": "/wA="},
    {"content_type": "application/json", "data_base64": b64encode(b' {"n":\n3}').decode()},
]


def arrived(folder, **options):
    """The messages that a destination would get."""
    pipeline = rowlift.Pipeline().destination(rowlift.use("webhook", url="$UNSET_HOOK_URL"))
    steps = preview(pipeline.spec, StandardCatalog(), Options(**options), thread_pool(), records=9)
    return steps[-1].delivered


@pytest.mark.parametrize(
    "time", ["T08:00:00.5+0000", "T02:30:00.5-0530", " 09:00:00.5+01", "t08:00:00.5z"]
)
def test_every_spelling_of_an_offset(folder, time):
    folder.write("in.messages", [{"time": f"2024-03-01{time}", "data": {}}])
    folder.pipeline(row_step("filter", "return 1 / 0"))
    folder.run("in.messages")
    assert folder.records("rejects.jsonl")[0]["context"]["time"] == 1709280000500000000


def test_a_reject_keeps_its_message_and_a_replay_brings_it_back(folder):
    folder.write("in.messages", RECORDED)
    folder.pipeline(row_step("filter", "return 1 / 0"))
    folder.run("in.messages")
    first = folder.records("rejects.jsonl")
    assert first[0]["record"] == {"n": 1}
    assert (first[0]["context"]["time"], first[1]["context"]["id"]) == (1709280000000000001, "e2")
    folder.write("first.jsonl", first)
    replayed = arrived(folder, inputs=[str(folder.path / "first.jsonl")], input_format="rejects")
    assert [(it.content_type, it.text or it.base64) for it in replayed] == [
        ("application/json", '{"n": 1}'),
        (CBOR, "oWFuAg=="),
        (TEXT, "é\n"),
        (BINARY, "/wA="),
        ("application/json", ' {"n":\n3}'),
    ]
    folder.run("first.jsonl", "again.jsonl", input_format="rejects")
    assert folder.records("rejects.jsonl") == first


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"n": 1}, "unknown field `n`"),
        ({}, 'either "data" or "data_base64"'),
        ({"data": 1, "time": "2024-03-01T08:00:00"}, '"time" must be'),
        ({"data": 1, "time": "2024-02-30T08:00:00Z"}, '"time" must be'),
        ({"data": 1, "path": "a"}, "slash"),
        ({"data": 1, "content_type": TEXT}, "must be text"),
        ({"data_base64": "*"}, "base64"),
    ],
)
def test_a_line_that_is_no_message_is_a_reject_that_can_be_mended(folder, line, cause):
    folder.pipeline()
    folder.write("in.messages", f'\n{{"data": {{}}}}\n\n{json.dumps(line)}\n')
    assert folder.run("in.messages").skipped == 1
    (reject,) = folder.records("rejects.jsonl")
    assert reject["line"] == 3 and cause in reject["errors"][0]["message"]
    folder.write("mended.jsonl", [reject | {"raw": '{"data": {"n": 1}}'}])
    folder.run("mended.jsonl", "again.jsonl", input_format="rejects")
    assert folder.records("again.jsonl") == [{"n": 1}]


VALUES = st.none() | st.integers() | st.text() | st.sampled_from([CBOR, TEXT, "/", [{"a": 1e99}]])
KEYS = st.sampled_from(["data", "data_base64", "content_type", "path", "time", "device", "id"])


@given(st.binary() | st.dictionaries(KEYS, VALUES).map(lambda it: json.dumps(it).encode()))
def test_any_line_is_a_message_or_a_reject(line):
    try:
        assert Arrival(0, "").message(line, 0, 200).id
    except Invalid as invalid:
        assert invalid.problems[0].message


def test_a_refusal_after_the_fact_becomes_a_reject(folder):
    plan = lower(load_pipeline(folder.pipeline(HOOK, HOOK)), StandardCatalog(), output=False)
    plan = prepare(plan, thread_pool())
    refused = [(1, (1, (2,)), Problem(None, "http", "400"))]
    chunk = MessageChunk([sent({"n": 0}), sent({"n": 1})])
    packed, reasons = Engine().refuse(plan, unwatched(), chunk, refused)
    reject = json.loads(packed.placed("topic", 10))
    assert (reject["line"], reject["record"], reject["child"]) == (11, {"n": 1}, [2])
    assert reject["destinations"] == ["step 2"]
    assert reasons == {("step 2", None, "http", ""): (1, "400")}


CALL = payload_step("webhook", url="$UNSET_HOOK_URL")


def test_a_preview_shows_messages_and_calls_nothing(folder):
    steps = [BATCH, CALL, payload_step("base64") | HOOK, field_step("n", "return 1 // value")]
    folder.write("p.yaml", json.dumps({"filter": {"path": "/"}, "steps": steps}, indent=1))
    lines = [{"data": [{"n": 1}, {"n": 0}]}, {"data": 1, "path": "/b"}, {"data_base64": "/w=="}]
    options = Options(inputs=[str(folder.write("in.messages", lines))])
    spec = load_pipeline(folder.path / "p.yaml")
    route, split, call, hook, python = preview(
        spec, StandardCatalog(), options, thread_pool(), records=9
    )
    assert [(it.line, it.outcome) for it in route.changes] == [(2, "filtered")]
    assert [it.outcome for it in split.changes] == ["split", "kept", "kept", "rejected"]
    assert call.not_called and not any(it.changed for it in call.changes)
    assert call.changes[-1].after_message.base64 == "/w=="
    assert [it.text for it in hook.delivered] == ["eyJuIjogMX0=", "eyJuIjogMH0=", "/w=="]
    assert [it.outcome for it in python.changes] == ["kept", "rejected", "rejected"]
    place = python.changes[1].place
    assert place.file.endswith("p.yaml") and str(place) in python.changes[1].problems[0].message


def test_the_commands_need_no_secret_and_deliver_nothing(folder):
    folder.pipeline(CALL, payload_step("base64"), {"name": "hook"} | HOOK)
    folder.write("in.messages", [{"data_base64": "/w=="}])
    folder.write(
        "p.test.yaml",
        """
        cases:
          - messages: in.messages
            destinations: {hook: [{content_type: text/plain, data: /w==}]}
          - input: [{n: 1}]
            destinations: {hook: [{content_type: text/plain, data: eyJuIjoxfQ==}]}
        """,
    )
    assert "2 passed, 0 failed" in folder.command("test p.test.yaml").stdout
    shown = folder.command("preview p.yaml -i in.messages").stdout
    assert "only --call-out calls it" in shown and "hex ff → /w==" in shown
    assert "messages" in folder.command("explain p.yaml -i in.messages").stdout
    assert "UNSET_HOOK_URL" in folder.command("check p.yaml").stdout
    assert "UNSET_HOOK_URL" in folder.command("preview p.yaml -i in.messages --call-out").stderr


@pytest.mark.parametrize("as_frame", [False, True])
def test_apply_gives_messages_for_a_destination_of_messages(tmp_path, monkeypatch, as_frame):
    import polars as pl

    monkeypatch.chdir(tmp_path)
    rows = [{"n": 1, "unread": "a"}, {"n": 2, "unread": "b"}]
    result = (
        rowlift.Pipeline()
        .route("/never")
        .field("n", lambda value, row: value * 2)
        .destination(rowlift.use("webhook", url="$UNSET_HOOK_URL"), name="hook")
        .transformer("inject-metadata")
        .transformer(lambda row: row["data"] | {"project": row["project_id"]})
        .apply(pl.DataFrame(rows) if as_frame else rows)
    )
    first, second = result.destinations["hook"]
    assert (first.payload, first.path, first.id != second.id) == (
        b'{"n":2,"unread":"a"}',
        "/",
        True,
    )
    data = result.data.to_dicts() if as_frame else result.data
    assert data[1] == {"n": 4, "unread": "b", "project": tmp_path.name}


def test_a_crash_beside_a_destination_leaves_the_output_its_record(folder):
    fatal = row_step("transformer", "import os\nreturn os._exit(1) if row['n'] else row")
    folder.pipeline(fatal | to_file("copy"))
    folder.write("in.jsonl", [{"n": 0}, {"n": 1}])
    assert folder.command("run p.yaml -i in.jsonl -o out.jsonl").returncode == 3
    assert folder.records("copy.jsonl") == [{"n": 0}]
    assert folder.records("out.jsonl") == [{"n": 0}, {"n": 1}]


def test_a_draft_describes_the_payloads(folder):
    folder.write("in.messages", RECORDED)
    drafted = folder.command("draft in.messages").stdout
    assert "2 record(s) could not be read" in drafted and "n: {type: int" in drafted
