"""A chunk whose records fan out is divided among tasks, which changes nothing but the memory."""

import json

import pytest

from rowlift.engine import column_lane, remainders
from rowlift.engine.execute import Engine
from tests.engine.test_named_fields import entry, schema
from tests.support import field_step, row_step

FAN = row_step("transformer", "return [{**row, 'k': k} for k in range(5)]")
AGAIN = row_step("transformer", "return [{**row, 'j': j} for j in range(3)]")
SOMETIMES = row_step(
    "transformer", "if row['n'] % 2:\n    return [dict(row) for k in range(9)]\nreturn row"
)
EARLY = (
    schema({"n": {"type": "int", "max": 590}}),
    field_step("n", "return value + 0 // (value % 7)"),
)
LATE = row_step("filter", "return 1 // ((row['n'] + row.get('k', 0)) % 11) == 0")
COUNT = {
    "transformer": {
        "code": "seen = []\ndef transform(row):\n seen.append(1)\n return {**row, 'i': len(seen)}"
    }
}
SIDE = {"destination": {"path": "side.jsonl"}}
LAST = entry("filter", "dedupe", fields=["m", "k"], keep="last")


@pytest.fixture
def written(monkeypatch):
    """How many records each task gave to its last port."""
    counts, execute = [], Engine.execute

    def counting(*arguments):
        result = execute(*arguments)
        counts.extend(it.written for it in getattr(result, "tallies", [])[-1:])
        return result

    monkeypatch.setattr(Engine, "execute", counting)
    monkeypatch.setattr(remainders, "_RECORDS_BETWEEN_CHECKS", 4)
    monkeypatch.setattr(column_lane, "_LEAST_DOUBTS_TO_TRY", 50)
    return counts


@pytest.mark.parametrize("lift", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        [FAN, LATE],
        [SOMETIMES, LATE],
        [FAN, LATE, AGAIN],
        [SIDE, FAN, LATE],
        [FAN | SIDE, LATE, AGAIN],
        [FAN, LATE, COUNT],
        [FAN, LAST, AGAIN, LATE],
    ],
)
def test_the_results_are_those_of_one_task(folder, monkeypatch, written, steps, lift):
    lines = (f"{n},{n % 450}\n" if n % 97 else "1,2,3\n\n" for n in range(1, 600))
    folder.write("in.csv", "n,m\n" + "".join(lines))
    outcomes, largest = [], []
    for most in 10**9, 40:
        monkeypatch.setattr(remainders, "MOST_CHILDREN", most)
        # Code that differs is loaded anew, with no state from the run before.
        folder.pipeline(*json.loads(json.dumps([*EARLY, *steps]).replace("seen", f"seen{most}")))
        written.clear()
        report = folder.run("in.csv", "out.jsonl", "limits.chunk_bytes=2600", lift=lift)
        rejects = [it | {"run": None} for it in folder.records("rejects.jsonl")]
        counts = report.read, report.skipped, report.bytes_read, report.destinations, report.reasons
        outcomes.append((folder.read("out.jsonl"), folder.records("side.jsonl"), rejects, counts))
        largest.append(max(written))
    assert outcomes[0] == outcomes[1]
    assert largest[1] < min(150, largest[0] / 2)


def test_in_workers_and_from_a_pipe(folder):
    folder.pipeline(schema({"n": "int"}), FAN, field_step("k", "return 1 // (row['n'] % 5000)"))
    text = "n\n" + "".join(f"{n}\n" for n in range(1, 16_000))
    done = folder.command("run p.yaml -i - --from csv --rejects rejects.jsonl", input=text)
    expected = [str(n) for n in range(1, 16_000) if n % 5000 for _ in range(5)]
    assert [it.partition(",")[0] for it in done.stdout.split()[1:]] == expected
    rejected = [(it["line"], it["child"]) for it in folder.records("rejects.jsonl")]
    assert rejected == [(n + 1, [k]) for n in (5000, 10_000, 15_000) for k in range(5)]


def test_a_record_that_cannot_be_pickled_stays_with_its_task(folder, monkeypatch):
    monkeypatch.setattr(remainders, "MOST_CHILDREN", 40)
    folder.write("in.csv", "n\n" + "1\n" * 300)
    hold = field_step("n", "return lambda: 1")
    folder.pipeline(hold, FAN, field_step("n", "return value()"))
    assert folder.run("in.csv", "out.jsonl", "limits.chunk_bytes=512").written == 1500
