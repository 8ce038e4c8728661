"""The sample endpoints."""

import csv
import io
import json
import shlex

import polars as pl
import pytest

from rowlift import generate
from rowlift.config.tasks import load_plan
from tests.io.net.stub import Stub
from tests.server.support import Server

TRANSFORMERS = """
    import os

    class JsonArrayWrapperTransformer:
        def transformFile(self, source, target, options):
            lines = open(source).read().splitlines()
            open(target, "w").write("[" + ",".join(lines) + "]")

    class Tag:
        def transformRecord(self, line, options):
            return f"<{os.environ['ROWLIFT_ENVIRONMENT']}>{options.get('key', '')}"

    class Broken:
        def transformRecord(self, line):
            raise ValueError("no")
"""
ID = {"name": "id", "options": {"regex": "[0-9]{9}"}}


def step(name, **more):
    return {"name": name, "type": "json", "options": {"path": f"out/{name}"}, "fields": [ID]} | more


def transformation(name, mode="per-record", **more):
    return {"className": f"com.example.{name}", "mode": mode} | more


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("samples")) as server:

        def write(path, **content):
            server.folder.write(path, json.dumps(content))

        server.folder.write("plugins/com/example.py", TRANSFORMERS)
        server.folder.write("out/real.json", "real output")
        wrapped = transformation(
            "JsonArrayWrapperTransformer",
            "whole-file",
            methodName="transformFile",
            outputPath="out/real.json",
            deleteOriginal=True,
        )
        pipeline = [
            {"fields": {"id": {"code": "def transform(v, r): return 'n' + v"}}},
            {"destination": "out/delivered.jsonl"},
        ]
        groups = {"records": 7, "perField": {"fieldNames": ["id"], "count": 3}}
        write(
            "tasks/shop.yaml",
            name="shop",
            steps=[
                step("transactions", count={"records": 10}, transformation=wrapped),
                step("customers", type="csv", enabled=False, options={"header": True}),
                step("orders", type="parquet", count=groups),
                step("piped", pipeline={"steps": pipeline}),
                step("table", type="postgres", options={"dbtable": "a.b"}),
            ],
        )
        tag = transformation("Tag", options={"key": "$SAMPLE_KEY"})
        write("tasks/tagged.yaml", name="tagged", transformation=tag, steps=[step("tags")])
        write(
            "tasks/bad.yaml", name="bad", transformation=transformation("Broken"), steps=[step("b")]
        )
        many = {"perField": {"fieldNames": ["id"], "count": 10**9}}
        write("tasks/huge.yaml", name="huge", steps=[step("huge", count=many)])
        key = {
            "source": {"dataSource": "d", "step": "customers", "fields": ["id"]},
            "generate": [{"dataSource": "d", "step": "orders", "fields": ["id"]}],
        }
        tasks = [{"name": "shop", "dataSourceName": "d"}]
        write("plans/daily.yaml", name="daily", tasks=tasks, sinkOptions={"foreignKeys": [key]})
        yield server.start(env={"SAMPLE_KEY": "a-long-secret-value"})


def test_the_curl_example_on_data_caterers_page(shared, server):
    page = (shared / "originals/data-caterer-custom-transformations.txt").read_text()
    task = page[page.index('name: "sample_json_task"') : page.index("2. Generate sample with")]
    server.folder.write("tasks/sample.yaml", task)
    server.folder.write("plugins/com/example.py", TRANSFORMERS)
    (address,) = (shlex.split(it)[1] for it in page.splitlines() if it.startswith('curl "http'))
    rows = server.stranger.get(address.removeprefix("http://localhost:9898")).json()
    assert [list(row) for row in rows] == [["id", "amount"]] * 5


def test_a_plan_gives_every_step_transformed_and_touches_nothing(served):
    body = served.stranger.get("/sample/plans/daily?sampleSize=2").json()
    counts = {key: len(rows) for key, rows in body["samples"].items()}
    names = "transactions", "customers", "orders", "piped", "table"
    assert counts == {f"daily/{name}": 6 if name == "orders" else 2 for name in names}
    assert list(body["samples"]["daily/transactions"][0]) == ["id"]
    assert body["samples"]["daily/piped"][0]["id"].startswith("n")
    assert (body["success"], body["metadata"]["actualRecords"]) == (True, 14)
    assert [it.name for it in (served.folder.path / "out").iterdir()] == ["real.json"]
    assert not (served.folder.path / "tasks/out").exists()
    assert served.folder.read("out/real.json") == "real output"


@pytest.mark.parametrize("related", [True, False])
def test_foreign_keys_hold_only_when_asked(served, related):
    address = f"/sample/plans/daily/tasks/shop?sampleSize=3&enableRelationships={related}"
    samples = served.stranger.get(address).json()["samples"]
    parents, children = (
        {it["id"] for it in samples[f"daily/{n}"]} for n in ("customers", "orders")
    )
    assert (children == parents) == related


@pytest.mark.parametrize(
    ("asked", "count"), [("", 100), ("?sampleSize=0", 1), ("?sampleSize=101", 100)]
)
def test_csv_has_a_header_and_a_size_within_bounds(served, asked, count):
    answer = served.stranger.get(f"/sample/steps/customers{asked}")
    assert answer.headers["content-type"] == "text/csv; charset=UTF-8"
    assert len([row["id"] for row in csv.DictReader(io.StringIO(answer.text))]) == count


def test_a_plans_step_comes_in_its_own_format(served):
    answer = served.stranger.get("/sample/plans/daily/tasks/shop/steps/orders")
    assert answer.headers["content-type"] == "application/octet-stream"
    assert pl.read_parquet(answer.content).height == 21


def test_a_tasks_transformation_runs_as_a_preview_and_shows_no_secret(served):
    assert served.stranger.get("/sample/steps/tags?sampleSize=1").text == "<preview>***\n"
    body = served.stranger.get("/sample/tasks/tagged?sampleSize=2").json()
    assert body["samples"] == {"tags": ["<preview>***"] * 2}


@pytest.mark.parametrize(
    ("address", "status", "code", "words"),
    [
        ("plans/nope", 400, "GENERATION_ERROR", "the plans are daily"),
        ("plans/daily/tasks/tagged", 400, "GENERATION_ERROR", "the tasks are shop"),
        ("tasks/nope", 400, "TASK_SAMPLE_ERROR", 'no task "nope"'),
        ("steps/nope", 400, "STEP_SAMPLE_ERROR", "transactions, customers"),
        ("steps/huge", 400, "STEP_SAMPLE_ERROR", "a sample has 100,000"),
        ("steps/b", 500, "STEP_SAMPLE_ERROR", "ValueError: no"),
        ("steps/tags?sampleSize=x", 400, "invalid_request", "sampleSize"),
    ],
)
def test_a_failure_says_why(served, address, status, code, words):
    answer = served.stranger.get(f"/sample/{address}")
    assert (answer.status_code, answer.json()["code"]) == (status, code)
    assert words in answer.json()["message"]


def test_an_edit_shows_at_once_and_a_broken_one_keeps_the_last_good_version(served):
    def field():
        return list(served.stranger.get("/sample/steps/edited?sampleSize=1").json())

    for name in "first", "second":
        task = {"name": "e", "steps": [step("edited", fields=[{"name": name}])]}
        served.folder.write("tasks/e.yaml", json.dumps(task))
        assert field() == [name]
    served.folder.write("tasks/e.yaml", "steps: [")
    assert field() == ["second"]
    (served.folder.path / "tasks/e.yaml").unlink()


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("transformed", [False, True])
def test_a_sample_is_the_start_of_the_real_file(served, header, transformed):
    name = f"start-{header}-{transformed}"
    fields = [
        ID,
        {"name": "code", "type": "int", "options": {"min": 1, "max": 9999, "isUnique": True}},
        {"name": "who", "options": {"expression": "#{Name.name}", "enableNull": True}},
        {"name": "at", "type": "timestamp"},
    ]
    path = served.folder.path / f"{name}.csv"
    one = step(
        name,
        type="csv",
        fields=fields,
        options={"path": str(path)} | ({"header": True} if header else {}),
    )
    one |= (
        {"transformation": {"className": "UpperCase", "mode": "per-record"}} if transformed else {}
    )
    task = json.dumps({"name": name, "steps": [one], "sinkOptions": {"seed": 3}})
    generate.run(load_plan(served.folder.write(f"tasks/{name}.yaml", task)), workers=1)
    sample = served.stranger.get(f"/sample/steps/{name}?sampleSize=5").text
    assert sample.splitlines() == path.read_text().splitlines()[: 5 + header]
    rows = served.stranger.get(f"/sample/tasks/{name}?sampleSize=5").json()["samples"][name]
    assert [[key.lower() for key in row][:2] for row in rows] == [["id", "code"]] * 5


def test_kafka_and_http_steps_give_their_records_and_send_nothing(served):
    body = {"name": "messageBody", "fields": [ID]}
    key = {"name": "key", "options": {"sql": "body.id"}}
    with Stub() as listener:
        parts = [{"name": "url", "static": listener.url}, {"name": "pathParam", "fields": [key]}]
        steps = [
            {
                "name": "event",
                "options": {"topic": "t", "url": f"127.0.0.1:{listener.port}"},
                "fields": [key, body],
            },
            {
                "name": "call",
                "fields": [{"name": "httpUrl", "fields": parts}, body | {"name": "httpBody"}],
            },
        ]
        steps[0]["count"] = {"duration": "1h", "rate": 1}
        served.folder.write("tasks/sent.yaml", json.dumps({"name": "sent", "steps": steps}))
        samples = served.stranger.get("/sample/tasks/sent?sampleSize=2").json()["samples"]
    assert [it["key"] == it["body"]["id"] for it in samples["event"]] == [True] * 2
    assert [it["pathParamkey"] == it["body"]["id"] for it in samples["call"]] == [True] * 2
    assert listener.requests == []


def test_a_sample_of_posted_fields(served):
    def post(**body):
        return served.post("/sample/schema", json={"fields": fields} | body)

    fields = [{"name": "n", "type": "int", "options": {"incremental": 1}, "nullable": False}]
    assert post(sampleSize=2, fastMode=True).text == '{"n":1}\n{"n":2}\n'
    assert post(format="csv").text.split() == ["n", *map(str, range(1, 11))]
    assert pl.read_parquet(post(format="parquet", sampleSize=999).content).height == 100
    for bad in (
        {"format": "postgres"},
        {"fields": 3},
        {"fields": []},
        {"sampleSize": "x"},
        {"fields": [{"name": "n", "type": "x"}]},
    ):
        answer = post(**bad)
        assert (answer.status_code, answer.json()["code"]) == (400, "INVALID_SCHEMA")
    assert served.stranger.post("/sample/schema", json={"fields": fields}).status_code == 401
