"""Workers encode and write the bulk of an output, and the bytes are those of a lone writer."""

import resource
import subprocess
import sys
from unittest.mock import patch

import polars as pl
import pytest

from rowlift.config import load_pipeline
from rowlift.io.formats.arrow import sink
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.workers.supervisor import process_pool
from tests.services.programs import wait_for

ROWS = 50_000
CHUNKS = "limits.chunk_bytes=1MiB"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """About 12 MB each. The uneven one gains a field, and changes a type, near its end."""
    path = tmp_path_factory.mktemp("inputs")
    n = pl.int_range(ROWS)
    frame = pl.select(
        n=n,
        text=pl.concat_str([n.hash(seed).cast(pl.String) for seed in range(12)]),
        kind=pl.format("kind {}", n // 9000).cast(pl.Categorical),
        nothing=None,
    )
    frame.write_csv(path / "even.csv")
    frame.write_parquet(path / "even.parquet", row_group_size=7000)
    late = frame.tail(9).with_columns(n=pl.lit(0.5), late=True)
    (path / "uneven.jsonl").write_text(frame.write_ndjson() + late.write_ndjson())
    return path


@pytest.fixture(scope="module")
def pool():
    with process_pool(5, "production") as started:
        yield started


@pytest.mark.parametrize(
    "source, output, work",
    [
        ("even.csv", "parquet", "encoded_batch"),
        ("even.parquet", "parquet", "encoded_batch"),
        ("even.parquet", "arrow", "encoded_batch"),
        ("uneven.jsonl", "parquet", "encoded_batch"),
        ("even.csv", "arrow", "_write_range"),
        ("even.csv", "csv", "_write_range"),
        ("even.csv", "json", "_write_range"),
        ("even.csv", "csv.gz", "_deflated"),
        ("even.csv", "json.zst", "_frame"),
        ("uneven.jsonl", "csv", "_laid_out"),
        ("uneven.jsonl", "csv.gz", "_laid_out"),
    ],
)
def test_workers_give_the_bytes_of_a_lone_writer(
    folder, inputs, pool, monkeypatch, source, output, work
):
    monkeypatch.setattr(sink, "BATCH_ROWS", 8192)
    pipeline, called, call = folder.pipeline(), [], pool.call

    def noting(function, *arguments):
        called.append(function.__name__)
        return call(function, *arguments)

    monkeypatch.setattr(pool, "call", noting)
    options = Options(inputs=[str(inputs / source)], output=str(folder.path / f"shared.{output}"))
    Job(load_pipeline(str(pipeline), [CHUNKS]), StandardCatalog(), options).run(pool)
    folder.run(inputs / source, f"alone.{output}")
    assert work in called
    alone, shared = ((folder.path / f"{it}.{output}").read_bytes() for it in ("alone", "shared"))
    assert alone == shared


@pytest.mark.parametrize("batches, sent", [(5, False), (20, True)])
def test_a_short_input_is_encoded_here_unless_it_proves_long(
    folder, inputs, pool, monkeypatch, batches, sent
):
    monkeypatch.setattr(sink, "BATCH_ROWS", ROWS // batches)
    options = Options(inputs=[str(inputs / "even.csv")], output=str(folder.path / "out.parquet"))
    with patch.object(pool, "call", wraps=pool.call) as call:
        Job(load_pipeline(str(folder.pipeline())), StandardCatalog(), options).run(pool)
    assert any(it.args[0].__name__ == "encoded_batch" for it in call.call_args_list) == sent


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252", "iso2022-kr"])
@pytest.mark.parametrize("output", ["csv", "json"])
def test_workers_give_one_encoding_of_the_whole_text(folder, pool, encoding, output):
    letter = "é" if encoding == "cp1252" else "한"
    source = folder.write("in.csv", "a\n" + f"{letter * 200}\n" * 5000)
    settings = [CHUNKS, f"output.encoding={encoding}"]
    options = Options(inputs=[str(source)], output=str(folder.path / f"out.{output}"))
    Job(load_pipeline(str(folder.pipeline()), settings), StandardCatalog(), options).run(pool)
    folder.run("in.csv", f"plain.{output}")
    expected = folder.read(f"plain.{output}").encode(encoding)
    assert (folder.path / f"out.{output}").read_bytes() == expected


def limited(kind, most):
    return lambda: resource.setrlimit(kind, (most, most))


def test_a_write_that_fails_in_a_worker_names_the_output(folder, inputs):
    folder.pipeline()
    line = f"run p.yaml -i {inputs}/even.csv -o out.csv --workers 5 --set {CHUNKS}"
    done = folder.command(line, preexec_fn=limited(resource.RLIMIT_FSIZE, 11 << 20))
    assert done.returncode == 1
    assert "out.csv: cannot write: File too large" in done.stderr
    assert folder.names() == ["p.yaml"]


def test_parts_that_wait_do_not_use_up_the_descriptors(folder, inputs):
    folder.pipeline()
    line = f"run p.yaml -i {inputs}/even.csv -o out.parquet --workers 2 --no-lift"
    line += " --set limits.chunk_bytes=1200KiB"
    done = folder.command(line, preexec_fn=limited(resource.RLIMIT_NOFILE, 48))
    assert done.returncode == 0, done.stderr
    assert len(pl.read_parquet(folder.path / "out.parquet")) == ROWS


def test_a_private_folder_goes_with_its_killed_owner(folder):
    script = """
import sys
from unittest.mock import patch
from rowlift.io.files.cleanup import private_folder
with private_folder(sys.argv[1]) as path:
    open(path + "/part", "w").close()
    print(flush=True)
    sys.stdin.read()
"""
    command = [sys.executable, "-c", script, folder.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        (made,) = folder.path.iterdir()
        assert made.stat().st_mode & 0o777 == 0o700
        owner.kill()
    wait_for(lambda: not made.exists(), "the folder to go")


def test_a_folders_unfinished_parts_go_after_a_kill(folder):
    script = """
import os, sys
from rowlift.io.connectors.file import open_sink
from rowlift.model.flow import Shape
from rowlift.model.specs import Limits

out = open_sink({"path": "out/", "format": "jsonl"}, ".", Shape(), Limits())
out.write(out.encoder.encode([{"a": 1}], Shape()))
out.prepare()
print(*os.listdir(), flush=True)
os.kill(os.getpid(), 9)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=folder.path, stdout=subprocess.PIPE)
    assert done.stdout.startswith(b".rowlift-")
    wait_for(lambda: folder.names() == [], "the unfinished parts to go")
