"""Workers open many small files, with the outcome that one process has."""

import gzip
import json
import os

import pytest

from rowlift.config import load_pipeline
from rowlift.model.errors import RunError
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.supervisor import process_pool
from rowlift.runtime.workers.threads import thread_pool
from tests.support import field_step

FILES = 70
AMOUNT = {"schema": {"fields": {"amount": {"type": "double", "min": 0}}}}
SHOUT = field_step("id", "return value.upper()")
RENAME = {"transformer": {"code": "def transform(row): return {'n': row['id'], **row}"}}


@pytest.fixture(scope="module")
def workers():
    with process_pool(2, "production") as pool:
        yield pool


@pytest.fixture
def compared(folder, workers, monkeypatch):
    """Runs both ways. It gives the outcome, and for each batch whether a worker opened it."""
    tasks, submit = [], Pool.submit

    def noting(pool, task, *arguments, **how):
        future = submit(pool, task, *arguments, **how)
        if task == "lend":
            tasks.append(future)
        return future

    def outcome(pool, overrides):
        output, rejects = folder.path / "out.jsonl", folder.path / "rejects.jsonl"
        options = Options(
            inputs=[str(folder.path / "in")],
            output=str(output),
            rejects=str(rejects),
            tolerance=Tolerance(everything=True),
        )
        job = Job(load_pipeline(str(folder.path / "p.yaml"), overrides), StandardCatalog(), options)
        found = {}
        try:
            job.run(pool)
        except RunError as error:
            found["error"] = str(error)
        for file in output, rejects:
            found[file.stem] = file.read_bytes() if file.exists() else b""
            file.unlink(missing_ok=True)
        kept = "read", "rejected", "skipped", "spellings", "absent", "blank_inputs", "error_pages"
        return found | {it: getattr(job.report, it) for it in kept}

    def run(*overrides):
        overrides = "limits.chunk_bytes=16000", *overrides
        alone = outcome(thread_pool(), overrides)
        assert not tasks
        assert outcome(workers, overrides) == alone
        done = (it for it in tasks if not it.cancelled())
        return alone, [not it.exception() and bool(it.result()) for it in done]

    monkeypatch.setattr(Pool, "submit", noting)
    return run


def write_tables(folder):
    for number in range(FILES):
        folder.write(
            f"in/{number:02}.csv", f"id;amount\na{number};1.5\nb{number};2\n" + "c;3\n" * 9
        )


def places(outcome):
    entries = map(json.loads, outcome["rejects"].splitlines())
    return [(os.path.basename(it["source"]), it["line"]) for it in entries]


@pytest.mark.parametrize("steps", [(AMOUNT, SHOUT), (RENAME, AMOUNT)])
def test_each_file_keeps_its_header_spelling_and_lines(folder, compared, steps):
    write_tables(folder)
    folder.write("in/10.csv", 'id;amount\n"x\ny";1\nz;-1\nshort\n')
    folder.write("in/11.csv", "Sales\n\nid;amount\nx;-2\n\ny;5")
    folder.write("in/20.csv", "id;amount\nx;2,5\ny;1.500\n")
    folder.write("in/30.csv", "amount,id,more\r\n4,x,y\r\n")
    folder.write("in/31.csv", "id;amount\n")
    folder.write("in/40.csv", b"\xef\xbb\xbfid;amount\n\xff;1\n")
    folder.write("in/k=v/a.csv", "id;amount\nx;-1\ny;1\n")
    folder.pipeline(*steps)
    outcome, opened = compared("input.source_field=file")
    assert len(opened) > 1 and all(opened)
    expected = [("10.csv", 4), ("10.csv", 5), ("11.csv", 4), ("40.csv", 2), ("a.csv", 2)]
    assert places(outcome) == expected
    assert b'"amount":1500.0,"file":"20.csv"' in outcome["out"]


def test_converted_text_and_footers_come_back_from_a_worker(folder, compared):
    for number in range(FILES):
        folder.write(f"in/{number:02}.csv", b"id,amount\n\xe9,%d\ntotal,9\n" % (number - 1))
    folder.pipeline(AMOUNT, SHOUT)
    outcome, opened = compared("input.encoding=cp1252", "input.footer=1")
    assert opened and all(opened)
    assert (outcome["out"].decode().count("É"), outcome["skipped"]) == (FILES - 1, FILES)


def test_json_lines(folder, compared):
    for number in range(FILES):
        folder.write(f"in/{number:02}.jsonl", [{"id": "a", "amount": 2**70, "in": {"n": [1]}}] * 2)
    folder.write("in/20.jsonl", '{"id": "a", "amount": 1.10, "big": 1e999}\n{"id": \n')
    folder.write("in/30.jsonl", "")
    folder.pipeline(AMOUNT, SHOUT)
    outcome, opened = compared()
    assert opened and all(opened)
    assert ("20.jsonl", 2) in places(outcome) and len(outcome["blank_inputs"]) == 1


def test_other_files_keep_their_turn(folder, compared):
    write_tables(folder)
    folder.write("in/02.csv.gz", gzip.compress(b"id;amount\npacked;1\n"))
    folder.write("in/03a.csv", "id;amount\n" + "large;1\n" * 3000)
    (folder.path / "in/04a.csv").symlink_to("00.csv")
    folder.pipeline(AMOUNT)
    outcome, opened = compared("limits.chunk_bytes=4000")
    assert any(opened)
    assert outcome["read"] == (FILES + 1) * 11 + 3001


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ({"50": "id;amuont\nx;1\n"}, "50.csv"),
        ({"50": gzip.compress(b"id;amount\n")}, "50.csv"),
        ({"50": "id;day\nx;2024-03-04\ny;01/02/2024\n", "51": "other\n1\n"}, "50.csv"),
    ],
)
def test_the_first_error_stops_the_run(folder, compared, damage, said):
    write_tables(folder)
    for name, content in damage.items():
        folder.write(f"in/{name}.csv", content)
    folder.pipeline({"schema": {"fields": {"amount": "double", "day": "date"}}}, SHOUT)
    outcome, opened = compared()
    assert said in outcome["error"] and not outcome["out"]
    assert any(opened) and not all(opened)
