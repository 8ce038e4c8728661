"""Whatever happens, the original is whole or the result is in place."""

import os
import resource

import pytest

from rowlift.model.errors import PipelineError, RunError
from tests.runtime.test_interruptions import processes_in, wait_until

TEXT = "h\na\n"


@pytest.fixture(autouse=True)
def files(folder):
    folder.write("a.csv", TEXT)
    folder.write("parts/part-0.csv", "h\na\n")
    folder.write("parts/sub/part-1.csv", "h\nb\n")
    folder.write("parts/_SUCCESS", "")


@pytest.mark.parametrize("spelling", ["./a.csv", "parts/../a.csv", "link.csv", "here/a.csv"])
def test_two_spellings_of_one_path_keep_the_result(folder, run, spelling):
    os.symlink("a.csv", "link.csv")
    os.symlink(".", "here")
    os.chmod("a.csv", 0o640)
    run("a.csv", "UpperCase", output_path=spelling, delete_original=True)
    assert folder.read("a.csv") == "H\nA\n"
    assert os.stat("a.csv").st_mode & 0o777 == 0o640


@pytest.mark.parametrize("delete", [False, True])
def test_a_result_elsewhere_is_as_private_as_the_original(folder, run, delete):
    os.chmod("a.csv", 0o600)
    run("a.csv", "UpperCase", output_path="new/b.csv", delete_original=delete)
    assert (folder.read("new/b.csv"), os.path.exists("a.csv")) == ("H\nA\n", not delete)
    assert os.stat("new/b.csv").st_mode & 0o777 == 0o600


def test_an_output_inside_the_folder_is_neither_read_nor_deleted(folder, run):
    for delete in False, True:
        run("parts", "UpperCase", output_path="parts/all.csv", delete_original=delete)
        assert folder.read("parts/all.csv") == "H\nA\nB\n"
    assert os.listdir("parts") == ["all.csv"]


def test_the_result_takes_the_place_of_a_folder(folder, define, run):
    define("transformFile(i, o)", "os.rename(i, o)")
    run("parts/")
    assert (folder.read("parts"), folder.names()) == ("h\na\nb\n", ["a.csv", "mine.py", "parts"])


@pytest.mark.parametrize(
    ("extra", "keys", "message"),
    [
        ("parts/part-2.csv", {"output_path": "parts/part-0.csv"}, "made from"),
        ("parts/land=NO/part-2.csv", {}, "partitions"),
        (
            "parts/land=NO/part-2.csv",
            {"output_path": "b.csv", "delete_original": True},
            "partitions",
        ),
        ("parts/.notes", {}, "no part"),
        ("parts/part-2.csv", {"output_path": "-", "delete_original": True}, "stream"),
    ],
)
def test_what_would_lose_data_is_refused(folder, run, extra, keys, message):
    folder.write(extra, "h\nc\n")
    with pytest.raises(PipelineError, match=message):
        run("parts", "UpperCase", **keys)
    assert (folder.read(extra), folder.read("parts/part-0.csv")) == ("h\nc\n", TEXT)


def test_parts_with_other_headers_are_not_joined(folder, run):
    folder.write("parts/part-2.csv", "other\nc\n")
    with pytest.raises(RunError, match=r"parts/part-2.csv:1: .*header"):
        run("parts", "UpperCase")


@pytest.mark.parametrize("keys", [{}, {"output_path": "old.csv", "delete_original": True}])
@pytest.mark.parametrize(
    ("signature", "body", "message"),
    [
        ("transformFile(i, o)", "pass", "wrote no file"),
        ("transformFile(i, o)", "open(o, 'w')", "left no record"),
        ("transformFile(i, o)", "open(i, 'w'); open(o, 'w').write('half'); 1 / 0", "mine.py:4"),
        ("transformRecord(r)", "r.upper()", "left no record"),
    ],
)
def test_a_failure_or_no_result_leaves_all_whole(
    folder, define, run, signature, body, message, keys
):
    define(signature, body)
    folder.write("old.csv", "old")
    with pytest.raises(RunError, match=message):
        run("a.csv", **keys)
    assert (folder.read("a.csv"), folder.read("old.csv")) == (TEXT, "old")
    assert folder.names() == ["a.csv", "mine.py", "old.csv", "parts"]


def test_an_original_that_grew_meanwhile_is_kept(folder, define, run):
    define("transformFile(i, o)", "os.rename(i, o); open('a.csv', 'a').write('late')")
    with pytest.raises(RunError, match="changed meanwhile"):
        run("a.csv")
    assert folder.read("a.csv") == TEXT + "late"


def test_a_full_disk_leaves_the_original(folder, define):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    define("transformRecord(r)", "return r * 100_000")
    done = folder.command("transform a.csv --class mine.T", preexec_fn=limit)
    assert (done.returncode, folder.read("a.csv")) == (1, TEXT)
    assert "cannot write" in done.stderr


@pytest.mark.parametrize("stop", ["kill", "terminate"])
@pytest.mark.parametrize(
    "line", ["transform a.csv p.yaml -o b.csv --delete-original", "run p.yaml -i a.csv -o a.csv"]
)
def test_a_kill_leaves_the_original_and_no_file_or_process(folder, define, line, stop):
    body = "open(o, 'w').write('half'); os.system('sleep 99 &'); open('begun', 'w'); time.sleep(99)"
    define("transformFile(i, o)", body)
    folder.write("p.yaml", "output: {transformation: {className: mine.T}}")
    process = folder.start(line)
    wait_until(lambda: "begun" in folder.names())
    getattr(process, stop)()
    process.wait()
    wait_until(lambda: [it.pid for it in processes_in(folder)] == [os.getpid()])
    assert folder.read("a.csv") == TEXT
    assert folder.names() == ["a.csv", "begun", "mine.py", "p.yaml", "parts"]


@pytest.mark.parametrize("ending", ["", "; return side"])
@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("transform a.csv --class mine.T -o b.csv", "a.csv"),
        ("transform a.csv --class mine.T -o b.csv --delete-original", "link.csv"),
        ("transform parts --class mine.T -o parts/all.csv", "part-0.csv"),
        ("run p.yaml -i parts/part-0.csv -o a.csv", "a.csv"),
    ],
)
def test_a_side_file_never_replaces_the_original(folder, define, line, name, ending):
    os.symlink("a.csv", "link.csv")
    side = f"side = pathlib.Path(o).with_name('{name}'); side.write_text('side')"
    define("transformFile(i, o)", f"os.rename(i, o); {side}{ending}")
    folder.write("p.yaml", "output: {transformation: {className: mine.T, outputPath: b.csv}}")
    done = folder.command(line)
    assert (done.returncode, "would replace this original" in done.stderr) == (1, True)
    assert (folder.read("a.csv"), folder.read("parts/part-0.csv")) == (TEXT, TEXT)
    assert "b.csv" not in folder.names()


@pytest.mark.parametrize("name", ["CsvHeader --option header={count}", "mine.T", "whole.T"])
def test_headers_that_were_left_out_are_counted(folder, define, name):
    define("transformRecord(r)", "return r")
    folder.write("whole.py", "import os\nclass T:\n    def transform(_, i, o): os.rename(i, o)")
    folder.write("parts/part-1.csv", "")
    folder.write("parts/part-2.csv", "h\n")
    done = folder.command(f"transform parts --class {name} -o b.csv")
    assert done.stderr.endswith("wrote b.csv, leaving out 2 repeated header lines\n")


@pytest.mark.parametrize("rest", ["-o b.csv --delete-original", "-o ./parts"])
def test_parts_are_not_deleted_on_the_assumption_of_a_header(folder, rest):
    done = folder.command(f"transform parts --class UpperCase {rest}")
    assert (done.returncode, "--no-header" in done.stderr) == (2, True)
    assert folder.read("parts/sub/part-1.csv") == "h\nb\n"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("--header", "H\nA\nB\n"), ("--skip-header", "h\nA\nB\n"), ("--no-header", "H\nA\nH\nB\n")],
)
def test_parts_are_deleted_once_the_header_is_known(folder, answer, expected):
    folder.command(f"transform parts --class UpperCase -o b.csv --delete-original {answer}")
    assert (folder.read("b.csv"), folder.names()) == (expected, ["a.csv", "b.csv"])
