"""A sample is what the pipeline will get, and a preview says what a run would do with it."""

import json

import pytest

from tests.designer.test_routes import asked, call, cells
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
    step = row_step("transformer", f"return {{'v': {value} if row['n'] == 2 else None}}")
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
