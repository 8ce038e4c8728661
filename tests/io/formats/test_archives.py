"""zip, tar, bz2 and xz, written by the standard library and by the usual commands."""

import bz2
import gzip
import io
import lzma
import random
import shutil
import subprocess
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowlift.model.errors import PipelineError, RunError
from tests.support import SMALL_CHUNKS, field_step

A, B = b"id\n1\n2\n", b"id\n3\n"
IDS = [{"id": it} for it in "123"]
MANY = b"id\n" + b"".join(b"%d\n" % random.Random(it).getrandbits(30) for it in range(400))


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as book:
        for name, content in files.items():
            book.writestr(name, content)
    return data.getvalue()


def tarred(files, codec=""):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=f"w:{codec}") as tar:
        for name, content in files.items():
            (info := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return data.getvalue()


def read(folder, name, content, *overrides):
    folder.pipeline()
    folder.write(name, content)
    folder.run(name, "out.jsonl", *overrides)
    return folder.records("out.jsonl")


@pytest.mark.parametrize(
    "command",
    [
        "zip -qr in.zip data",
        "zip -qr - data | cat > in.zip",
        "zip -qr -fz in.zip data",
        "tar --sort=name -cf in.tar ./data",
        "tar --sort=name --format=pax -czf in.tgz data",
        "tar --sort=name -cJf in.tar.xz data",
    ],
)
def test_archives_of_the_usual_commands(folder, command):
    if not shutil.which(command.split()[0]) or ("-cJf" in command and not shutil.which("xz")):
        pytest.skip("the command is not installed")
    folder.write("data/a.csv", A)
    folder.write("data/é.csv.gz", gzip.compress(B))
    subprocess.run(command, shell=True, cwd=folder.path, check=True)
    (name,) = (it for it in folder.names() if it.startswith("in."))
    assert read(folder, name, (folder.path / name).read_bytes()) == IDS


def test_a_zip_is_read_as_a_folder_without_what_macos_and_spark_add(folder):
    pq.write_table(pa.table({"id": [4]}), table := io.BytesIO())
    files = {
        "x\\day=2/b.parquet": table.getvalue(),
        "x/day=1/a.csv": B,
        "x/": b"",
        "x/_SUCCESS": b"",
        "x/.DS_Store": b"\0",
        "__MACOSX/x/a.csv": b"\0\5",
    }
    assert read(folder, "in.zip", zipped(files)) == [{"id": "3", "day": "1"}, {"id": 4, "day": "2"}]


def test_members_chooses_the_files(folder):
    data = zipped({"d/a.csv": A, "d/b.csv": B, "LICENSE": b"free"})
    with pytest.raises(RunError, match=r"(?s)in.zip/LICENSE: .*input.members"):
        read(folder, "in.zip", data)
    assert read(folder, "in.zip", data, "input.members='*.csv'") == IDS
    assert read(folder, "in.zip", data, "input.members=b.csv") == IDS[2:]
    with pytest.raises(RunError, match=r"(?s)no file in it matches.*LICENSE, d/a.csv"):
        read(folder, "in.zip", data, "input.members=c.csv")


def test_a_reject_names_the_member_and_replays(folder):
    folder.write("in.tar.bz2", tarred({"a.csv": A, "b.csv": B}, "bz2"))
    folder.pipeline(field_step("id", "return 6 // (int(value) - 3)"))
    folder.run("in.tar.bz2")
    (reject,) = folder.records("rejects.jsonl")
    assert (reject["source"].endswith("in.tar.bz2/b.csv"), reject["line"]) == (True, 2)
    folder.write("again.jsonl", [reject])
    folder.pipeline()
    folder.run("again.jsonl", "rest.jsonl", input_format="rejects")
    assert folder.records("rest.jsonl") == IDS[2:]


@pytest.mark.parametrize(("suffix", "codec"), [("bz2", bz2), ("xz", lzma)])
def test_bz2_and_xz_both_ways(folder, suffix, codec):
    streams = codec.compress(A) + b"\0" * 4 + codec.compress(b"3\n")
    assert read(folder, f"in.csv.{suffix}", streams) == IDS
    folder.run(f"in.csv.{suffix}", f"out.csv.{suffix}", SMALL_CHUNKS)
    assert codec.decompress((folder.path / f"out.csv.{suffix}").read_bytes()) == A + b"3\n"


DAMAGED = {
    "in.csv.bz2": bz2.compress(MANY[:900]) + bz2.compress(MANY[900:]),
    "in.csv.xz": lzma.compress(MANY[:900]) + lzma.compress(MANY[900:]),
    "in.zip": zipped({"a.csv": MANY}),
    "in.tgz": tarred({"a.csv": MANY, "b.csv": B}, "gz"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_stops_the_run_or_changes_nothing(folder, name):
    whole, draw = read(folder, name, DAMAGED[name]), random.Random(1)
    stopped = 0
    for round in range(30):
        data = bytearray(DAMAGED[name])
        at = draw.randrange(len(data))
        data[at:] = b"" if round % 3 == 0 else bytes([data[at] ^ 16]) + data[at + 1 :]
        try:
            assert read(folder, name, bytes(data)) == whole
        except RunError as error:
            assert name in str(error.place)
            stopped += 1
    assert stopped > 20


@pytest.mark.parametrize(
    "change",
    [lambda it: it[:1024], lambda it: it[:1100], lambda it: it[:1024] + b"x" + it[1025:]],
)
def test_a_tar_with_a_bad_second_header_does_not_seem_to_end_there(folder, change):
    with pytest.raises(RunError, match="damaged at byte 1,024"):
        read(folder, "in.tar", change(tarred({"a.csv": A, "b.csv": B})))


def test_joined_tars_are_not_half_read(folder):
    with pytest.raises(RunError, match="more data follows"):
        read(folder, "in.tar", tarred({"a.csv": A}) + tarred({"b.csv": B}))


SAME = b"id\n" + (b"0" * 999 + b"\n") * 2000


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("in.zip", lambda it: zipped({"a.csv": it})),
        ("in.tgz", lambda it: tarred({"a.csv": it}, "gz")),
        ("in.csv.bz2", bz2.compress),
        ("in.csv.xz", lzma.compress),
    ],
)
def test_expansion_is_limited(folder, name, pack):
    data, small = pack(SAME), "limits.record_bytes=1MiB"
    with pytest.raises(RunError, match=r"(?s)over 250 times.*limits.expansion"):
        read(folder, name, data, small)
    assert len(read(folder, name, data, small, "limits.expansion=100000")) == 2000


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("in.csv", zipped({"a.csv": A}), "it is a .zip file"),
        ("in.jsonl", bz2.compress(A), "it is a .bz2 file"),
        ("in.zip", zipped({}), "no input files"),
        ("in.zip", zipped({"a.zip": zipped({"a.csv": A})}), "an archive in an archive"),
        ("in.zip", zipped({"a.csv": A}, zipfile.ZIP_BZIP2), "other than deflate"),
        ("in.zip", A, "not a zip file"),
    ],
)
def test_what_cannot_be_read_says_why(folder, name, data, cause):
    with pytest.raises(RunError, match=cause):
        read(folder, name, data)


def test_an_archive_is_not_written(folder):
    read(folder, "in.csv", A)
    with pytest.raises(PipelineError, match="writes none"):
        folder.run("in.csv", "out.zip", "output.format=csv")
