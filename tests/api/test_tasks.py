"""The Python builder for generation, against task files that say the same."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from datetime import date
from pathlib import Path

import pytest

import rowlift
from rowlift import PipelineError, RunError, tasks
from rowlift.tasks import count, csv, field, plan, task

SAME = {"seed": 7, "now": "2025-01-01"}
TRANSFORMERS = """
import shutil

class MyPerRecordTransformer:
    def transformRecord(self, record, options):
        return options.get("prefix", "") + record + options.get("suffix", "")

class JsonArrayWrapperTransformer:
    def transformFile(self, source, target, options):
        separator = "," if options.get("minify") == "true" else ",\\n"
        with open(source) as lines, open(target, "w") as out:
            out.write("[" + separator.join(line.strip() for line in lines) + "]")

class Transformer:
    def transformRecord(self, record, options):
        return f"{record}|{sorted(options.items())}"

    def transformFile(self, source, target, options):
        with open(source) as lines, open(target, "w") as out:
            out.write(f"{sorted(options.items())}\\n{lines.read()}")

MyTransformer = CsvHeaderTransformer = FixedWidthFormatter = FieldEncryptor = Transformer
"""
WIDTHS = {"id_width": "10", "name_width": "30", "amount_width": "15"}
FIELDS = "count: {records: 100}, fields: [{name: account_id}, {name: name}]"


@pytest.fixture(autouse=True)
def here(folder, monkeypatch):
    folder.write("plugins/com/example.py", TRANSFORMERS)
    monkeypatch.chdir(folder.path)


def accounts(maker=csv, path="out/a.csv"):
    fields = field().name("account_id"), field().name("name")
    return maker("accounts", path).fields(*fields).count(count().records(100))


def written(runnable):
    """The content of each file, in order of path, since parts have names of their own."""
    runnable.run(plugins="plugins", **SAME)
    found = [it.read_bytes() for it in sorted(Path("out").rglob("*")) if it.is_file()]
    shutil.rmtree("out")
    return found


def twin(folder, transformation, type="csv", path="out/a.csv"):
    step = f"name: accounts, type: {type}, options: {{path: {path}}}, {FIELDS}"
    text = f"name: accounts\nsteps: [{{{step}, transformation: {{{transformation}}}}}]"
    return tasks.load(folder.write("task.yaml", text))


PAGE = {
    "per record": (
        lambda: (
            accounts()
            .transformation_per_record("com.example.MyPerRecordTransformer", "transformRecord")
            .transformation_options({"prefix": "BANK_", "suffix": "_VERIFIED"})
        ),
        "className: com.example.MyPerRecordTransformer, methodName: transformRecord,"
        " mode: per-record, options: {prefix: BANK_, suffix: _VERIFIED}",
        b"BANK_",
    ),
    "whole file": (
        lambda: (
            accounts(tasks.json, "out/a.json")
            .transformation_whole_file("com.example.JsonArrayWrapperTransformer", "transformFile")
            .transformation_options(minify=True)
        ),
        "className: com.example.JsonArrayWrapperTransformer, methodName: transformFile,"
        " mode: whole-file, options: {minify: 'true'}",
        b"},{",
        "json",
        "out/a.json",
    ),
    "output path": (
        lambda: (
            accounts(path="out/original")
            .transformation_per_record("com.example.Transformer")
            .transformation_output("out/transformed/output.csv", True)
        ),
        "className: com.example.Transformer, methodName: transformRecord, mode: per-record,"
        " outputPath: out/transformed/output.csv, deleteOriginal: true",
        b"|[]",
        "csv",
        "out/original",
    ),
    "disabled": (
        lambda: (
            accounts(tasks.json, "out/a.json")
            .transformation_whole_file("com.example.Transformer")
            .enable_transformation(os.environ.get("ENABLE_TRANSFORM", "false"))
        ),
        "className: com.example.Transformer, enabled: false",
        b'"}\n{"account_id"',
        "json",
        "out/a.json",
    ),
    "lines to array": (
        lambda: accounts(tasks.json, "out/a.json").transformation_whole_file(
            "com.example.JsonArrayWrapperTransformer"
        ),
        "className: com.example.JsonArrayWrapperTransformer",
        b"},\n{",
        "json",
        "out/a.json",
    ),
    "header": (
        lambda: (
            accounts()
            .transformation_whole_file("com.example.CsvHeaderTransformer")
            .transformation_options({"header": "ID,Name,Amount"})
        ),
        "className: com.example.CsvHeaderTransformer, options: {header: 'ID,Name,Amount'}",
        b"ID,Name,Amount",
    ),
    "fixed width": (
        lambda: (
            accounts()
            .transformation_per_record("com.example.FixedWidthFormatter")
            .transformation_options(WIDTHS)
        ),
        f"className: com.example.FixedWidthFormatter, mode: per-record, options: {WIDTHS}",
        b"('id_width', '10')",
    ),
    "encryption": (
        lambda: (
            accounts()
            .transformation_per_record("com.example.FieldEncryptor")
            .transformation_options(fields="ssn,credit_card", algorithm="AES")
        ),
        "className: com.example.FieldEncryptor, mode: per-record,"
        " options: {fields: 'ssn,credit_card', algorithm: AES}",
        b"ssn,credit_card",
    ),
}


@pytest.mark.parametrize("example", PAGE)
def test_data_caterers_examples_give_the_bytes_of_their_yaml(example, folder):
    build, block, sign, *output = PAGE[example]
    [content] = written(build())
    assert [content] == written(twin(folder, block, *output))
    assert sign in content


def test_a_tasks_transformation_is_for_each_step_without_its_own(folder):
    text = f"""
    name: my_task
    transformation: {{className: com.example.MyTransformer, options: {{format: custom}}}}
    steps:
      - {{name: accounts, type: csv, options: {{path: out/a.csv}}, {FIELDS}}}
      - {{name: accounts, type: csv, options: {{path: out/b.csv}}, {FIELDS},
          transformation: {{enabled: false}}}}
    """
    built = (
        task("my_task", accounts(), accounts(path="out/b.csv").enable_transformation(False))
        .transformation("com.example.MyTransformer")
        .transformation_options({"format": "custom"})
    )
    first, second = written(built)
    assert [first, second] == written(tasks.load(folder.write("task.yaml", text)))
    assert b"custom" in first and b"custom" not in second


def test_a_plan_with_every_kind_of_field_gives_the_bytes_of_its_yaml(folder):
    text = """
    name: shop
    sinkOptions: {locale: de}
    foreignKeys:
      - source: {step: buyers, fields: [id]}
        generate: [{step: orders, fields: [buyer], cardinality: {min: 1, max: 3},
                    nullability: {nullPercentage: 0.2, strategy: tail}, generationMode: partial}]
    dataSources:
      - name: shop
        steps:
          - name: buyers
            type: csv
            options: {path: out/buyers.csv, header: true, line_end: crlf, dateFormat: d/M/yy}
            count: {options: {min: 20, max: 30}}
            fields:
              - {name: id, options: {regex: "B[0-9]{4}", isPrimaryKey: true}}
              - {name: n, type: long, options: {incremental: 5, omit: true}}
              - {name: key, options: {uuid: id}}
              - {name: token, options: {uuid: ""}}
              - {name: who, options: {expression: "#{Name.name}", enableNull: true, nullProb: 0.3}}
              - {name: tier, options: {oneOf: ["gold->1", "plain->4.5"]}}
              - {name: born, type: date, options: {min: 1990-01-01, max: 2000-01-01}}
              - {name: twice, type: int, options: {sql: n * 2}}
              - {name: live, type: boolean, static: true}
              - {name: code, options: {minLen: 3, maxLen: 4, isUnique: true, seed: 3}}
          - name: orders
            options: {path: out/orders, saveMode: overwrite}
            fields:
              - {name: buyer}
              - {name: score, type: double, options: {mean: 5, stddev: 2, round: 1}}
              - name: wait
                type: double
                options: {distribution: exponential, distributionRateParam: 2}
              - {name: edge, type: int, options: {enableEdgeCase: true, edgeCaseProb: 0.5}}
              - {name: notes, type: "map<string,int>", options: {mapMinSize: 1, mapMaxSize: 2}}
              - name: lines
                type: array
                options: {arrayMinLen: 1, arrayMaxLen: 2}
                fields: [{name: qty, type: int, options: {oneOf: [1, 2]}}]
    """
    buyers = (
        csv("buyers", "out/buyers.csv", header=True, line_end="crlf", date_format="d/M/yy")
        .count(count().between(20, 30))
        .fields(
            field("id").regex("B[0-9]{4}").primary_key(),
            field("n").type("long").incremental(5).omit(),
            field("key").uuid("id"),
            field("token").uuid(),
            field("who").expression("#{Name.name}").nulls(0.3),
            field("tier").one_of({"gold": 1, "plain": 4.5}),
            field("born", "date").min(date(1990, 1, 1)).max("2000-01-01"),
        )
        .fields(
            field("twice", "int").sql("n * 2"),
            field("live", "boolean").static(True),
            field("code").length(3, 4).unique().seed(3),
        )
    )
    orders = tasks.json("orders", Path("out/orders"), save_mode="overwrite").fields(
        field("buyer"),
        field("score", "double").normal(5, 2).round(1),
        field("wait", "double").exponential(2),
        field("edge", "int").edge_cases(),
        field("notes", "map<string,int>").map_size(1, 2),
        field("lines", "array").array_length(1, 2).fields(field("qty", "int").one_of(1, 2)),
    )
    built = plan("shop", task("shop_task", buyers, orders)).locale("de")
    nulls = {"null_share": 0.2, "null_strategy": "tail", "mode": "partial"}
    built = built.foreign_key(buyers, "id", orders, "buyer", min=1, max=3, **nulls)
    assert built.check() == []
    files = written(built)
    assert files == written(tasks.load(folder.write("plan.yaml", text)))
    assert files[0].startswith(b"id,key,token,who,tier,born,twice,live,code\r\nB")


def test_records_in_memory_are_those_that_a_run_writes(folder):
    step = accounts(tasks.json, "out/a.json")
    records = step.records(**SAME)
    assert not os.path.exists("out")
    assert records == [json.loads(it) for it in written(step)[0].splitlines()]
    assert step.records(limit=3, **SAME) == records[:3]
    assert step.frame(limit=0).shape == (0, 2)
    assert plan("p", step).seed(7).records("accounts") == records


def test_per_field_counts_and_foreign_keys_in_memory():
    ids = field("id", "int").unique()
    groups = csv("groups").fields(ids, field("x")).count(count(4).per_field("id", count=3))
    assert list(Counter(it["id"] for it in groups.records()).values()) == [3] * 4
    sizes = groups.count(count(50).per_field("id", one_of={1: 1, 4: 1}))
    assert set(Counter(it["id"] for it in sizes.records()).values()) == {1, 4}
    both = plan("p", csv("a").fields(ids).count(5), csv("b").fields(field("id", "int")))
    both = both.foreign_key("a", "id", "b", ratio=2).seed(1)
    assert sorted(both.frame("b")["id"]) == sorted([*both.frame("a")["id"]] * 2)
    with pytest.raises(PipelineError, match="more than one step"):
        both.records()


@pytest.mark.parametrize("name", ["tsv", "jsonl", "json_array", "parquet", "arrow", "cbor", "xlsx"])
def test_each_format_can_be_read_back(name, folder):
    path = f"a.{name.removesuffix('_array')}"
    step = getattr(tasks, name)("a", path, **({"header": True} if name == "tsv" else {}))
    step.fields(field("x").static("y")).count(2).run()
    rowlift.Pipeline().run(path, "back.jsonl")
    assert folder.records("back.jsonl") == [{"x": "y"}] * 2


def test_a_class_or_a_function_may_be_given_itself():
    mark = "#"

    class Tag:
        def transform_record(self, record, options):
            return mark + options["tag"] + record

    def count_lines(source, target):
        Path(target).write_text(str(len(Path(source).read_text().splitlines())))

    step = csv("a", "out/a.csv", header=True).fields(field("x").static("y")).count(2)
    tagged = step.transformation(Tag, skip_header=True).transformation_options(tag=1)
    assert written(tagged)[0].split() == [b"x", b"#1y", b"#1y"]
    assert written(step.transformation_per_record(lambda it: it * 2))[0].split()[0] == b"xx"
    assert written(step.transformation_whole_file(count_lines)) == [b"3"]
    with pytest.raises(RunError, match="ZeroDivisionError"):
        step.transformation_per_record(lambda record: 1 / 0).run()
    assert Path("out/a.csv").read_text() == "x\ny\ny\n"


def test_a_script_with_its_own_class_runs_once(folder):
    script = """
    from rowlift import tasks

    class Shout:
        def transformRecord(self, record):
            return record.upper()

    print("started")
    step = tasks.csv("a", "a.csv").fields(tasks.field("x").static("y")).count(1)
    step.transformation(Shout).run()
    """
    assert subprocess.check_output([sys.executable, folder.write("s.py", script)]) == b"started\n"
    assert folder.read("a.csv").strip() == "Y"


def test_records_may_pass_through_a_pipeline(folder):
    odd = rowlift.Pipeline().filter(lambda row: row["n"] % 2)
    step = csv("a", "a.csv").fields(field("n", "int").incremental()).count(5).pipeline(odd)
    assert step.run().steps[0].written == 3
    assert folder.read("a.csv") == "1\n3\n5\n"


def test_builders_do_not_change():
    base = field("n", "int").min(1).max(1)
    step = csv("a").fields(base).count(1)
    step.fields(base.name("m").max(9)).count(5).enabled(False)
    assert step.records() == [{"n": 1}]
    with pytest.raises(AttributeError):
        step._node = None


def test_an_error_points_at_the_call_that_made_it():
    bad = field("n", "int")
    bad = bad.min("few")
    with pytest.raises(PipelineError, match='"min" must be a number') as caught:
        csv("a", "a.csv").fields(bad).check()
    assert caught.value.place.text.strip() == 'bad = bad.min("few")'


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: csv("a").fields([field("x")]), "a Field is needed, not list"),
        (lambda: accounts().fields(field()).check(), '"name"'),
        (lambda: accounts().transformation(3), "not a transformer"),
        (lambda: accounts().transformation_options(a=1).check(), "className"),
        (lambda: accounts().transformation("com.example.Nope.No").check(), "there is no class"),
        (lambda: accounts().records("acounts"), "accounts"),
        (lambda: plan("p", accounts()).foreign_key("accounts", "name", "b").check(), "no step"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(PipelineError, match=message):
        attempt()


def test_an_unknown_option_is_an_error():
    with pytest.raises(PipelineError, match='did you mean "regex"'):
        csv("a").fields(field("x").options(regx="a")).records(limit=1)
