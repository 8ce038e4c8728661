"""The three forms of file."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift import generate
from rowlift.config.tasks import load_plan, parse_type
from rowlift.generate.literals import dtype_of
from rowlift.model.errors import PipelineError
from rowlift.model.types import Type

EXAMPLES = Path(__file__).parents[2] / "examples/generate"
TASK = """
    name: shop
    steps:
      - name: orders
        options: {path: out}
        count: {records: "2"}
        fields: [{name: code, static: 007}]
"""


@pytest.fixture(autouse=True)
def here(folder, monkeypatch):
    monkeypatch.chdir(folder.path)


def test_a_plan_finds_its_tasks_by_name_and_overrides_reach_them(folder):
    folder.write("task/deep/any.yaml", TASK)
    folder.write("task/broken.yaml", "a: [")
    folder.write(
        "plan/p.yaml",
        """
        tasks:
          - {name: shop, dataSourceName: csv}
          - {name: absent, dataSourceName: x, enabled: false}
        sinkOptions: {seed: "7"}
    """,
    )
    report = generate.run(load_plan("plan/p.yaml", ["tasks.shop.steps.orders.count.records=3"]))
    assert report.seed == 7 and folder.read("out/part-00000-rowlift.csv") == "007\n" * 3
    with pytest.raises(
        PipelineError, match=r'broken\.yaml.* no task file under task is called "absent"'
    ):
        load_plan("plan/p.yaml", ["tasks.absent.enabled=true"])


def test_a_unified_file_takes_its_connection_and_names_what_is_not_supported(folder, monkeypatch):
    monkeypatch.setenv("OUT", "there")
    folder.write(
        "u.yaml",
        """
        version: "1.0"
        colour: blue
        config: {flags: {enableValidation: true, enableAlerts: false}}
        dataSources:
          - name: files
            connection: {type: csv, options: {header: "true", path: nowhere, sep: ";"}}
            steps:
              - name: people
                options: {path: "${OUT}/${NAME:-people}.csv", batchsize: 10}
                count: {records: 1}
                fields: [{name: a, static: x}, {name: b, type: double, static: "1"}]
                validations: [{expr: "a != ''"}]
          - {name: db, enabled: false, connection: {type: postgres}, steps: [{name: t}]}
    """,
    )
    warnings = generate.run(load_plan("u.yaml")).warnings
    assert folder.read("there/people.csv") == "a;b\nx;1.0\n"
    named = [(it.split(": ")[0], it.split('"')[-2]) for it in sorted(warnings)]
    assert named == [
        ("u.yaml:2", "colour"),
        ("u.yaml:9", "batchsize"),
    ]


def test_check_points_at_the_option_and_writes_nothing(folder):
    folder.write("good.yaml", TASK)
    folder.write("bad.yaml", TASK.replace("static: 007", "type: int, options: {min: x}"))
    folder.write("key.yaml", TASK.replace("count", "cuont"))
    done = folder.command("check good.yaml bad.yaml key.yaml")
    assert (done.returncode, done.stdout) == (2, "good.yaml: ok\n")
    assert 'bad.yaml:6: field "code": "min" must be a number, not "x"' in done.stderr
    assert 'key.yaml:5: unknown key "cuont"' in done.stderr and "out" not in folder.names()


def test_the_examples_run(folder):
    shutil.copytree(EXAMPLES, folder.path, dirs_exist_ok=True)
    for file in "plan/shop.yaml", "bank.yaml":
        report = generate.run(load_plan(file))
        assert not report.warnings and all(step.written for step in report.steps)


def test_type_text():
    members = ("a b", Type("decimal", precision=8, scale=2)), ("c", Type("long"))
    inner = Type("array", item=Type("record", fields=members))
    assert parse_type("MAP<varchar(9), array<struct<`a b`: decimal(8, 2), c bigint>>>") == Type(
        "map", key=Type("string"), item=inner
    )


@given(st.lists(st.sampled_from(["array", "map", "struct", "int", "decimal", *"<>(),:2a"])))
def test_any_type_text_is_read_or_refused(tokens):
    with suppress(PipelineError):
        assert dtype_of(parse_type(" ".join(tokens))) is not None


TRANSFORMERS = """
    from pathlib import Path

    class MyPerRecordTransformer:
        def transformRecord(self, record, options):
            return options.get("prefix", "<") + record + options.get("suffix", "")

    class JsonArrayWrapperTransformer:
        def transformFile(self, source, target, options):
            Path(target).write_text(f"[{','.join(Path(source).read_text().splitlines())}]")

    class MyTransformer:
        def transformFile(self, source, target, options):
            Path(target).write_text(options["format"])

    Transformer = MyPerRecordTransformer
"""


def test_the_yaml_of_data_caterer_s_guide_runs(folder, shared):
    page = (shared / "originals/data-caterer-custom-transformations.txt").read_text()
    page = page.replace('"/tmp/', '"').replace('"/path/to/', '"')
    rest = "options: {path: own.csv}\n    count: {records: 2}\n    fields: [{name: a, static: x}]"
    folder.write("com/example.py", TRANSFORMERS)
    results = []
    for text in re.findall(r"^(?:name: \"|transformation:).*\n(?:.+\n)+", page, re.MULTILINE):
        text += "" if "steps:" in text else "steps:\n  - name: s\n    # ..."
        folder.write("task.yaml", text.replace("# ...", rest))
        (folder.path / "own.csv").unlink(missing_ok=True)
        (step,) = generate.run(load_plan("task.yaml")).steps
        results.append((folder.read(step.transformed or step.path), os.path.exists(step.path)))
    accounts, transactions, whole, moved, disabled, sample = results
    assert re.fullmatch(r"(BANK_.+,.+_VERIFIED\n?){100}", accounts[0])
    assert (len(json.loads(transactions[0])), len(json.loads(sample[0]))) == (200, 10)
    assert (whole, disabled) == (("custom", True), ("x\nx\n", True))
    assert (moved[0].split(), moved[1]) == (["<x", "<x"], False)
