"""Small inputs share a chunk, and each is still read, checked and blamed on its own."""

import json

import pytest

from rowlift.engine.gathered import Gathered
from rowlift.model.errors import RunError
from rowlift.runtime.workers.pool import Pool
from tests.support import field_step

AMOUNT = {"schema": {"fields": {"amount": {"type": "double", "min": 0}}}}


@pytest.fixture
def shared_chunks(monkeypatch):
    """How many inputs each chunk held, of those that held several."""
    counts, submit = [], Pool.submit

    def counting(pool, task, plan, *arguments, **how):
        if task == "execute" and isinstance(arguments[0], Gathered):
            counts.append(len(arguments[0].inputs))
        return submit(pool, task, plan, *arguments, **how)

    monkeypatch.setattr(Pool, "submit", counting)
    return counts


def places(folder):
    entries = folder.records("rejects.jsonl")
    return [
        (it["source"].rpartition("/")[2], it["line"], it["errors"][0]["code"]) for it in entries
    ]


def test_a_reject_names_its_own_file_and_line(folder, shared_chunks):
    folder.write("in/a.csv", 'id,amount\n"1\n",1\n2,-1\n3\n')
    folder.write("in/b.csv", "id,amount\n")
    folder.write("in/c.csv", "Sales\n\nid,amount\n4,-2\n\n5,5\n")
    folder.write("in/d.csv", "id,amount\n6,1,1\n7,7\n8,-3")
    folder.pipeline(AMOUNT)
    report = folder.run("in")
    assert shared_chunks == [4]
    assert [it["amount"] for it in folder.records("out.jsonl")] == [1, 5, 7]
    assert (report.read, report.rejected, report.skipped) == (8, 5, 3)
    assert places(folder) == [
        ("a.csv", 4, "min"),
        ("a.csv", 5, "too_few_cells"),
        ("c.csv", 4, "min"),
        ("d.csv", 2, "too_many_cells"),
        ("d.csv", 4, "min"),
    ]


def test_each_file_settles_its_own_spelling_and_keeps_its_turn(folder, shared_chunks):
    for name, proof in zip("abcde", ["2.5", "2.5", "2,5", "2,5", "2.5"], strict=True):
        folder.write(f"in/{name}.csv", f"id;amount\n{name};{proof}\n{name};1.500\n")
    folder.pipeline(AMOUNT)
    report = folder.run("in")
    assert shared_chunks == [2, 2]
    assert [it["amount"] for it in folder.records("out.jsonl")][1::2] == [1.5, 1.5, 1500, 1500, 1.5]
    assert [name[-5:] for name in report.spellings] == ["c.csv", "d.csv"]


def test_a_large_file_among_small_ones_keeps_its_turn(folder, shared_chunks):
    numbers = iter(range(10**6))
    for name, count in zip("abcde", [2, 2, 30_000, 2, 2], strict=True):
        folder.write(
            f"in/{name}.csv", "n,m\n" + "".join(f"{next(numbers)},x\n" for _ in range(count))
        )
    folder.pipeline()
    folder.run("in")
    assert shared_chunks == [2, 2]
    assert [int(it["n"]) for it in folder.records("out.jsonl")] == list(range(30_008))


def test_one_file_that_lacks_a_field_still_stops_the_run(folder, shared_chunks):
    for name in "abcd":
        folder.write(f"in/{name}.jsonl", json.dumps({"emial" if name == "c" else "email": "x"}))
    folder.pipeline(field_step("email", "return '***'"))
    with pytest.raises(RunError, match=r'no record of \S*c\.jsonl has the field "email"'):
        folder.run("in")
    assert shared_chunks == [2]


def test_a_value_that_stops_the_run_is_placed_in_its_file(folder, shared_chunks):
    for name, day in zip("abc", ["2024-01-02", "01/02/2024", "2024-01-02"], strict=True):
        folder.write(f"in/{name}.csv", f"id,day\n1,2024-03-04\n2,{day}\n")
    folder.pipeline({"schema": {"fields": {"day": "date"}}})
    with pytest.raises(RunError, match=r"b\.csv:3: "):
        folder.run("in")
    assert shared_chunks == [3]
