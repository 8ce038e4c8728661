"""The files that docs/extending.md adds work wherever the built-ins do, with no other edit.

The page's own examples cover a run, a replay and `describe`.
"""

import gzip
import json
import sys

import pytest

from tests.test_docs import FENCE, PACKAGE, ROOT, run, use_copy_of_package


@pytest.fixture
def extended(folder, monkeypatch):
    use_copy_of_package(folder, monkeypatch)
    for fence in FENCE.finditer((ROOT / "docs/extending.md").read_text()):
        if (fence["title"] or "").startswith(PACKAGE):
            folder.write(fence["title"], fence["body"].encode())
    return folder


def python(folder, program):
    done = run([sys.executable, folder.write("program.py", program)], folder.path)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_the_builder_and_generation(extended):
    extended.write("in.pairs", "name:'Ada King'\n")
    program = """
        import rowlift
        from rowlift import tasks

        pipeline = rowlift.Pipeline().field("name", rowlift.use("initials", mark="-"))
        pipeline.input("in.pairs", sign=":").output("out.pairs.gz", sign="/").run()

        step = tasks.pairs("made", "parts", sign=":").fields(tasks.field("id").one_of("x"))
        step.count(tasks.count().records(2)).run()
    """
    python(extended, program)
    assert gzip.decompress((extended.path / "out.pairs.gz").read_bytes()) == b"name/A-K-\n"
    assert [it.read_text() for it in extended.path.glob("parts/*.pairs")] == ["id:x\nid:x\n"]


def test_the_last_mile(extended):
    extended.write("in.pairs", "a=b\n")
    extended.write("p.yaml", "output: {path: out.pairs, transformation: {className: UpperCase}}")
    assert extended.command("run p.yaml -i in.pairs").returncode == 0
    assert extended.read("out.pairs") == "A=B\n"
    done = extended.command("transform in.pairs --class UpperCase --from pairs -o upper.pairs")
    assert done.returncode == 0, done.stderr
    assert extended.read("upper.pairs") == "A=B\n"


@pytest.mark.parametrize(
    ("endpoint", "message"),
    [
        ("{path: in.pairs, sing: x}", 'rename it to "sign"'),
        ("{path: in.pairs, sign: [x]}", 'cannot use this "sign": it must be text'),
        ("{path: in.csv, sign: x}", "use a format that takes it: pairs"),
        ("{path: in.pairs, header: false}", "input.header does not apply to the format pairs"),
    ],
)
def test_a_formats_own_option_is_checked(extended, endpoint, message):
    extended.write("in.pairs", "a=b\n"), extended.write("in.csv", "a\nb\n")
    extended.write("p.yaml", f"input: {endpoint}")
    assert message in extended.command("run p.yaml -o out.jsonl").stderr


def test_the_json_schema_and_the_designer(extended):
    schema = json.loads(extended.command("describe --json-schema").stdout)
    assert "between a key" in schema["definitions"]["source"]["properties"]["sign"]["description"]
    program = """
        import msgspec
        from rowlift.runtime.built_ins import StandardCatalog
        from rowlift.server.designer.catalogue import catalogue
        from rowlift.server.designer.routes.running import Starting

        Starting(path="p.yaml", yaml="", format="pairs")
        print(msgspec.json.encode(catalogue(StandardCatalog())).decode())
    """
    shown = json.loads(python(extended, program))
    assert shown["downloads"]["pairs"]["title"] == "Pairs"
    options = {it["key"]: [one["name"] for one in it["parameters"]] for it in shown["entries"]}
    assert (options["initials"], options["drop-folder"]) == (["mark"], ["folder"])
    assert "sign" in options["file"]


def test_the_primitive_agrees_with_cpython(extended):
    program = f"""
        import math, sys
        sys.path.append({str(ROOT)!r})
        from tests.engine.lift.harness import PRIMITIVES, check_primitive, load_primitives, st

        load_primitives()
        (entry,) = PRIMITIVES[math.factorial]
        check_primitive(entry, n=st.integers(-3, 30))
    """
    python(extended, program)
