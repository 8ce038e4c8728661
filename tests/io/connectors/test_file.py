import gzip
import os
from contextlib import closing
from pathlib import Path

import pytest

from rowlift.io.connectors.file import input_format, input_paths
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import Sample, Shape, Wanted
from rowlift.model.specs import Endpoint, Limits
from rowlift.runtime.built_ins import StandardCatalog


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names, text="a\n1\n"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def file(path, folder=".", **options):
    return Endpoint(parameters={"path": path, **options}, folder=folder)


def read(endpoint, exclude=()):
    """The name of each input, followed by its records."""
    with closing(StandardCatalog().open_source(endpoint, Limits())) as source:
        source.exclude = exclude
        found = [source.probe(Wanted()).source]
        for item in source.chunks():
            found += [item.source] if isinstance(item, Sample) else item.decode(False).records
        return found


def test_several_inputs_with_their_own_formats_and_headers():
    touch("b.csv", text="x;y\n1;2\n")
    Path("a.jsonl.gz").write_bytes(gzip.compress(b'{"z": 3}\n'))
    endpoint = file(["b.csv", "a.jsonl.gz"], delimiter=";")
    assert read(endpoint) == ["b.csv", {"x": "1", "y": "2"}, "a.jsonl.gz", {"z": 3}]
    assert input_format(endpoint, input_paths(endpoint)) == "csv"


@pytest.mark.parametrize("path", ["in", "in/", "./in", "in/*", "in/**", "in/**/*.*"])
def test_a_folder_or_glob_is_sorted_and_skips_only_what_is_no_input(path):
    inputs = ["in/a/z.csv", "in/a.csv", "in/b.jsonl"]
    touch(*inputs, "in/.DS_Store", "in/.git/x.csv", "in/~$b.xlsx", "in/out.csv")
    touch("in/out.csv.rejects.jsonl", "in/out.csv.rejects.20240101T000000Z-2.jsonl")
    assert input_paths(file(path), exclude=[os.path.abspath("in/out.csv")]) == inputs


def test_what_is_named_is_never_skipped():
    names = [".hidden.csv", "out.csv", "out.rejects.jsonl"]
    touch(*names)
    assert input_paths(file(names), exclude=["out.csv"]) == names
    assert input_paths(file("*.jsonl", format="rejects")) == ["out.rejects.jsonl"]


def test_the_source_leaves_out_the_runs_own_output():
    touch("a.csv", "out.csv")
    assert read(file("*.csv"), exclude=["out.csv"]) == ["a.csv", {"a": "1"}]


def test_a_literal_name_wins_over_a_glob():
    touch("a[1].csv", "a1.csv", "a2.csv")
    assert input_paths(file("a[1].csv")) == ["a[1].csv"]
    assert input_paths(file("a[12].csv")) == ["a1.csv", "a2.csv"]


def test_paths_start_at_the_pipelines_folder_and_are_shown_as_typed(tmp_path):
    touch("jobs [old]/a.csv")
    for folder in "jobs [old]", str(tmp_path / "jobs [old]"):
        assert input_paths(file(["a.csv", "*.csv"], folder)) == ["jobs [old]/a.csv"] * 2
    assert input_paths(file("-", "jobs [old]")) == ["-"]


def test_a_link_to_a_folder_above_ends():
    touch("in/a.csv")
    os.symlink("..", "in/up")
    assert input_paths(file("in")) == ["in/a.csv"]


def test_a_path_may_hold_a_secret(monkeypatch):
    touch("drop-7f3a/a.csv")
    monkeypatch.setenv("INBOX", "drop-7f3a")
    assert input_paths(file("${INBOX}/a.csv")) == ["drop-7f3a/a.csv"]


@pytest.mark.parametrize(
    ("endpoint", "kind", "message"),
    [
        (file("in/*.json"), RunError, r"in/\*\.json: no input file matches"),
        (file("empty"), RunError, "empty: the folder has no input files"),
        (file(["in/a.csv", "in/aa.csv"]), RunError, r"no such file\n.*nearest is in/a\.csv"),
        (file("in"), PipelineError, r"in/notes\.md: .* does not tell its format\n.*--from"),
        (file("-"), PipelineError, r"standard input is not known\n.*--from"),
        (file(["-", "-"], format="csv"), PipelineError, "only once"),
        (
            file("in/a.csv", sheet="x"),
            PipelineError,
            "input.sheet does not apply to the format csv",
        ),
        (Endpoint(), PipelineError, "there is no input"),
    ],
)
def test_faults_of_an_input_are_found_before_any_is_read(endpoint, kind, message):
    touch("in/a.csv", "in/notes.md", "empty/.keep")
    with pytest.raises(kind, match=message):
        StandardCatalog().open_source(endpoint, Limits()).probe(Wanted())


@pytest.mark.parametrize(
    ("kind", "endpoint", "message"),
    [
        ("source", file("a.csv", encodng="x"), 'rename it to "encoding"'),
        ("source", file("a.csv", encoding="base64"), "knows no encoding"),
        ("source", file("a.csv", format="console"), 'cannot read the format "console"'),
        ("source", file("a.csv", skip=-1), "fewer than 0"),
        ("source", file("a.csv", delimiter="::"), "one character"),
        ("source", file(""), "empty path"),
        ("source", Endpoint("fil"), 'use "file"'),
        ("source", Endpoint("file", "v2"), "no version v2"),
        ("destination", file(["a.csv"]), "must be text"),
        ("destination", file("a.csv", format="jsnl"), 'use "jsonl"'),
        ("destination", file("a.csv", date_pattern="%Y"), "not % codes"),
        ("destination", file("a.parquet", delimiter=";"), "output.delimiter does not apply"),
    ],
)
def test_bad_parameters(kind, endpoint, message):
    with pytest.raises(PipelineError, match=message):
        StandardCatalog().resolve_endpoint(endpoint, kind)


def test_resolving_touches_nothing():
    for kind in "source", "destination":
        assert StandardCatalog().resolve_endpoint(file("new/a.csv"), kind).version == "v1.0.0"
    assert not os.listdir()


def test_a_sink_writes_with_its_options_on_commit():
    shape = Shape(("a", "b"), fixed=True)
    sink = StandardCatalog().open_sink(file("out.csv", "job", delimiter=";"), shape, Limits())
    sink.write(sink.encoder.encode([{"a": 1, "b": "x"}], shape))
    sink.prepare()
    assert not os.path.exists("job/out.csv")
    sink.commit()
    assert Path("job/out.csv").read_text() == "a;b\n1;x\n"


@pytest.mark.parametrize("path", ["new/out.dat", "-"])
def test_an_output_of_unknown_format_names_the_flag(path):
    with pytest.raises(PipelineError, match="--to"):
        StandardCatalog().open_sink(file(path), Shape(), Limits())
    assert not os.listdir()


def test_a_folder_is_an_output_only_with_its_slash():
    os.mkdir("there")
    with pytest.raises(PipelineError, match="is a folder"):
        StandardCatalog().open_sink(file("there", format="csv"), Shape(), Limits())
