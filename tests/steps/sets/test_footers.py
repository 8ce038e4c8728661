"""`input.footer`, and the checks that take their bounds from it."""

import gzip
import json
import os

import pytest

from rowlift.model.errors import PipelineError, RunError
from tests.support import SMALL_CHUNKS

TYPED = {"schema": {"fields": {"id": "int", "amount": "decimal"}}}
ROWS, TOTAL = {"rows": {"footer": 2}}, {"sum": "amount", "equals": {"footer": 3}}
FOOTER = "input.footer=1"
BODY = "id,amount\n" + "".join(f"{n},1.25\n" for n in range(2000))


@pytest.mark.parametrize(
    "name, content, more",
    [
        ("in.csv", f"{BODY}END,2000,2500.00\n".encode(), ()),
        ("in.csv", f'{BODY}\nEND,"2,000", 0002500.00'.encode(), ()),
        ("in.csv", f"{BODY}END,2000,2500\n\n \n\x1a".replace("\n", "\r\n").encode(), ()),
        ("in.csv", f"{BODY.replace(',', ';')}END;2.000;2.500,00\r".encode(), ()),
        ("in.csv", f"{BODY}END,2000\n\n2500\n".encode(), ["input.footer=2"]),
        ("in.csv", f"{BODY}É,2000,2500\n".encode("utf-16"), ["input.encoding=utf-16"]),
        ("in.csv.gz", gzip.compress(f"{BODY}END,2000,2500\n".encode()), ()),
        (
            "in.fwf",
            "".join([*(f"D{n:04}1.25\n" for n in range(2000)), "T20002500\n"]).encode(),
            ["input.widths={kind: 1, id: 4, amount: 4}", "input.header=false"],
        ),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_footer_is_set_aside_and_gives_bounds(folder, monkeypatch, name, content, more):
    monkeypatch.setattr("rowlift.io.files.input_file._READ_BYTES", 61)
    folder.write(name, content)
    folder.pipeline(TYPED, {"expect": [ROWS, TOTAL]})
    report = folder.run(name, "out.jsonl", FOOTER, SMALL_CHUNKS, *more)
    assert [it["id"] for it in folder.records("out.jsonl")] == list(range(2000))
    assert (report.rejected, [it.passed for it in report.checks]) == (0, [True, True])
    assert report.skipped >= 1


@pytest.mark.parametrize(
    "last, told",
    [
        ("END,3,1.50", "rows: exactly 3 (cell 2 of the footer); found 1\n  fix"),
        ("2,1.50", "rows: exactly cell 2 of the footer; found no such number in that cell of"),
        ("END,1", "amount: exactly cell 3 of the footer; found no such cell in"),
        ('END,1,"1,500"', "found a number with two readings"),
        ("END,1e999999999,1.5", "found no such number"),
    ],
)
def test_a_footer_that_disagrees_fails_the_run(folder, last, told):
    folder.write("in.csv", f"id,amount\n1,1.50\n{last}\n")
    folder.pipeline(TYPED, {"expect": [ROWS, TOTAL]})
    with pytest.raises(RunError) as failure:
        folder.run("in.csv", "out.csv", FOOTER)
    assert told in str(failure.value) and "out.csv" not in folder.names()


def test_the_footers_of_several_files_add_up(folder):
    folder.write("in/a.csv", "id,amount\n1,1.50\n2,2\nEND,2,3.50,9\n")
    folder.write("in/b.csv", "id,amount\nEND,0,0,9\n")
    folder.write("in/c.csv", "id,amount\n9,1\nEND,1,1,9\n")
    folder.pipeline(TYPED, {"expect": [ROWS, TOTAL, {"max": "id", "equals": {"footer": 4}}]})
    report = folder.run("in", "out.csv", FOOTER)
    assert [it.found for it in report.checks] == ["3", "4.50", "9"] and report.skipped == 3


def test_a_record_in_the_footers_place_is_not_shown_if_a_step_conceals(folder):
    folder.write("in.csv", "id,card\n1,4111\n2,4222\n")
    folder.pipeline({"expect": [ROWS]}, {"fields": {"card": {"type": "mask"}}})
    with pytest.raises(RunError, match="exactly cell 2 of the footer; found 1"):
        folder.run("in.csv", "out.csv", FOOTER)


def test_a_header_alone_is_not_taken_for_a_footer_of_a_good_delivery(folder):
    folder.write("in.csv", "id,amount\n")
    folder.write("out.csv", "old")
    folder.pipeline()
    with pytest.raises(RunError, match="the input is empty"):
        folder.run("in.csv", "out.csv", FOOTER)
    folder.write("in.csv", "END,0\n")
    folder.pipeline({"expect": [ROWS]})
    assert folder.run("in.csv", "out.csv", FOOTER, "input.header=false").checks[0].passed


def test_a_check_needs_the_option(folder):
    folder.write("in.csv", BODY)
    folder.pipeline({"expect": [ROWS]})
    with pytest.raises(PipelineError, match=r"p.yaml:\d+[\s\S]*fix: set input.footer"):
        folder.run("in.csv")


def test_previews_tests_replays_and_incremental_runs(folder):
    folder.write("in.csv", "id,amount\n1,1\nx,2\n3,3\nEND,3\n")
    steps = [{"expect": [ROWS]}, TYPED]
    folder.write("p.yaml", json.dumps({"input": {"footer": 1}, "steps": steps}))
    assert "passes on these" in folder.command("preview p.yaml -i in.csv").stdout
    assert "are left out" in folder.command("preview p.yaml -i in.csv --rows 2").stdout
    case = {"input": [{"id": 1}], "output": [{"id": 1}]}
    folder.write("p.test.yaml", json.dumps({"pipeline": "p.yaml", "cases": [case]}))
    assert folder.command("test p.test.yaml").returncode == 0

    # A file with a footer is read only once it has stopped growing.
    os.utime(folder.path / "in.csv", (1, 1))
    assert folder.run("in.csv", "out.jsonl", "input.incremental=true").written == 2
    rejects = folder.read("rejects.jsonl").replace('"x"', '"2"')
    assert folder.run("in.csv", "out.jsonl", "input.incremental=true").read == 0
    os.utime(folder.write("in.csv", folder.read("in.csv") + "4,4\nEND,4\n"), (2, 2))
    with pytest.raises(RunError, match="changed"):
        folder.run("in.csv", "out.jsonl", "input.incremental=true")
    folder.write("old.rejects.jsonl", rejects)
    assert folder.run("old.rejects.jsonl", "more.jsonl", input_format="rejects").written == 1
