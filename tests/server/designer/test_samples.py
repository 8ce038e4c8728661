"""A sample is what the pipeline will get, and a preview says what a run would do with it."""

import json
import re

import pytest

from tests.server.designer.test_routes import asked, call, cells, finished
from tests.server.support import Server
from tests.support import row_step


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("project")) as server:
        yield server


def own(pipeline, **more):
    return asked(yaml=json.dumps(pipeline), sample={"kind": "input"}, **more)


def numbers(view):
    return [int(fields[0][2]) for fields in cells(view)]


@pytest.mark.parametrize(
    "ending", ["json", "jsonl", "jsonl.gz", "csv", "cbor", "xlsx", "parquet", "arrow.gz"]
)
def test_a_sample_has_the_number_asked_for_across_chunks_and_files(served, ending):
    folder = served.folder
    folder.write("copy.yaml", "steps: []")
    for part, span in ("a", range(60)), ("b", range(60, 1500)):
        folder.write("all.jsonl", [{"n": n, "text": f"{n}" * 300} for n in span])
        done = folder.command(f"run copy.yaml -i all.jsonl -o {ending}/{part}.{ending}")
        assert done.returncode == 0, done.stderr
    assert numbers(call(served, "view", own({"input": f"{ending}/a.{ending}"}))) == [*range(60)]
    view = call(served, "view", own({"input": f"{ending}/*"}, limit=1000))
    assert numbers(view) == [*range(1000)]
    first, last = (view["steps"][0]["rows"][at] for at in (0, -1))
    assert (first["source"], last["source"]) == (f"{ending}/a.{ending}", f"{ending}/b.{ending}")
    assert last["line"] - first["line"] == 939


def test_a_field_that_only_later_records_have_is_not_called_absent(served):
    served.folder.write("late.jsonl", [{"a": "x" * 2000}] * 80 + [{"b": " b "}])
    steps = [{"fields": {"b": {"type": "trim"}, "c": {"type": "trim"}}}]
    view = call(served, "view", own({"input": "late.jsonl", "steps": steps}))
    assert view["steps"][1]["absent"] == ["c"]


@pytest.mark.parametrize(
    ("output", "value"),
    [
        (None, "{1}"),
        ({"path": "out.json"}, "{1}"),
        ({"path": "out.jsonl"}, "float('nan')"),
        ({"path": "out.parquet"}, "{1}"),
        ({"path": "out.csv", "encoding": "latin-1"}, "'€'"),
        ({"path": "out.xlsx"}, "'x' * 40_000"),
    ],
)
def test_a_preview_rejects_what_the_run_cannot_write(served, output, value):
    served.folder.write("three.jsonl", [{"n": n} for n in (1, 2, 3)])
    step = row_step("transformer", f"return {{'v': {value} if row['n'] == 2 else 'a'}}")
    pipeline = {"input": "three.jsonl", "steps": [step]} | ({"output": output} if output else {})
    shown = call(served, "view", own(pipeline))["output"]
    assert [row["outcome"] for row in shown["rows"]] == ["kept", "rejected", "kept"]
    assert not list(served.folder.path.glob("out.*"))

    served.folder.write("p.yaml", json.dumps(pipeline))
    served.folder.command("run p.yaml --rejects refused.jsonl")
    (reject,) = served.folder.records("refused.jsonl")
    assert shown["rows"][1]["errors"][0]["message"] == reject["errors"][0]["message"]
    for written in served.folder.path.glob("out.*"):
        written.unlink()


def test_a_preview_rejects_what_a_steps_file_cannot_hold(served):
    steps = [row_step("transformer", "return {'v': {1}}"), {"destination": {"path": "never.json"}}]
    answer = served.post("/api/preview", json={"pipeline": {"steps": steps}, "records": [{}]})
    last = answer.json()["steps"][-1]
    assert ([it["outcome"] for it in last["records"]], last["delivered"]) == (["rejected"], [])


def test_counts_and_rejects_go_on_where_the_list_of_a_fan_out_ends(served):
    served.folder.write("fan.jsonl", [{"n": n} for n in range(79)])
    steps = [
        row_step("transformer", "return [{'n': row['n'], 'v': None} for _ in range(30)]"),
        row_step("transformer", "return row if row['n'] < 78 else 1 / 0"),
    ]
    fanned, failed = call(served, "view", own({"input": "fan.jsonl", "steps": steps}))["steps"][1:]
    assert (fanned["counts"]["kept"], fanned["columns"][1]["nulls"]) == (2370, 2370)
    assert failed["counts"] == {"all": 2370, "kept": 2340, "rejected": 30}
    assert sum(row["outcome"] == "rejected" for row in failed["rows"]) == 30


CBOR = "application/cbor"
READINGS = {
    "filter": {"path": "/readings/*", "content_type": CBOR},
    "steps": [
        {"transformer": {"type": "cbor-to-json"}},
        row_step("transformer", "return {'tenth': 10 // row['n']}"),
        {"destination": {"type": "lightdb-stream"}},
    ],
}


def arrived(server, kind, name, pipeline, **more):
    draft = {"path": f"pipelines/{name}.yaml", "yaml": json.dumps(pipeline)}
    sample = call(server, "samples", {"kind": kind, "pipeline": draft} | more)
    return call(server, "view", draft | {"sample": sample})


def as_sent(view):
    """The device, path, content type and payload of each message of the sample."""
    records = (view["records"][row["after"]] for row in view["steps"][0]["rows"])
    return [(*it["about"][:3], *it["payload"].values()) for it in records]


def test_recent_messages_and_rejects_are_as_they_arrived(server):
    server.pipeline("readings", READINGS)
    server.pipeline("also", READINGS)
    sent = [(f"d{n % 2}", f"/readings/{n}", CBOR, f"a1616e0{n}") for n in (1, 0, 2, 5)]
    for device, path, kind, payload in [*sent, ("d1", "/other", CBOR, "a0")]:
        server.ingest(bytes.fromhex(payload), path, device, kind)
    server.wait_for_items("/api/rejects", 3)

    view = arrived(server, "recent", "readings", READINGS)
    assert as_sent(view) == sent
    assert [row["outcome"] for row in view["steps"][2]["rows"]] == [
        "kept",
        "rejected",
        "kept",
        "kept",
    ]
    assert as_sent(arrived(server, "recent", "readings", READINGS, limit=2)) == sent[2:]
    assert as_sent(arrived(server, "recent", "readings", READINGS, device="d0")) == sent[1:3]
    assert as_sent(arrived(server, "rejects", "readings", READINGS)) == sent[1:2]
    unsaved = arrived(server, "recent", "new", {"filter": {"path": "/other"}})
    assert as_sent(unsaved) == [("d1", "/other", CBOR, "a0")]
    assert len(server.items("/api/rejects")) == 3

    nothing = {"path": "p.yaml", "yaml": "filter: {path: /nowhere}"}
    for kind, words in ("recent", "no message that"), ("rejects", "has no rejects"):
        answer = server.post("/api/designer/samples", json={"kind": kind, "pipeline": nothing})
        assert words in answer.json()["message"]


def test_the_rejects_of_a_run_are_a_sample_with_their_first_lines(served):
    folder = served.folder
    folder.write("ages.csv", "age\n1\nx\n3\ny\n")
    steps = [{"schema": {"fields": {"age": "int"}}}]
    pipeline = {"input": "../ages.csv", "output": "../aged.csv", "steps": steps}
    folder.write("drafts/ages.yaml", json.dumps(pipeline))
    assert folder.command("run drafts/ages.yaml").returncode == 3
    before = folder.read("aged.csv.rejects.jsonl"), folder.read("aged.csv")
    mended = pipeline | {"steps": [row_step("transformer", "return {'age': row['age'] * 2}")]}
    view = arrived(served, "rejects", "ages", mended)
    assert [row["line"] for row in view["steps"][1]["rows"]] == [3, 5]
    assert cells(view) == [[["age", "string", it]] for it in ("xx", "yy")]

    sample = {"kind": "file", "path": "aged.csv.rejects.jsonl"}
    for _ in range(2):
        body = asked(yaml=json.dumps(mended), path="drafts/ages.yaml", sample=sample)
        assert downloaded(served, body)[1] == b'{"age":"xx"}\n{"age":"yy"}\n'
    assert (folder.read("aged.csv.rejects.jsonl"), folder.read("aged.csv")) == before


def downloaded(server, body):
    run = finished(server, call(server, "runs", body))
    assert run["state"] == "done", run
    answer = server.get(f"/api/designer/runs/{run['id']}/output")
    return re.search('filename="(.*)"', answer.headers["Content-Disposition"])[1], answer.content


TRAILER = {"className": "CsvHeader", "options": {"trailer": "END"}, "outputPath": "final.txt"}


@pytest.mark.parametrize(
    ("output", "written"),
    [
        ({"path": "real.tsv", "line_end": "crlf"}, "real.tsv"),
        ({"path": "real.jsonl.gz"}, "real.jsonl.gz"),
        ({"path": "real.csv", "transformation": TRAILER}, "final.txt"),
    ],
)
def test_a_download_has_the_bytes_of_the_pipelines_own_output(served, output, written):
    served.folder.write("phones.csv", "phone\n+49 30 1234\n")
    pipeline = {"input": "phones.csv", "output": output}
    name, content = downloaded(served, own(pipeline, format="own"))
    assert not (served.folder.path / written).exists()
    served.folder.write("p.yaml", json.dumps(pipeline))
    assert served.folder.command("run p.yaml").returncode == 0
    assert content == (served.folder.path / written).read_bytes()
    assert name.partition(".")[2] == written.partition(".")[2]


def test_csv_is_defused_only_when_that_is_asked_for(served):
    served.folder.write("phones.csv", "phone\n+49 30 1234\n")
    plain, safe = (
        downloaded(served, own({"input": "phones.csv"}, format=it))[1].decode("utf-8-sig")
        for it in ("csv", "spreadsheet-csv")
    )
    assert (plain, safe) == ("phone\n+49 30 1234\n", "phone\n'+49 30 1234\n")


def test_a_run_that_delivers_nothing_still_takes_batches_apart(served):
    sample = call(served, "samples", {"kind": "pasted", "payloads": ['[{"a": 1}, {"a": 2}]']})
    body = asked({"destination": {"type": "batch"}}, sample=sample)
    assert downloaded(served, body)[1] == b'{"a":1}\n{"a":2}\n'


def test_a_kept_run_says_what_it_is_of_until_it_is_removed(served):
    served.folder.write("kept.csv", "a\n1\n")
    body = own({"input": "kept.csv"}, label="kept.csv")
    downloaded(served, body)
    run = served.get("/api/designer/runs").json()[0]
    assert (run["asked"]["yaml"], run["asked"]["label"]) == (body["yaml"], "kept.csv")
    served.folder.write("kept.csv", "a\n22\n")
    later = served.get("/api/designer/runs").json()[0]
    assert (run["input_changed"], later["input_changed"]) == (False, True)
    assert served.delete(f"/api/designer/runs/{run['id']}/files").status_code == 204
    assert served.get(f"/api/designer/runs/{run['id']}/output").status_code == 404
