"""The block: how it is read, and what it does on a pipeline's output."""

import json

import pytest

from rowlift.catalog import document
from rowlift.config import load_pipeline
from rowlift.config.transformations import read_transformation
from rowlift.model.errors import PipelineError

TEXT = "h\na\n"


def block(text):
    return read_transformation(document.parse(text, "t.yaml"), ".")


def pipeline(folder, output=None, **keys):
    folder.write("in.csv", TEXT)
    folder.write("out.csv", "old")
    output = {"path": "out.csv", **(output or {}), "transformation": {"className": "mine.T"} | keys}
    folder.write("p.yaml", json.dumps({"input": "in.csv", "output": output}))


def test_option_values_are_the_text_that_was_written():
    found = block("{className: a.B, mode: PER-RECORD, options: {n: 010, on: yes, none: ''}}")
    assert (found.mode, found.options) == ("per-record", {"n": "010", "on": "yes", "none": ""})


@pytest.mark.parametrize("text", ["{enabled: false}", "{className: ''}"])
def test_a_block_with_no_class_stays_off(text, monkeypatch):
    monkeypatch.setenv("ROWLIFT_TRANSFORMATIONS", "true")
    assert block(text).enabled is False


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{mode: per-record}", 'no "className"'),
        ("{className: a.B, mode: per-line}", 'cannot be "per-line"'),
        ("{classname: a.B}", 'rename it to "className"'),
        ("{className: a.B, enabled: $NOT_SET}", "NOT_SET is not set"),
        ("{className: a.B, options: {a: [1]}}", "must be text"),
    ],
)
def test_bad_blocks(text, message):
    with pytest.raises(PipelineError, match=message):
        block(text)


def test_set_overrides_the_environment_which_overrides_the_file(folder, monkeypatch):
    def enabled(*overrides):
        return load_pipeline("p.yaml", overrides).output.transformation.enabled

    pipeline(folder, enabled="$LAST_MILE")
    monkeypatch.setenv("LAST_MILE", "false")
    assert not enabled()
    monkeypatch.setenv("ROWLIFT_TRANSFORMATIONS", "true")
    assert enabled()
    assert not enabled("output.transformation.enabled=false")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {"out.csv": "hprod\r\naprod\r\n"}),
        (
            {"outputPath": "b.csv", "skipHeader": True},
            {"out.csv": "h\r\na\r\n", "b.csv": "h\r\naprod\r\n"},
        ),
        ({"outputPath": "./out.csv", "deleteOriginal": True}, {"out.csv": "hprod\r\naprod\r\n"}),
        (
            {"outputPath": "b.csv", "deleteOriginal": True},
            {"out.csv": "old", "b.csv": "hprod\r\naprod\r\n"},
        ),
    ],
)
def test_what_a_run_publishes(folder, define, keys, expected):
    define("transformRecord(r)", "return r + os.environ['ROWLIFT_ENVIRONMENT'][:4]")
    pipeline(folder, {"line_end": "crlf"}, **keys)
    assert folder.command("run p.yaml").returncode == 0
    written = set(folder.names()) - {"in.csv", "mine.py", "p.yaml"}
    assert {name: folder.read(name) for name in written} == expected


def test_a_failure_replaces_no_file_not_even_another_destination(folder, define):
    define("transformRecord(r)", "return r if r == 'h' else os.abort()")
    pipeline(folder, outputPath="b.csv")
    done = folder.command('run p.yaml --set steps=[{"destination":"copy.csv"}]')
    assert done.returncode == 1
    assert "out.csv:2: output: mine.T: the code ended its process" in done.stderr
    assert folder.read("out.csv") == "old"
    assert folder.names() == ["in.csv", "mine.py", "out.csv", "p.yaml"]


def test_standard_output_gets_only_the_result(folder, define):
    define("transformRecord(r)", "print('noise'); return r.upper()")
    pipeline(folder)
    assert folder.command("run p.yaml -o -").stdout == "H\nA\n"


def test_the_result_may_not_be_another_file_of_the_run(folder):
    pipeline(folder, className="UpperCase", outputPath="report.json")
    done = folder.command("run p.yaml --report report.json")
    assert (done.returncode, "both an output and the report" in done.stderr) == (2, True)


def test_check_finds_the_class_and_lists_its_secrets(folder, define):
    pipeline(folder, options={"key": "$NOT_SET"})
    assert 'there is no class "mine.T"' in folder.command("check p.yaml").stderr
    define("transformRecord(r)", "return r")
    assert "not set: NOT_SET" in folder.command("check p.yaml").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in.csv p.yaml -o new/", "cannot be a folder"),
        ("in.csv p.yaml --set transformation=null", "must be a mapping"),
        ("absent.csv p.yaml", "no such file"),
        (". p.yaml", "name it with -o"),
    ],
)
def test_a_bad_command_changes_nothing(folder, words, message):
    pipeline(folder, className="UpperCase")
    assert message in folder.command(f"transform {words}").stderr
    assert (folder.read("in.csv"), folder.names()) == (TEXT, ["in.csv", "out.csv", "p.yaml"])


@pytest.mark.parametrize("keys", [{}, {"outputPath": "b.csv", "deleteOriginal": True}])
def test_a_result_with_no_records_replaces_nothing(folder, define, keys):
    define("transformRecord(r)", "r.upper()")
    pipeline(folder, **keys)
    done = folder.command("run p.yaml")
    assert (done.returncode, "left no record" in done.stderr) == (1, True)
    assert (folder.read("out.csv"), "b.csv" in folder.names()) == ("old", False)


@pytest.mark.parametrize(
    ("keys", "status", "original"),
    [({}, 2, "old"), ({"deleteOriginal": True}, 0, "old"), ({"deleteOriginal": False}, 0, TEXT)],
)
def test_what_is_encrypted_is_published_plain_only_on_request(
    folder, monkeypatch, keys, status, original
):
    monkeypatch.setenv("ROWLIFT_ENCRYPTION_KEY", "ab" * 32)
    pipeline(folder, className="EncryptFields", options={"fields": "h"}, outputPath="b.csv", **keys)
    for command in "check", "run":
        done = folder.command(f"{command} p.yaml")
        assert (done.returncode, "unencrypted" in done.stderr) == (status, bool(status))
    assert (folder.read("out.csv"), "b.csv" in folder.names()) == (original, not status)
