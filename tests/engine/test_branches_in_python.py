"""A call with an effect runs once, in a plain loop's order, while the other rows stay lifted."""

import random
from itertools import count

import pytest

from rowlift.engine import column_lane, kernels
from tests.support import field_step, row_step


def numbers(folder, seed=1):
    draw = random.Random(seed)
    drawn = (draw.choice(["x", *range(60)]) for _ in range(400))
    folder.write("in.csv", "id,n\n" + "".join(f"{at},{n}\n" for at, n in enumerate(drawn)))


def outcome(folder, caplog, **options):
    caplog.clear()
    report = folder.run("in.csv", "out.jsonl", "limits.chunk_bytes=1000", **options)
    tallies = report.read, report.rejected, report.destinations
    return report, (
        folder.read("out.jsonl"),
        folder.read("rejects.jsonl"),
        caplog.messages,
        tallies,
    )


PARSE = field_step(
    "n",
    "import logging\ntry:\n    return int(value)\nexcept ValueError as error:\n"
    "    logging.warning('%s: %s', row['id'], error)\n    return 13",
)
DIVIDE = field_step("n", "return 600 // (value - 7)")
ODD = row_step("filter", "return row['n'] % 5")
LARGE = field_step(
    "n", "import logging\nif value > 55:\n    logging.warning(f'large {value}')\nreturn value + 1"
)
SPLIT = row_step(
    "transformer",
    "import logging\nif row['n'] == 14:\n    logging.error(row['id'])\n    return [row, row]\n"
    "return {**row, 'm': 1}",
)


@pytest.mark.parametrize(
    "steps",
    [[PARSE], [PARSE, LARGE], [PARSE, DIVIDE, ODD, LARGE], [PARSE, DIVIDE, SPLIT, ODD, LARGE]],
    ids=len,
)
@pytest.mark.parametrize("seed", [1, 2])
def test_logs_results_and_rejects_are_a_plain_loops(folder, caplog, steps, seed):
    numbers(folder, seed)
    folder.pipeline(*steps, field_step("n", "return 1 // (value - 2)"))
    _, expected = outcome(folder, caplog, lift=False)
    report, found = outcome(folder, caplog)
    assert found == expected
    assert len(caplog.messages) >= 4
    assert [it for it in report.functions[:-1] if not it.lifted or it.fallback > 0.3] == []
    assert report.functions[0].branch


def test_a_branch_that_most_rows_take_is_named_as_the_reason(folder, capsys):
    numbers(folder)
    folder.pipeline(field_step("n", "if value != 'x':\n    print(row['id'])\nreturn value"))
    (function,) = folder.run("in.csv", "out.jsonl", "limits.chunk_bytes=1000").functions
    printed = capsys.readouterr().out.split()
    assert printed == [it["id"] for it in folder.records("out.jsonl") if it["n"] != "x"]
    assert (function.lifted, function.reason) == (
        False,
        "it calls print(), which has no lifted form",
    )


def test_a_dict_that_unknown_code_changes_is_not_taken_for_a_constant(folder):
    numbers(folder)
    code = """
import operator
SEEN = {}
mark = operator.methodcaller("update", {"1": "after x"})
def transform(value, row):
    if value == "x":
        mark(SEEN)
    return SEEN.get(value)
"""
    folder.pipeline({"fields": {"n": {"code": code}}})
    folder.run("in.csv", "rows.jsonl", lift=False)
    (function,) = folder.run("in.csv", "out.jsonl", "limits.chunk_bytes=4000").functions
    assert function.reason == "it calls methodcaller(), which has no lifted form"
    assert folder.read("out.jsonl") == folder.read("rows.jsonl")
    assert "after x" in folder.read("out.jsonl")


@pytest.mark.parametrize(("kernel_seconds", "stays_lifted"), [(1, True), (100, False)])
def test_the_quicker_way_is_kept_for_work_on_objects(
    folder, monkeypatch, kernel_seconds, stays_lifted
):
    monkeypatch.setattr(kernels, "_LEAST_ROWS_TO_RACE", 1)
    monkeypatch.setattr(kernels, "process_time", count(step=kernel_seconds).__next__)
    monkeypatch.setattr(column_lane, "process_time", count(step=10).__next__)
    numbers(folder)
    folder.pipeline(field_step("id", "import json\nreturn json.loads(value) + 1"))
    (function,) = folder.run("in.csv", "out.jsonl", "limits.chunk_bytes=200").functions
    assert [it["id"] for it in folder.records("out.jsonl")] == list(range(1, 401))
    assert function.fallback == 0 if stays_lifted else function.fallback > 0.5
