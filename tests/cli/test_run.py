"""`rowlift run`, as a person or a script meets it."""

import json
import os
import pty
import re
import stat
import subprocess
from contextlib import suppress

import pytest

from tests.support import SMALL_CHUNKS, field_step, row_step

PIPELINE = """
    steps:
      - name: types
        schema:
          fields:
            qty: {type: int, min: 1}
      - filter:
          code: |
            def filter(row):
                return row["item"] != "test"
      - name: clean
        fields:
          item:
            code: |
              def transform(value, row):
                  size = value.split()[1]
                  return size.upper()
"""
ORDERS = "item,qty\nbolt m4,2\ntest,1\n\nnut m5,0\nwasher,3\nscrew m6,4\n"
CLEAN = "item,qty\nM4,2\nM6,4\n"
RUN = "run p.yaml -i in.csv -o out.csv"


@pytest.fixture(autouse=True)
def files(folder):
    folder.write("p.yaml", PIPELINE)
    folder.write("in.csv", ORDERS)


def test_the_summary_and_the_rejects(folder):
    done = folder.command(RUN)
    assert (done.returncode, done.stdout, folder.read("out.csv")) == (3, "", CLEAN)
    assert re.sub(r"[\d.]+ s\n", "T s\n", done.stderr) == (
        "p: done in T s\n"
        "  read     5\n"
        "  filtered 1\n"
        "  written  2\n"
        "  rejected 2 in out.csv.rejects.jsonl\n"
        "  skipped  1 lines\n"
        "commonest reasons\n"
        "  1 types, qty: qty is too small; expected minimum 1, found 0\n"
        "  1 clean, item: IndexError: list index out of range (p.yaml:15)\n"
    )
    message = "IndexError: list index out of range (p.yaml:15)"
    first, second = folder.records("out.csv.rejects.jsonl")
    assert second == {
        "run": first["run"],
        "format": 1,
        "source": "in.csv",
        "line": 6,
        "step": "clean",
        "errors": [{"field": "item", "code": "exception", "message": message}],
        "record": {"item": "washer", "qty": "3"},
    }
    assert stat.S_IMODE((folder.path / "out.csv.rejects.jsonl").stat().st_mode) == 0o600


@pytest.mark.parametrize("limit, status", [("2", 0), ("1", 1), ("40%", 0), ("39.9%", 1), ("x", 2)])
def test_max_rejects(folder, limit, status):
    assert folder.command(f"{RUN} --max-rejects {limit}").returncode == status
    assert ("out.csv" in folder.names()) == (status == 0)


def test_rejecting_everything_fails_but_keeps_the_rejects_and_reports(folder):
    done = folder.command(f"{RUN} --set steps.types.schema.fields.qty.min=9 --report r.json -q")
    assert done.returncode == 1 and "rejected 5" in done.stderr
    assert "out.csv" not in folder.names() and len(folder.records("out.csv.rejects.jsonl")) == 5
    report = json.loads(folder.read("r.json"))
    assert (report["read"], report["published"]) == (5, [])
    assert report["error"].startswith("every record was rejected")


def test_the_report_names_exact_versions(folder):
    folder.pipeline({"fields": {"item": {"type": "uppercase", "version": "v1"}}})
    done = folder.command(f"{RUN} --report r.json --quiet")
    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads(folder.read("r.json"))
    assert (report["versions"], report["written"]) == (["uppercase@v1.0.0"], 5)


def test_standard_input_and_output(folder):
    done = folder.command("run p.yaml -i - --from csv", input=ORDERS)
    assert (done.returncode, done.stdout) == (3, CLEAN)
    assert folder.records("p.rejects.jsonl")[0]["source"] == "standard input"


def test_a_slow_pipe_is_answered_record_by_record(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with folder.start("run p.yaml -i - --from jsonl -q", **pipes) as process:
        for size in range(3):
            process.stdin.write(b'{"item": "bolt m%d", "qty": 1}\n' % size)
            assert json.loads(process.stdout.readline()) == {"item": f"M{size}", "qty": 1}
    assert process.returncode == 0


def test_a_reader_that_stops_early_gets_no_complaint(folder):
    folder.write("in.csv", "item,qty\n" + "bolt m4,2\n" * 50_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with folder.start("run p.yaml -i in.csv", **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_misspelt_field_leaks_nothing_to_a_pipe(folder):
    folder.write("in.jsonl", [{"email": "a@example.com"}] * 50)
    folder.pipeline(field_step("emial", "return '*'"))
    done = folder.command(f"run p.yaml -i in.jsonl --set {SMALL_CHUNKS}")
    assert (done.returncode, done.stdout) == (1, "")


def test_writing_over_the_input_is_safe_and_keeps_its_permissions(folder):
    (folder.path / "in.csv").chmod(0o640)
    folder.command(f"run p.yaml -i in.csv -o in.csv --set {SMALL_CHUNKS}")
    assert folder.read("in.csv") == CLEAN
    assert stat.S_IMODE((folder.path / "in.csv").stat().st_mode) == 0o640


def test_earlier_rejects_are_moved_aside(folder):
    for _ in range(2):
        folder.command(RUN)
    assert len([name for name in folder.names() if ".rejects." in name]) == 2


def test_a_folder_does_not_take_in_the_output_of_the_last_run(folder):
    folder.write("data/a.csv", ORDERS)
    for _ in range(2):
        folder.command("run p.yaml -i data -o data/out.csv")
    assert folder.read("data/out.csv") == CLEAN


def test_several_inputs_widen_the_output_even_on_a_pipe(folder):
    folder.write("more.csv", "Qty,note,Item\n5,new,pin m2\n")
    done = folder.command("run p.yaml -i in.csv -i more.csv")
    assert done.stdout == "item,qty,note\nM4,2,\nM6,4,\nM2,5,new\n"


def test_a_replay_writes_what_was_mended_and_replaces_nothing(folder):
    folder.command(RUN)
    replay = (
        "run p.yaml --from rejects -i out.csv.rejects.jsonl --set steps.1.schema.fields.qty.min=0"
    )
    assert folder.command(f"{replay} -o out.csv").returncode == 2
    assert folder.command(f"{replay} -o more.csv").returncode == 3
    assert (folder.read("out.csv"), folder.read("more.csv")) == (CLEAN, "item,qty\nM5,0\n")
    (again,) = folder.records("more.csv.rejects.jsonl")
    assert (again["source"], again["line"]) == ("in.csv", 6)


def test_a_replay_repeats_no_delivery(folder):
    def pipeline(side, test):
        folder.pipeline(
            row_step("transformer", "return [{'n': int(row['qty']), 'half': it} for it in 'ab']"),
            {"name": "side", "destination": {"type": "file", "parameters": {"path": side}}},
            field_step("n", f"assert {test}; return value"),
        )

    pipeline("side.jsonl", "(value, row['half']) != (3, 'b')")
    folder.command("run p.yaml -i in.csv -o out.jsonl")
    pipeline("side2.jsonl", "True")
    folder.command("run p.yaml --from rejects -i out.jsonl.rejects.jsonl -o out2.jsonl")
    assert (len(folder.records("side.jsonl")), len(folder.records("out.jsonl"))) == (10, 9)
    assert folder.records("side2.jsonl") == []
    assert folder.records("out2.jsonl") == [{"n": 3, "half": "b"}]


def test_an_ambiguous_value_stops_the_run_at_its_line(folder):
    folder.write("in.csv", "day\n" + "2024-01-02\n" * 30 + "03/04/2024\n")
    folder.pipeline({"schema": {"fields": {"day": "date"}}})
    done = folder.command(f"{RUN} --set {SMALL_CHUNKS}")
    assert done.returncode == 1 and "in.csv:32:" in done.stderr and "pattern" in done.stderr


@pytest.mark.parametrize(
    "arguments, status, said",
    [
        ("run p.yaml", 2, "no input"),
        ("run q.yaml -i in.csv", 2, "q.yaml"),
        ("run p.yaml -i inn.csv", 1, "in.csv"),
        ("run p.yaml -i - -o out.csv", 2, "--from"),
        ("run p.yaml -i in.csv -o out.xyz", 2, "--to"),
        ("run p.yaml -i in.csv --to cvs", 2, '"csv"'),
        ("run p.yaml -i in.csv -o . --to csv", 2, "folder"),
        ("run p.yaml -i in.csv -o in.csv/out.csv", 1, "cannot write"),
        (f"{RUN} --rejects out.csv", 2, "path of its own"),
        (f"{RUN} --rejects in.csv", 2, "rejects"),
        (f"{RUN} --report in.csv", 2, "report"),
        (f"{RUN} --workers 0", 2, "--workers"),
    ],
)
def test_mistakes_get_a_message_and_change_nothing(folder, arguments, status, said):
    done = folder.command(arguments, input="")
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr
    assert (folder.names(), folder.read("in.csv")) == (["in.csv", "p.yaml"], ORDERS)


def test_a_secret_reaches_the_function_and_nothing_else(folder):
    code = (
        "def transform(value, row, config): return value if int(row['qty']) else int(config['key'])"
    )
    folder.pipeline({"fields": {"item": {"code": code, "parameters": {"key": "$THE_KEY"}}}})
    assert "THE_KEY" in folder.command("check p.yaml").stdout
    assert folder.command(RUN).returncode == 2
    done = folder.command(f"{RUN} --report r.json", env=os.environ | {"THE_KEY": "s3cr'et\\word"})
    assert done.returncode == 3 and "invalid literal" in done.stderr
    assert "s3cr" not in done.stderr + folder.read("out.csv.rejects.jsonl") + folder.read("r.json")


def test_data_cannot_send_control_codes_to_the_terminal(folder):
    folder.write("in.csv", "item\nok\n\x1b[2J\n")
    folder.pipeline(field_step("item", "assert value == 'ok', value; return value"))
    assert r"AssertionError: \x1b[2J" in folder.command(RUN).stderr


def test_a_terminal_shows_progress(folder):
    folder.write("in.csv", "item\n" + "some text\n" * 100)
    folder.pipeline(field_step("item", "import time; time.sleep(0.02); return value"))
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "TTY_INTERACTIVE": "1"}
    shown = b""
    with folder.start(f"{RUN} --set {SMALL_CHUNKS}", stderr=terminal, env=environment):
        os.close(terminal)
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
    os.close(screen)
    assert re.search(rb"100%.*100 read, 0 rejected.*done in", shown, re.DOTALL)


def test_different_exceptions_are_different_reasons(folder):
    folder.pipeline(field_step("qty", "return [1 / int(value), 1, 1][int(value)]"))
    said = folder.command(RUN).stderr
    assert "2 step 1, qty: IndexError" in said and "1 step 1, qty: ZeroDivisionError" in said
