"""Plugins that add a format, a source or a destination."""

import gzip
import json

import jsonschema
import pytest

import rowlift
from rowlift.catalog.describe import listing, page
from rowlift.config.json_schema import pipeline_schema
from rowlift.io.formats import registry
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.server.designer.catalogue import catalogue

FILES = {
    "pairs/spec.yml": """
        key: pairs
        description: Lines of pairs.
        suffixes: [.pairs]
        config: [{name: sign, default: "=", description: What parts a pair.}]
        """,
    "pairs/format.py": """
        def read(file, config):
            for line in file:
                pairs = [it.split(config["sign"]) for it in line.decode().split()]
                yield dict(pairs) if all(len(it) == 2 for it in pairs) else line.rstrip()

        def write(rows, file, config):
            for row in rows:
                if "stop" in row:
                    return
                line = " ".join(f"{key}{config['sign']}{it}" for key, it in row.items())
                file.write(f"{line}\\n".encode())
        """,
    "shop/spec.yml": """
        key: shop
        config:
          - {name: log, required: true}
          - {name: count, type: integer, default: 5}
        """,
    "shop/source.py": """
        def source(state, config):
            yield from ({"n": it} for it in range(state.get("n", 0), config["count"]))
            state["n"] = config["count"]
        """,
    "shop/destination.py": """
        import json, os, rowlift

        async def destination(rows, keys, config):
            numbers = [it["n"] for it in rows]
            if 1 in numbers:
                raise rowlift.Invalid.because("taken", "the shop has this one")
            for fault in {3, 4}.intersection(numbers):
                if not os.path.exists(mark := f"{config['log']}.{fault}"):
                    open(mark, "w").close()
                    raise OSError("busy") if fault == 3 else os._exit(1)
            with open(config["log"], "a") as file:
                file.writelines(json.dumps(it) + "\\n" for it in zip(keys, numbers))
        """,
}


@pytest.fixture
def plugins(folder, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.getbasetemp())
    monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)
    monkeypatch.setattr(registry.FORMATS, "_plugins", {})
    for name, text in FILES.items():
        folder.write(f"plugins/{name}", text)
    yield str(folder.path / "plugins")
    registry.FINDERS.clear()


def test_a_format_reads_and_writes_like_any_other(folder, plugins):
    folder.write("in/a.pairs.gz", gzip.compress(b"n:1 day:31/01/2024\nnonsense\nn:x\n"))
    folder.write("in/b.pairs", "n:2\n")
    folder.write(
        "p.yaml",
        """
        input: {path: in, options: {sign: ":"}, source_field: file}
        steps: [{schema: {fields: {n: int, day: date}}}]
        output: {path: out.txt.gz, format: pairs}
        """,
    )
    rowlift.load(folder.path / "p.yaml", plugins=plugins).run(workers=1)
    assert gzip.decompress((folder.path / "out.txt.gz").read_bytes()).decode().splitlines() == [
        "n=1 day=2024-01-31 file=a.pairs.gz",
        "n=2 file=b.pairs",
    ]
    found = [
        (it["line"], it.get("raw") or it["record"]["n"])
        for it in folder.records("out.txt.gz.rejects.jsonl")
    ]
    assert found == [(2, "nonsense"), (3, "x")]


def test_a_format_from_the_command_line_and_incrementally(folder, plugins):
    folder.write("p.yaml", "input: {path: in, incremental: true}")
    for name in "ab":
        folder.write(f"in/{name}.pairs", f"n={name}\n")
        assert folder.command("run p.yaml -o out.jsonl --workers=1").returncode == 0
    assert folder.records("out.jsonl") == [{"n": "a"}, {"n": "b"}]


def test_a_format_that_fails_replaces_nothing(folder, plugins):
    pipeline, out = rowlift.Pipeline(plugins=plugins), folder.write("out.pairs", "old")
    with pytest.raises(rowlift.RunFailed, match="did not take every record"):
        pipeline.run([{"stop": 1}, {"n": 2}], out, workers=1)
    with pytest.raises(rowlift.RunFailed, match=r"bad.pairs: .*UnicodeDecodeError.*format.py:3"):
        pipeline.run(folder.write("bad.pairs", b"n=1\n\xff\n"), out, workers=1)
    with pytest.raises(rowlift.PipelineError, match="cannot have parts"):
        pipeline.run([{"n": 1}], f"{folder.path}/parts/", output_format="pairs", workers=1)
    with pytest.raises(rowlift.PipelineError, match='rename it to "sign"'):
        pipeline.output(out, options={"sing": ":"})
    with pytest.raises(rowlift.PipelineError, match='use "pairs"'):
        pipeline.output(out, format="pair")
    assert folder.read(out) == "old"


def test_an_unknown_format_is_pointed_at(folder, plugins):
    with pytest.raises(rowlift.PipelineError, match=r'(?s)p.yaml:3: .*"parquat".*use "parquet"'):
        rowlift.load(folder.write("p.yaml", "input:\n  path: a\n  format: parquat")).run()


def test_a_source_into_a_destination(folder, plugins):
    log = str(folder.path / "log")

    def run(count):
        source, target = rowlift.use("shop", log=log, count=count), rowlift.use("shop", log=log)
        pipeline = rowlift.Pipeline(plugins=plugins).input(source, incremental=True).output(target)
        return pipeline.run(rejects=folder.path / "bad", state=folder.path / "state", workers=1)

    report = run(5)
    assert (report.read, report.written, report.rejected) == (5, 4, 1)
    assert [(it["record"], it["errors"][0]["code"]) for it in folder.records("bad")] == [
        ({"n": 1}, "taken")
    ]
    delivered = folder.records("log")
    # The worker's crash repeats a whole call, under the same keys.
    assert sorted(dict(delivered).values()) == [0, 2, 3, 4]
    assert run(5).read == 0
    assert folder.records("log") == delivered


def test_one_declaration_serves_every_tool(folder, plugins):
    folder.write("plugins/file/spec.yml", "key: file")
    folder.write("plugins/file/source.py", "def source(): yield {}")
    folder.write("plugins/empty/spec.yml", "key: empty")
    folder.write("plugins/empty/format.py", "")
    catalog = StandardCatalog([plugins])
    assert "sign: any value" in page(catalog, "pairs")
    assert "incremental: true or false" in page(catalog, "shop")
    assert 'the source "file" is built in' in listing(catalog)
    assert 'defines no function "read" or "write"' in listing(catalog)
    forms = [it for it in catalogue(catalog)["entries"] if it["key"] == "shop"]
    assert [(it["use"], len(it["parameters"])) for it in forms] == [
        ("source", 3),
        ("destination", 2),
    ]
    is_valid = jsonschema.Draft7Validator(json.loads(json.dumps(pipeline_schema(catalog)))).is_valid
    assert is_valid({"input": {"function": "a:b", "incremental": True, "parameters": {"c": 1}}})
    for name, valid in ("log", True), ("sign", False):
        assert is_valid({"output": {"type": "shop", "parameters": {name: "a"}}}) == valid
        assert is_valid({"input": {"format": "pairs", "options": {name: "a"}}}) != valid
