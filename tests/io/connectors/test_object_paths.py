"""`s3://`, `gs://` and `az://` where a file's path goes."""

import gzip
import io
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest

import rowlift
from rowlift.io.files import objects
from rowlift.io.files.output_file import OutputFile
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.specs import MIB, Limits, WriteOptions
from tests.services.cloud_clients import Bucket, aws

SERVERS = {"s3": "s3", "gs": "moto", "az": "azurite"}
everywhere = pytest.mark.parametrize("bucket", SERVERS, indirect=True)
HALVE = {"transformer": {"code": "def transform(row):\n    return {'half': int(row['n']) // 2}"}}


@pytest.fixture
def bucket(request, monkeypatch):
    scheme = getattr(request, "param", "s3")
    made = Bucket(scheme, request.getfixturevalue(SERVERS[scheme]), f"b{uuid4().hex}")
    for name, value in made.environment().items():
        monkeypatch.setenv(name, value)
    return made


def printed(folder, line):
    done = folder.command(f"run p.yaml --to jsonl {line}")
    assert done.returncode == 0, done.stderr
    return [json.loads(it) for it in done.stdout.splitlines()]


@everywhere
def test_a_run_reads_and_writes_objects_with_its_rejects_where_it_is_told(folder, bucket):
    folder.pipeline(HALVE)
    bucket.store.put("in/a#%41.csv.gz", gzip.compress(b"n\n4\nx\n8\n"))
    url = bucket.url
    line = f"run p.yaml -i {url}/in/a#%41.csv.gz -o {url}/out/o.jsonl --report {url}/report.json"
    line += f" --rejects {url}/out/o.jsonl.rejects.jsonl"
    assert folder.command(f"{line} --max-rejects 1").returncode == 0
    assert bucket.records("out/o.jsonl") == [{"half": 2}, {"half": 4}]
    first = bucket.read("out/o.jsonl.rejects.jsonl")
    assert json.loads(first)["record"] == {"n": "x"}
    assert f"{url}/out/o.jsonl.rejects.jsonl" in bucket.read("report.json").decode()
    bucket.store.put("in/a#%41.csv.gz", gzip.compress(b"n\n6\n"))
    assert folder.command(line).returncode == 0
    output, aside = [it for it in bucket.names() if it.startswith("out/")]
    assert (bucket.records(output), bucket.read(aside)) == ([{"half": 3}], first)
    assert aside.startswith("out/o.jsonl.rejects.2")
    assert folder.names() == ["p.yaml"]


def test_unmasked_rejects_do_not_follow_the_output_into_its_bucket(folder, bucket):
    folder.pipeline(HALVE)
    folder.write("in.csv", "n\n4\nx\n")
    done = folder.command(f"run p.yaml -i in.csv -o {bucket.url}/o.csv")
    assert bucket.names() == ["o.csv"] and "1 in p.rejects.jsonl" in done.stderr
    assert [it["record"] for it in folder.records("p.rejects.jsonl")] == [{"n": "x"}]


def test_an_empty_object_does_not_replace_one_that_has_data(folder, bucket):
    folder.pipeline()
    bucket.store.put("in.csv", b"")
    bucket.store.put("o.csv", b"old")
    done = folder.command(f"run p.yaml -i {bucket.url}/in.csv -o {bucket.url}/o.csv")
    assert (done.returncode, bucket.read("o.csv")) == (1, b"old") and "is empty" in done.stderr


def test_rejects_are_replayed_but_not_over_an_object(folder, bucket):
    folder.pipeline(HALVE)
    folder.write("in.csv", "n\n4\nx\n")
    places = f"-o {bucket.url}/o.csv --rejects {bucket.url}/o.csv.rejects.jsonl"
    assert folder.command(f"run p.yaml -i in.csv {places}").returncode == 3
    folder.pipeline()
    replay = f"--from rejects -i {bucket.url}/o.csv.rejects.jsonl"
    assert "would replace" in folder.command(f"run p.yaml {replay} -o {bucket.url}/o.csv").stderr
    assert printed(folder, replay) == [{"n": "x"}]


@everywhere
def test_prefixes_and_globs_find_what_they_would_in_a_folder(folder, bucket):
    from rowlift.io.connectors.file_names import expand

    names = ["d/k=1/a.csv", "d/k=2/b.csv", "d/k=2/e/c.csv", "d/top.csv", "d2/other.csv"]
    names += ["d/.hidden/h.csv", "d/_SUCCESS", "d/o.csv.rejects.jsonl"]
    for name in names:
        bucket.store.put(name, folder.write(name, f"n\n{name}\n").read_bytes())
    for written in "d", "d/", "d/*.csv", "d/*", "d/**/*.csv", "d*/k=[2]/*", "**/c.csv", "d/.h*":
        local = [os.path.abspath(it) for it in expand(written, str(folder.path), (), rejects=False)]
        found = expand(f"{bucket.url}/{written}", ".", (), rejects=False)
        assert [it.replace(bucket.url, str(folder.path)) for it in found] == local, written
    folder.pipeline()
    assert printed(folder, f"-i {bucket.url}/d/k=*") == printed(folder, "-i d/k=*")


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_the_files_of_a_table_are_refused(bucket, log):
    from rowlift.io.connectors.file_names import expand

    for name in f"t/{log}", "t/data/a.csv", "u/a.csv":
        bucket.store.put(name, b"n\n1\n")
    for written in "t", "t/data", "*/data/*.csv":
        with pytest.raises(RunError, match="table, whose files"):
            expand(f"{bucket.url}/{written}", ".", (), rejects=False)
    assert expand(f"{bucket.url}/*/a.csv", ".", (), rejects=False) == [f"{bucket.url}/u/a.csv"]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "csv.zst"])
def test_other_formats_come_back(folder, bucket, suffix):
    folder.pipeline()
    folder.write("in.jsonl", records := [{"a": "x"}, {"a": "y"}])
    address = f"s3a://{bucket.name}/o.{suffix}"
    assert folder.command(f"run p.yaml -i in.jsonl -o {address}").returncode == 0
    assert printed(folder, f"-i {address}") == records


@everywhere
def test_an_output_appears_only_at_commit_and_a_reader_sees_one_version(bucket):
    data, address = os.urandom(MIB) * 18, f"{bucket.url}/o.csv"
    bucket.store.put("o.csv", b"")
    for finish in OutputFile.abort, OutputFile.commit:
        file = OutputFile(address, WriteOptions(format="csv"), Limits())
        file.write(data)
        file.prepare()
        assert objects.ObjectReader(address).read() == b""
        finish(file)
    if bucket.scheme != "az":
        assert (
            not aws("s3", bucket.service.url)
            .list_multipart_uploads(Bucket=bucket.name)
            .get("Uploads")
        )
    assert io.BufferedReader(objects.ObjectReader(address)).read() == data
    with objects.ObjectReader(address) as reader:
        bucket.store.put("o.csv", data[::-1])
        with pytest.raises(RunError, match="replaced during the run"):
            reader.read()


@everywhere
def test_an_empty_output_is_an_object_too(bucket):
    for finish, names in (OutputFile.abort, []), (OutputFile.commit, ["o.jsonl"]):
        file = OutputFile(f"{bucket.url}/o.jsonl", WriteOptions(format="jsonl"), Limits())
        file.prepare()
        finish(file)
        assert bucket.names() == names


def test_a_read_outlasts_a_broken_connection(bucket, proxy_to, monkeypatch):
    from threading import Thread

    from tests.services.programs import wait_for

    bucket.store.put("a", data := os.urandom(MIB) * 9)
    proxy = proxy_to(bucket.service)
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.service.at(proxy.port).url)
    with objects.ObjectReader(f"{bucket.url}/a") as reader:
        proxy.shut()
        Thread(
            target=lambda: wait_for(lambda: proxy.turned_away, "a retry") and proxy.open()
        ).start()
        assert reader.read() == data


def test_a_store_out_of_reach_is_named_with_the_cause_and_the_fix(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{deaf.getsockname()[1]}"
        given = {"endpoint": f"http://ann:hunter2@{host}", "access_key": "a", "access_secret": "b"}
        store = objects.buckets.s3("b", given, retry=False)
        monkeypatch.setattr(objects, "_store", lambda *_: store)
        with pytest.raises(RunError) as caught:
            objects.exists("s3://b/o.csv")
    assert caught.value.cause == f"cannot write: no answer from http://{host}: Connection refused"
    assert str(caught.value.place) == "s3://b/o.csv"
    assert "its address comes from AWS_ENDPOINT_URL" in caught.value.fix


def test_a_failed_run_keeps_the_old_output_and_its_own_rejects(folder, bucket):
    folder.pipeline(HALVE)
    folder.write("in.csv", "n\n4\nx\n")
    bucket.store.put("o.csv", b"old")
    done = folder.command(f"run p.yaml -i in.csv -o {bucket.url}/o.csv --max-rejects 0")
    assert (done.returncode, bucket.read("o.csv")) == (1, b"old")
    assert len(folder.records("p.rejects.jsonl")) == 1


@pytest.mark.parametrize("bucket", ["gs"], indirect=True)
def test_rejects_that_cannot_be_uploaded_stay_here_and_hold_back_the_output(folder, bucket):
    code = f"""def transform(row):
        import boto3
        client = boto3.client("s3", endpoint_url="{bucket.service.url}")
        client.delete_bucket(Bucket="{bucket.name}")
        return row['missing']"""
    folder.pipeline({"transformer": {"code": code}})
    folder.write("in.csv", "n\n4\n")
    done = folder.command(
        f"run p.yaml -i in.csv -o o.csv --rejects {bucket.url}/r.jsonl --max-rejects 1",
        env=os.environ | {"TMPDIR": str(folder.path)},
    )
    assert "The rejects are in" in done.stderr
    [saved] = folder.path.glob("rowlift-*.rejects.jsonl")
    assert (done.returncode, "o.csv" in folder.names()) == (1, False)
    assert f"The rejects are in {saved}" in done.stderr
    assert json.loads(saved.read_text())["record"] == {"n": "4"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-i URL/none.csv", "there is no such object"),
        ("-i in.csv -o s3://no-such-bucket/o.csv", "NoSuchBucket"),
        ("-i in.csv -o o.csv --rejects URL/folder/", "cannot be a folder"),
        ("-i in.csv -o URL/a/../o.csv", "a part that is empty"),
        ("-i in.csv -o hdfs://user:hunter2@host/o.csv", "starts with hdfs:// is not supported"),
        ("-i in.csv -o s3://user:hunter2@host/o.csv", "the name of a bucket"),
        ("-i in.csv -o o.csv --rejects s3:/b/r.jsonl", "starts with s3:/ is not supported"),
        ("-i in.csv -o URL/o.csv --report URL/o.csv", "both an output and the report"),
    ],
)
def test_what_cannot_work_is_refused_and_makes_no_folder(folder, bucket, words, cause):
    folder.pipeline()
    folder.write("in.csv", "n\n4\n")
    done = folder.command(f"run p.yaml {words.replace('URL', bucket.url)}")
    assert done.returncode in (1, 2)
    assert cause in done.stderr
    assert "hunter2" not in done.stderr
    assert (folder.names(), bucket.names()) == (["in.csv", "p.yaml"], [])


def test_wrong_keys_are_not_repeated_and_a_profile_is_read(folder, bucket, monkeypatch):
    folder.pipeline()
    bucket.store.put("in.csv", b"n\nx\n")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2hunter2")
    done = folder.command(f"run p.yaml -i {bucket.url}/in.csv")
    assert "403: SignatureDoesNotMatch" in done.stderr
    assert "hunter2" not in done.stderr
    profile = folder.write("keys", "[default]\naws_access_key_id=test\naws_secret_access_key=test")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(profile))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert printed(folder, f"-i {bucket.url}/in.csv") == [{"n": "x"}]


def test_other_commands_and_lookups_read_objects(folder, bucket):
    bucket.store.put("in.csv", b"code\nNO\n")
    bucket.store.put("names.csv", b"code,name\nNO,Norway\n")
    table = {"file": f"{bucket.url}/names.csv", "key": "code", "value": "name"}
    folder.pipeline({"fields": {"code": {"type": "lookup", "parameters": table}}})
    source = f"{bucket.url}/in.csv"
    assert printed(folder, f"-i {source}") == [{"code": "Norway"}]
    for line, shown in (
        ("preview p.yaml -i", "Norway"),
        ("explain p.yaml -i", "first 1 record"),
        ("draft", "code"),
    ):
        done = folder.command(f"{line} {source}")
        assert (done.returncode, shown in done.stdout) == (0, True), done


def test_the_python_api_takes_addresses(folder, bucket):
    bucket.store.put("in.csv", b"n\nx\n")
    pipeline = rowlift.Pipeline("p")
    pipeline.run(f"{bucket.url}/in.csv", f"{bucket.url}/o.jsonl")
    assert bucket.records("o.jsonl") == [{"n": "x"}]
    with pytest.raises(PipelineError, match="s3:/ is not supported"):
        pipeline.run(f"{bucket.url}/in.csv", Path(bucket.url, "o.csv"))


def test_transformations_put_their_results_in_objects(folder, bucket):
    folder.write("in.jsonl", [{"a": "x"}])
    last = {"className": "UpperCase", "mode": "per-record", "outputPath": f"{bucket.url}/big.jsonl"}
    output = {"path": f"{bucket.url}/o.jsonl", "transformation": last}
    folder.write("p.yaml", json.dumps({"steps": [], "output": output}))
    done = folder.command("run p.yaml -i in.jsonl")
    assert done.returncode == 0, done.stderr
    done = folder.command(f"transform in.jsonl --class UpperCase -o {bucket.url}/t.jsonl")
    assert done.returncode == 0, done.stderr
    expected = {"big.jsonl": [{"A": "X"}], "o.jsonl": [{"a": "x"}], "t.jsonl": [{"A": "X"}]}
    assert {it: bucket.records(it) for it in bucket.names()} == expected
    done = folder.command(f"transform {bucket.url}/o.jsonl --class UpperCase")
    assert "cannot be transformed where it is" in done.stderr
    assert folder.names() == ["in.jsonl", "p.yaml"]


def test_generation_writes_one_object_and_refuses_a_folder(folder, bucket):
    def generate(name):
        step = {"name": "s", "type": "csv", "count": {"records": 2}}
        step |= {"options": {"path": f"s3a://{bucket.name}/{name}"}}
        step |= {"fields": [{"name": "a", "static": "x"}]}
        folder.write("t.yaml", json.dumps({"name": "t", "steps": [step]}))
        return folder.command("generate t.yaml")

    assert generate("o.csv").returncode == 0
    assert "a folder of parts cannot" in generate("parts").stderr
    assert (bucket.names(), bucket.read("o.csv")) == (["o.csv"], b"x\nx\n")
    assert folder.names() == ["t.yaml"]


def test_an_input_that_never_ends_cannot_write_an_object():
    from rowlift.io.connectors.file import open_sink
    from rowlift.model.flow import Shape

    with pytest.raises(PipelineError, match="cannot be added to an object"):
        open_sink({"path": "s3://b/o.jsonl"}, ".", Shape(endless=True), Limits())


def test_a_local_run_imports_none_of_this(folder):
    folder.pipeline()
    folder.write("in.csv", "n\n1\n")
    command = [sys.executable, "-X", "importtime", "-m", "rowlift"]
    command += ["run", "p.yaml", "-i", "in.csv", "-o", "o.csv"]
    imports = subprocess.run(command, cwd=folder.path, capture_output=True, text=True).stderr
    assert "rowlift.io.files.output_file" in imports
    assert not [it for it in ("obstore", "buckets", "objects", "connectors.aws") if it in imports]
