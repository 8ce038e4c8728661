"""What task files say of data that is there already, of paths and of connections."""

import base64
import json
import os

import pytest

from rowlift import generate
from rowlift.config.tasks import load_plan
from rowlift.model.errors import PipelineError, RowliftError

LINK = {
    "source": {"step": "known", "fields": ["id"]},
    "generate": [{"step": "s", "fields": ["a"], "cardinality": {"ratio": 1}}],
}


@pytest.fixture(autouse=True)
def here(folder, monkeypatch):
    monkeypatch.chdir(folder.path)


def step(path="out.csv", name="s", field=None, **keys):
    fields = [{"name": "a", **(field or {"static": "x"})}]
    options = {"path": path} if path else {}
    return {"name": name, "options": options, "count": {"records": 2}, "fields": fields, **keys}


def run(*overrides, **document):
    with open("t.yaml", "w") as file:
        json.dump(document, file, indent=1)
    return generate.run(load_plan("t.yaml", overrides))


@pytest.mark.parametrize("switch", [{"enableDataGeneration": False}, {"enableReferenceMode": True}])
@pytest.mark.parametrize(
    ("path", "content", "more"),
    [
        ("k.csv", "n;id\nx;7\ny;9\nz;7\nw;\n", {"header": True, "sep": ";"}),
        ("k.csv", "x,7\ny,9\n", {}),
        ("k.json", '{"id": 7}\n{"id": 9}\n{}\n', {}),
        ("k/part-1.json", '{"id": 7}\n{"id": 9}\n', {"path": "k"}),
    ],
)
def test_a_reference_file_gives_its_keys_and_is_never_written(folder, switch, path, content, more):
    folder.write(path, content)
    fields = [{"name": "n"}, {"name": "id"}]
    known = {"name": "known", "options": {"path": path, **switch, **more}, "fields": fields}
    child = step(
        field={"type": "int"}, pipeline=[{"filter": {"code": "def filter(row): return True"}}]
    )
    run(steps=[child, known], foreignKeys=[LINK])
    assert folder.read("out.csv") == "7\n9\n"
    assert "neither generated nor read" in run(steps=[step(), known]).warnings[0]
    with pytest.raises(PipelineError, match='would change what step "known" only reads'):
        run(steps=[step(f"./{path}"), known])
    assert folder.read(path) == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no k.json"),
        ('{"di": 1}\n', 'no record in k.json has "id"'),
        ('{"id": "x"}\n', 'must be a number, not "x"'),
        ('{"id": 1}\n{"id"\n{"id": 2}\n', "is unreadable"),
    ],
)
def test_a_reference_file_that_cannot_give_keys_stops_the_run(folder, content, cause):
    if content:
        folder.write("k.json", content)
    known = {"name": "known", "options": {"path": "k.json", "enableReferenceMode": True}}
    with pytest.raises(RowliftError, match=cause):
        run(steps=[step(field={"type": "int"}), known], foreignKeys=[LINK])
    assert "out.csv" not in folder.names()


@pytest.mark.parametrize("scheme", ["file://", "file:", "FILE://localhost"])
def test_a_file_uri_is_a_path(folder, scheme):
    upper = {"className": "UpperCase", "outputPath": f"{scheme}{folder.path}/b.csv"}
    run(steps=[step(f"{scheme}{folder.path}/a.csv", transformation=upper)])
    assert (folder.names(), folder.read("b.csv")) == (["a.csv", "b.csv", "t.yaml"], "X\nX\n")


@pytest.mark.parametrize("start", ["abfss://bucket", "hdfs:/", "file://host"])
def test_other_schemes_are_refused(folder, start):
    with pytest.raises(PipelineError, match=f'"{start}" is not on this machine'):
        run(steps=[step(f"{start.rstrip('/')}/a.csv")])


@pytest.mark.parametrize("key", ["connection", "dataSourceName"])
def test_steps_that_inherit_a_folder_do_not_overwrite_each_other(folder, key):
    options = {"path": "o", "header": True, "saveMode": "overwrite"}
    tasks = [{"name": it, key: "files", "steps": [step(None, it)]} for it in "pq"]
    report = run(connections=[{"name": "files", "type": "csv", "options": options}], tasks=tasks)
    assert [folder.read(f"o/{it}/part-00000-rowlift.csv") for it in "pq"] == ["a\nx\nx\n"] * 2
    assert len(report.warnings) == 2


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"steps": [{"name": "s", "schema": {"fields": []}}]}, "older form"),
        ({"steps": [step(field={"generator": {"type": "random"}})]}, "older form"),
        ({"tasks": [{"name": "t", "connection": "c", "steps": []}]}, 'no connection "c"'),
    ],
)
def test_what_is_not_read_is_named(document, cause):
    with pytest.raises(PipelineError, match=cause):
        run(**document)


def test_known_keys_are_listed_once():
    with pytest.raises(PipelineError) as caught:
        run(steps=[step()], zzz=1)
    assert caught.value.fix.count("description") == 1


def test_a_field_that_is_not_nullable_has_no_nulls(folder):
    field = {"static": "x", "nullable": False, "options": {"enableNull": True, "nullProb": 1}}
    (warning,) = run(steps=[step(field=field)]).warnings
    assert folder.read("out.csv") == "x\nx\n" and warning.startswith("t.yaml:")


def test_unwrap_top_level(folder):
    field = {"type": "array<int>", "static": [1], "options": {"unwrapTopLevel": True}}
    run(steps=[step("o.json", field=field)])
    assert folder.read("o.json") == "[1]\n[1]\n"


@pytest.mark.parametrize("of_task", [True, False])
@pytest.mark.parametrize(("of_step", "written"), [("true", "X\nX\n"), ("false", "x\nx\n")])
def test_a_step_switches_its_task_s_transformation(folder, of_task, of_step, written):
    upper = {"className": "UpperCase", "enabled": of_task}
    run(f"steps.s.transformation.enabled={of_step}", steps=[step()], transformation=upper)
    assert folder.read("out.csv") == written


@pytest.mark.parametrize(
    "more", [{}, {"pipeline": [{"filter": {"code": "def filter(row): return True"}}]}]
)
def test_encryption_needs_no_header_and_is_refused_before_any_plain_text(folder, monkeypatch, more):
    def encrypt(name, key):
        monkeypatch.setenv("KEY", base64.b64encode(key).decode())
        block = {"className": "EncryptFields", "options": {"fields": name, "key": "$KEY"}}
        run(steps=[step(field={"static": "plain text"}, transformation=block, **more)])

    for wrong in ("b", os.urandom(32)), ("a", os.urandom(5)):
        with pytest.raises(RowliftError):
            encrypt(*wrong)
        assert folder.names() == ["t.yaml"]
    encrypt("a", os.urandom(32))
    assert len(folder.read("out.csv").split()) == 2 and "plain text" not in folder.read("out.csv")


@pytest.mark.parametrize("path", ["out.jsonl", "new", "old"])
def test_a_misspelt_nested_path_leaves_no_plain_text(folder, monkeypatch, path):
    def encrypt(name):
        block = {"className": "EncryptFields", "options": {"fields": name}}
        nested = {"fields": [{"name": "ssn", "static": "plain text"}]}
        run(steps=[step(path, field=nested, type="json", transformation=block)])

    monkeypatch.setenv("ROWLIFT_ENCRYPTION_KEY", os.urandom(32).hex())
    (folder.path / "old").mkdir()
    with pytest.raises(RowliftError, match=r'no field "a\.snn"'):
        encrypt("a.snn")
    assert [it.name for it in folder.path.rglob("*") if it.is_file()] == ["t.yaml"]
    encrypt("a.ssn")
    assert len(folder.records(path)) == 2 and "plain text" not in folder.read(path)


def encrypting(path, name="a.ssn", mode="append", **block):
    nested = {"fields": [{"name": "ssn", "static": "plain text"}]}
    block = {"className": "EncryptFields", "options": {"fields": name}, **block}
    made = step(path, field=nested, type="json", transformation=block)
    made["options"]["saveMode"] = mode
    return made


def visible_text(folder):
    files = (it.relative_to(folder.path) for it in folder.path.rglob("*") if it.is_file())
    return "".join(folder.read(it) for it in files if it.name != "t.yaml" and str(it)[0] != ".")


@pytest.fixture
def earlier(folder, monkeypatch):
    monkeypatch.setenv("ROWLIFT_ENCRYPTION_KEY", os.urandom(32).hex())
    return folder.write("old/part-00000-rowlift.json", '{"a":{"ssn":"earlier"}}\n')


@pytest.mark.parametrize("mode", ["append", "overwrite"])
@pytest.mark.parametrize("block", [{}, {"outputPath": "all.jsonl", "deleteOriginal": True}])
def test_a_folder_with_earlier_parts_never_gets_plain_text(folder, earlier, mode, block):
    with pytest.raises(RowliftError, match="no field"):
        run(steps=[encrypting("old", "a.snn", mode, **block)])
    assert visible_text(folder) == '{"a":{"ssn":"earlier"}}\n'
    run(steps=[encrypting("old", "a.ssn", mode, **block)])
    result = block.get("outputPath", "old")
    assert folder.names() == [result, "t.yaml"]
    assert len(folder.records(result)) == (3 if mode == "append" else 2)
    assert "plain text" not in folder.read(result) and "earlier" not in folder.read(result)


@pytest.mark.parametrize("path", ["out.jsonl", "new", "old"])
def test_an_interrupt_before_encryption_leaves_no_plain_text(folder, earlier, monkeypatch, path):
    def interrupt(*_):
        assert "plain text" not in visible_text(folder)
        raise KeyboardInterrupt

    monkeypatch.setattr("rowlift.runtime.lastmile.transformer.Transformer.run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(steps=[encrypting(path)])
    assert (folder.names(), os.listdir("old")) == (["old", "t.yaml"], [earlier.name])


def test_a_file_is_transformed_before_it_is_published(folder):
    seen = "open('out.csv').read()"
    folder.write("peek.py", f"class T:\n    def transformRecord(self, r): return r + {seen}")
    folder.write("out.csv", "old")
    report = run(steps=[step(transformation={"className": "peek.T"})])
    assert (folder.read("out.csv"), report.steps[0].transformed) == ("xold\nxold\n", "out.csv")


def test_a_class_that_fails_to_load_leaves_the_generated_file(folder):
    folder.write("bad.py", "class T:\n    def __init__(self): 1 / 0")
    with pytest.raises(RowliftError, match=r'step "s": bad.T: ZeroDivisionError'):
        run(steps=[step(transformation={"className": "bad.T"})])
    assert folder.read("out.csv") == "x\nx\n"


def test_a_destination_of_a_step_s_pipeline_is_opened_as_any_pipeline_s(folder):
    def copying(path):
        copy = {"path": path, "transformation": {"className": "UpperCase"}}
        return step(pipeline=[{"destination": copy}])

    with pytest.raises(PipelineError, match="both an output and an output"):
        run(steps=[copying("out.csv")])
    assert run(steps=[copying("copy.csv")]).steps[0].transformed is None
    assert (folder.read("copy.csv"), folder.read("out.csv")) == ("A\nX\nX\n", "x\nx\n")
