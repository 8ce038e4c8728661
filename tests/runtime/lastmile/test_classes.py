"""Finding a class, calling its method, and what is said when that fails."""

import gzip
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowlift.model.errors import PipelineError, RunError
from rowlift.model.specs import ReadOptions
from rowlift.model.transformation import Transformation
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.lastmile.checks import check
from rowlift.runtime.lastmile.existing import transform

TAG = "class Tag:\n    def transformRecord(self, record):\n        return 'T' + record\n"
COPY = "pathlib.Path(o).write_text(pathlib.Path(i).read_text() + {})"


def archive(path, files):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as file:
        for name, text in files.items():
            file.writestr(name, text)


@pytest.mark.parametrize(
    "file", ["com/example.py", "com/example/Tag.py", "lib/com/example/__init__.py"]
)
def test_a_class_is_found_beside_the_file_or_on_the_plugin_path(folder, run, file):
    folder.write(file, TAG)
    folder.write("a.csv", "x\n")
    run("a.csv", "com.example.Tag", plugins=["lib"])
    assert folder.read("a.csv") == "Tx\n"


def test_one_package_may_be_spread_over_folders_wheels_and_zips(folder, run):
    folder.write("com/example/near.py", "A = 'a'\n")
    archive(folder.path / "lib/one.whl", {"com/__init__.py": "", "com/example/far.py": "B = 'b'"})
    code = "from com.example import far, near\n" + TAG.replace("'T'", "near.A + far.B")
    archive(folder.path / "two.zip", {"com/example/Tag.py": code})
    folder.write("a.csv", "x\n")
    run("a.csv", "com.example.Tag", plugins=["lib", "two.zip"])
    assert folder.read("a.csv") == "abx\n"


@pytest.mark.parametrize("file", ["com/z/Tag.py", "com/z.py"])
def test_an_archive_needs_no_entries_for_its_folders(folder, run, file):
    code = "from org.deep import far\nfrom org import near\n" + TAG.replace("'T'", "near.A + far.B")
    archive(folder.path / "lib/one.whl", {file: code, "org/deep/far.py": "B = 'b'"})
    folder.write("org/near.py", "A = 'a'\n")
    folder.write("a.csv", "x\n")
    run("a.csv", "com.z.Tag", plugins=["lib"])
    assert folder.read("a.csv") == "abx\n"


def test_an_installed_class_is_found(folder, run, monkeypatch):
    folder.write("site/org/acme/tags.py", TAG)
    monkeypatch.syspath_prepend(folder.path / "site")
    folder.write("a.csv", "x\n")
    run("a.csv", "org.acme.tags.Tag")
    assert folder.read("a.csv") == "Tx\n"


@pytest.mark.parametrize(
    ("signature", "body", "keys", "added"),
    [
        ("transform_record(r, options)", "return r + options['n']", {}, "x1\n"),
        ("transform(r)", "return r + '!'", {"mode": "per-record"}, "x!\n"),
        ("transform_record(r)", "return r + '!'", {"method_name": "transformRecord"}, "x!\n"),
        ("transformFile(i, o, options)", COPY.format("options['n']"), {}, "x\n1"),
        ("transform(i, o, format, options)", COPY.format("format") + "; return o", {}, "x\ncsv"),
        ("wrap(i, o)", "o += '.new'; " + COPY.format("'!'"), {"method_name": "wrap"}, None),
        ("transform_file(i, o)", "o = 'else'; " + COPY.format("'!'") + "; return o", {}, "x\n!"),
    ],
)
def test_every_spelling_and_signature(folder, define, run, signature, body, keys, added):
    define(signature, body)
    folder.write("a.csv", "x\n")
    if added is None:
        with pytest.raises(RunError, match="wrote no file"):
            run("a.csv", options={"n": "1"}, **keys)
    else:
        run("a.csv", options={"n": "1"}, **keys)
    assert folder.read("a.csv") == (added or "x\n")


def test_files_written_beside_the_output_are_published(folder, define, run):
    define("transformFile(i, o)", "open(o + '.md5', 'w').write('m'); self.f = open(o + '.x', 'w')\n"
           "self.f.write('x'); return o + '.x'")  # fmt: skip
    folder.write("a.csv", "x\n")
    assert run("a.csv", output_path="out/b", delete_original=True).path == "out/b.x"
    assert (folder.read("out/b.md5"), folder.read("out/b.x")) == ("m", "x")
    assert folder.names() == ["mine.py", "out"]


def test_one_instance_sees_whole_records_in_order_and_may_drop_them(folder, define, run):
    body = "self.n = getattr(self, 'n', 0) + 1\nreturn None if r == 'drop' else f'{self.n}<{r}>'"
    define("transformRecord(r)", body)
    folder.write("a.csv", '\ufeffh,i\r\n1,"x\ny"\r\n\r\ndrop\r\n2,z'.encode())
    assert run("a.csv", skip_header=True).dropped == 1
    assert folder.read("a.csv") == '\ufeffh,i\r\n1<1,"x\ny">\r\n2<>\r\n4<2,z>'


def test_compression_and_encoding_are_kept(folder, define, run):
    define("transformRecord(r)", "return r.upper()")
    file = folder.write("a.csv.gz", gzip.compress("é\nü\n".encode("utf-16")))
    run("a.csv.gz", read={"encoding": "utf-16"})
    assert gzip.decompress(file.read_bytes()).decode("utf-16") == "É\nÜ\n"


def test_skipping_the_header_of_a_file_that_has_none_skips_nothing(folder, define):
    define("transformRecord(r)", "return r.upper()")
    folder.write("a.csv", "a\nb\n")
    block = Transformation(class_name="mine.T", skip_header=True)
    assert transform(block, "a.csv", ReadOptions(format="csv", header=False), StandardCatalog())
    assert folder.read("a.csv") == "A\nB\n"


def test_binary_parts_become_one_valid_file(folder, define, run):
    define("transformFile(i, o)", "os.rename(i, o)")
    (folder.path / "parts").mkdir()
    for number in 0, 1:
        pq.write_table(pa.table({"n": [number]}), f"parts/part-{number}.parquet")
    run("parts", read={"format": "parquet", "header": False}, output_path="all.parquet")
    assert pq.read_table("all.parquet").to_pydict() == {"n": [0, 1]}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", r"ZeroDivisionError: division by zero \(mine.py:4\)"),
        ("int(options['key'])", r"ValueError: .*'\*\*\*' \(mine.py:4\)"),
        ("7", "the method returned int"),
        ("'\\ud800'", "UnicodeEncodeError"),
        ("os._exit(3)", r"the code ended its process \(exit status 3\)"),
        ("exit(0)", "SystemExit"),
        ("time.sleep(99)", r"the call took longer than the timeout \(mine.py:4\)"),
        ("sum(range(10**15))", "the call took longer than the timeout"),
    ],
)
def test_a_fault_names_its_lines(folder, define, run, monkeypatch, fault, message):
    monkeypatch.setenv("KEY", "hunter2")
    define("transformRecord(r, options)", f"return {fault} if r == 'bad' else r")
    text = 'h\n"a\nb"\n' + "0123456789\n" * 20_000 + "bad\nz\n"
    folder.write("a.csv", text)
    with pytest.raises(RunError, match=rf"^a.csv:20004: mine.T: {message}"):
        run("a.csv", options={"key": "$KEY"}, timeout=1 if "timeout" in message else 60)
    assert (folder.read("a.csv"), folder.names()) == (text, ["a.csv", "mine.py"])


def test_a_bad_byte_names_its_line(folder, run):
    folder.write("a.csv", b"h\nx\n\xe9\n")
    with pytest.raises(RunError, match=r"a.csv:3: UpperCase: byte 0xE9"):
        run("a.csv", "UpperCase")


@pytest.mark.parametrize(
    ("keys", "format", "message"),
    [
        (
            {"class_name": "com.example.JsonArrays"},
            "csv",
            'no class.*\n.*com/example.py.*"JsonArray"',
        ),
        ({"class_name": "a b"}, "csv", "there is no class"),
        ({"mode": "whole-file"}, "csv", 'no method "transformFile"'),
        ({"method_name": "transformRecrd"}, "csv", 'it has "transformRecord"'),
        ({}, "parquet", "works on lines"),
        ({"class_name": "UpperCase"}, "xlsx", "works on lines"),
        ({"class_name": "broken.T"}, "csv", "broken.py:1: SyntaxError"),
        ({"class_name": "packed.T"}, "csv", "packed.py:1: SyntaxError"),
        ({"class_name": "JsonArray", "options": {"minfy": "true"}}, "jsonl", '"minify"'),
        ({"class_name": "FixedWidth", "options": {"id_width": "0"}}, "csv", "from 1"),
        ({"class_name": "EncryptFields", "options": {"key": "00"}}, "csv", "must be a secret"),
    ],
)
def test_checking_runs_no_code(folder, keys, format, message):
    folder.write("mine.py", "open('ran', 'w')\n" + TAG)
    folder.write("broken.py", "class\n")
    archive(folder.path / "p.zip", {"packed.py": "class\n"})
    with pytest.raises(PipelineError, match=message):
        check(Transformation(**{"class_name": "mine.Tag"} | keys), format, StandardCatalog(["."]))
    assert "ran" not in folder.names()
