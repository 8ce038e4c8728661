"""Which files, and which of their lines, an incremental run reads."""

import gzip
import io
import os
import random
import shutil
import time
import zipfile

import polars as pl
import pytest

from rowlift.io.connectors.new_files import ENTRY
from rowlift.model.errors import PipelineError, RunError
from rowlift.runtime.verdicts import Tolerance
from tests.io.connectors.test_object_paths import bucket, everywhere  # noqa: F401
from tests.runtime.resuming.support import TYPED, declare, drop, ids, lines, run, state
from tests.support import Folder, field_step

ANY = Tolerance(everything=True)


def test_only_new_files_are_read(folder):
    declare(folder)
    assert run(folder).notes == ["nothing is new"]
    drop(folder, "b.jsonl", lines(1, 2))
    assert run(folder).read == 2
    drop(folder, "a.jsonl", lines(3), age=10**8)
    drop(folder, "empty.jsonl", "")
    drop(folder, "c.jsonl.part", lines(4))
    assert (run(folder).read, run(folder).read) == (1, 0)
    assert ids(folder) == [1, 2, 3]


def test_a_folder_that_is_missing_is_a_mistake(folder):
    declare(folder, path="dorp/*.csv")
    with pytest.raises(RunError, match="no input file matches"):
        run(folder)


def test_standard_input_is_refused(folder):
    declare(folder, path="-", format="csv")
    with pytest.raises(PipelineError, match="needs files"):
        run(folder)


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_renamed_file_is_not_new(folder, name):
    declare(folder)
    content = lines(1).encode()
    file = drop(folder, name, gzip.compress(content) if name.endswith(".gz") else content)
    run(folder)
    away = file.rename(folder.path / name)
    run(folder)
    (folder.path / "drop/done").mkdir()
    away.rename(folder.path / "drop/done" / f"other-{name}")
    assert "1 file has been renamed" in run(folder).notes[0]
    assert (run(folder).notes, ids(folder)) == (["nothing is new"], [1])


def test_another_delivery_with_the_same_content_is_new(folder):
    declare(folder)
    drop(folder, "monday.jsonl", lines(1), age=9000)
    run(folder)
    (folder.path / "drop/monday.jsonl").unlink()
    drop(folder, "tuesday.jsonl", lines(1))
    assert run(folder).read == 1


def test_a_longer_delivery_in_a_deleted_files_inode_is_new(folder):
    declare(folder)
    drop(folder, "monday.jsonl", lines(1), age=9000)
    run(folder)
    (entry,) = map(ENTRY.decode, state(folder)._read()[0].values())
    (folder.path / "drop/monday.jsonl").unlink()
    inode = drop(folder, "tuesday.jsonl", lines(1, 2)).stat().st_ino
    if inode == entry.stamp.inode and not entry.generation:
        pytest.skip("this file system reuses an inode, and does not tell its uses apart")
    assert run(folder).read == 2


def test_many_files_of_one_size_and_time_may_be_moved(folder):
    declare(folder)
    for number in range(100, 400):
        os.utime(drop(folder, f"in/{number}.jsonl", lines(number // 2)), (1, 1))
    run(folder)
    shutil.copytree(folder.path / "drop/in", folder.path / "drop/done")
    shutil.rmtree(folder.path / "drop/in")
    assert run(folder).notes == [
        "300 files have been renamed, and not read again",
        "nothing is new",
    ]


def test_rotated_logs_lose_and_repeat_nothing(folder):
    declare(folder, format="jsonl")
    log = drop(folder, "app", lines(1))
    for number in 2, 4, 6:
        run(folder)
        drop(folder, "app", lines(number), age=100 - number)
        if (first := log.with_name("app.1")).exists():
            first.replace(log.with_name("app.2"))
        log.rename(first)
        drop(folder, "app", lines(number + 1), age=0)
    run(folder)
    assert sorted(ids(folder)) == list(range(1, 8))


def compress(file, name):
    (packed := file.with_name(name)).write_bytes(gzip.compress(file.read_bytes()))
    shutil.copystat(file, packed)
    file.unlink()
    return packed


def test_a_file_that_is_compressed_after_it_was_read_is_not_new(folder):
    declare(folder, format="jsonl")
    old = drop(folder, "app.1", lines(1))
    run(folder)
    packed = compress(old, "app.2.gz")
    drop(folder, "app.1", lines(2), age=100)
    drop(folder, "other.gz", gzip.compress(lines(1, 3).encode()), age=200)
    run(folder)
    packed.rename(packed.with_name("app.3.gz"))
    assert (run(folder).read, ids(folder)) == (0, [1, 2, 1, 3])


@pytest.mark.parametrize(("policy", "expected"), [("reread", [1, 1, 2]), ("skip", [1])])
def test_a_file_that_grew_and_was_compressed_has_changed(folder, policy, expected):
    declare(folder, format="jsonl")
    drop(folder, "app", lines(1))
    run(folder)
    compress(drop(folder, "app", lines(2), age=100), "app.1.gz")
    with pytest.raises(RunError, match="grew and was compressed"):
        run(folder)
    run(folder, f"input.changed={policy}")
    assert (run(folder).read, ids(folder)) == (0, expected)


def test_a_file_with_a_footer_waits_until_it_is_a_minute_old(folder):
    declare(folder, TYPED, footer=1)
    drop(folder, "a.csv", "id\n1\n2\n", age=0)
    assert "may not be its footer" in run(folder).notes[0]
    drop(folder, "a.csv", "3\nTOTAL\n")
    assert (run(folder).read, run(folder).read, ids(folder)) == (3, 0, [1, 2, 3])


def test_a_log_that_is_copied_and_emptied(folder):
    declare(folder, changed="reread")
    log = drop(folder, "app.jsonl", lines(1))
    run(folder)
    drop(folder, "app.1.jsonl", lines(1, 2), age=0)
    log.write_text("")
    run(folder)
    drop(folder, "app.jsonl", lines(3))
    run(folder)
    assert ids(folder) == [1, 2, 3]


@pytest.mark.parametrize("new", [lines(7, 2), lines(1), lines(7, 2, 3)])
def test_any_other_change_stops_the_run(folder, new):
    declare(folder)
    file = drop(folder, "a.jsonl", lines(1, 2))
    run(folder)
    before = file.stat()
    file.write_text(new)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    drop(folder, "b.jsonl", lines(9))
    with pytest.raises(RunError, match=r"a\.jsonl: an earlier run read this file"):
        run(folder)
    assert ids(folder) == [1, 2]


@pytest.mark.parametrize(("policy", "expected"), [("reread", [1, 2, 3]), ("skip", [1])])
def test_a_changed_file_may_be_read_again_or_skipped(folder, policy, expected):
    declare(folder, changed=policy)
    file = drop(folder, "a.jsonl", lines(1))
    run(folder)
    file.write_text(lines(2, 3))
    assert "1 file has changed" in run(folder).notes[0]
    assert (run(folder).notes, ids(folder)) == (["nothing is new"], expected)


def test_a_last_line_waits_until_the_file_is_a_minute_old(folder):
    declare(folder)
    drop(folder, "a.csv", "id\n1\n2", age=0)
    assert (run(folder).read, run(folder).notes[1]) == (1, "nothing is new")
    drop(folder, "a.csv", "2", age=61)
    run(folder)
    drop(folder, "a.csv", "\r\n3\r\n4")
    run(folder)
    assert ids(folder) == ["1", "22", "3", "4"]
    drop(folder, "a.csv", "4\n")
    with pytest.raises(RunError, match="has changed"):
        run(folder)


def test_a_clock_that_was_set_back_only_delays_a_last_line(folder, monkeypatch):
    declare(folder)
    drop(folder, "a.jsonl", lines(1) + '{"id": 2}', age=-86400)
    assert (run(folder).read, run(folder).read) == (1, 0)
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    run(folder)
    assert ids(folder) == [1, 2]


CSV = 'Report\n\nid;note\r\n1;"a\r\nb"\r\nx;é\r\n3;"""\n"\r\n\r\n4;ü\r\ny;z\r\n5;end'
JSON_LINES = lines(1, "x") + '\n{"id": 3, "note": "é"}\n{broken\n' + '{"id": 4}'
GROWING = {
    "csv": ("a.csv", CSV.encode("utf-8-sig"), {"skip": 2}, 22),
    "latin": ("a.csv", CSV.encode("cp1252"), {"skip": 2, "encoding": "cp1252"}, 19),
    "jsonl": ("a.jsonl", JSON_LINES.encode(), {}, 0),
    "json": ("a.json", JSON_LINES.encode(), {}, 12),
    "log": (
        "a.log",
        b"1 first\n  more\n  and more\n2 second\n3 third\n  tail",
        {"pattern": r"(?P<id>\d+) (?P<text>.*)", "continuation": True},
        0,
    ),
}


@pytest.mark.parametrize("kind", GROWING)
@pytest.mark.parametrize("chunk_bytes", [16, 1 << 20])
def test_a_file_read_while_it_is_copied_gives_what_the_whole_does(folder, kind, chunk_bytes):
    name, content, options, header = GROWING[kind]
    limit, rng = f"limits.chunk_bytes={chunk_bytes}", random.Random(chunk_bytes)
    declare(folder, TYPED, **options)
    cuts = sorted(rng.sample(range(header, len(content)), 12))
    for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
        drop(folder, name, content[start:stop], age=0 if stop else 61)
        run(folder, limit, tolerance=ANY)

    def outcome():
        rejects = folder.records("rejects.jsonl")
        return folder.read("out.jsonl"), [(it["line"], it.get("record")) for it in rejects]

    grown = outcome()
    run(folder, "input.incremental=false")
    assert grown == outcome()


def test_a_file_may_grow_while_it_is_read(folder):
    file = drop(folder, "a.jsonl", lines(*range(20)), age=0)
    body = f"value == 1 and open({str(file)!r}, 'a').write({lines(20)!r}); return value"
    declare(folder, field_step("id", body))
    assert run(folder, "limits.chunk_bytes=32").read == 20
    run(folder)
    assert ids(folder) == list(range(21))


def test_new_lines_need_not_show_every_field_again(folder):
    declare(folder, field_step("rare", "return value"))
    drop(folder, "a.jsonl", '{"id": 1, "rare": 1}\n')
    run(folder)
    drop(folder, "a.jsonl", lines(2))
    assert run(folder).written == 1


def whole_files():
    frame, parquet, archive = pl.DataFrame({"id": range(900)}), io.BytesIO(), io.BytesIO()
    frame.write_parquet(parquet)
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("a.jsonl", frame.write_ndjson())
    return {
        "a.parquet": parquet.getvalue(),
        "a.zip": archive.getvalue(),
        "a.json": frame.write_json().encode(),
        "a.jsonl": frame.write_json().replace("},", "},\n").encode(),
        "a.jsonl.gz": gzip.compress(frame.write_ndjson().encode()),
    }


@pytest.mark.parametrize("name", whole_files())
def test_half_a_file_of_another_kind_is_not_used_up(folder, name):
    declare(folder)
    content = whole_files()[name]
    drop(folder, name, content[: len(content) // 2], age=0)
    with pytest.raises(RunError):
        run(folder)
    drop(folder, name, content[len(content) // 2 :], age=0)
    run(folder)
    assert ids(folder) == list(range(900))


def test_half_a_line_of_utf16_waits(folder):
    declare(folder, encoding="utf-16")
    content = "id\n1\n22\n".encode("utf-16")
    drop(folder, "a.csv", content[:-4], age=0)
    assert run(folder).read == 0
    drop(folder, "a.csv", content[-4:], age=0)
    run(folder)
    assert ids(folder) == ["1", "22"]


def test_a_project_may_be_copied_elsewhere(folder, tmp_path_factory):
    declare(folder)
    drop(folder, "a.jsonl", lines(1))
    run(folder)
    copy = Folder(tmp_path_factory.mktemp("moved") / "project")
    shutil.copytree(folder.path, copy.path, copy_function=shutil.copyfile)
    drop(copy, "a.jsonl", lines(2))
    run(copy)
    assert ids(copy) == [1, 2]


@pytest.mark.parametrize("incremental", [True, False])
def test_source_field_names_the_file(folder, incremental):
    declare(folder, TYPED, source_field="file", incremental=incremental)
    drop(folder, "2026/a.csv", "id\n1\nx\n")
    drop(folder, "b.zip", whole_files()["a.zip"])
    run(folder)
    assert {it["file"] for it in folder.records("out.jsonl")} == {"2026/a.csv", "b.zip/a.jsonl"}
    assert folder.records("rejects.jsonl")[0]["record"] == {"id": "x", "file": "2026/a.csv"}
    drop(folder, "c.csv", "id,file\n1,own\n")
    with pytest.raises(RunError, match='a field "file" of its own'):
        run(folder)


@everywhere
def test_objects_may_be_new_renamed_grown_or_changed(folder, bucket):  # noqa: F811
    declare(folder, TYPED, path=f"{bucket.url}/in/*.csv", source_field="file")
    assert run(folder).read == 0
    bucket.store.put("in/a.csv", b"id\n1\n2")
    bucket.store.put("in/b.csv", b"id\n3\n4")
    run(folder)
    bucket.store.delete("in/a.csv")
    bucket.store.put("in/c.csv", b"id\n1\n2")
    bucket.store.put("in/b.csv", b"id\n3\n4\n5\nx\n")
    assert (run(folder).read, run(folder).read) == (2, 0)
    assert folder.records("out.jsonl")[3:] == [{"id": it, "file": "b.csv"} for it in (4, 5)]
    assert folder.records("rejects.jsonl")[0]["line"] == 5
    bucket.store.put("in/c.csv", b"id\n1\n9")
    with pytest.raises(RunError, match="has changed"):
        run(folder)
