"""User code runs in supervised processes, through the real command."""

import os

import pytest

from rowlift.runtime.workers import process
from tests.support import SMALL_CHUNKS, field_step

NUMBERS = "n\n" + "".join(f"{n}\n" for n in range(200))
IN_CHUNKS = f"run p.yaml -i in.csv -o out.jsonl --set {SMALL_CHUNKS}"

HANGS_IN_C = (
    "ctypes.PyDLL(None).pthread_sigmask(0, b'\\xff' * 128, None); ctypes.PyDLL(None).sleep(99)"
)
MISHAPS = {
    "loops": ("while True: pass", "timeout"),
    "sleeps": ("time.sleep(99)", "timeout"),
    "swallows errors": (
        "while True:\n        try: time.sleep(99)\n        except BaseException: pass",
        "timeout",
    ),
    "hangs in C with the GIL": (HANGS_IN_C, "timeout"),
    "interrupts itself": ("raise KeyboardInterrupt", "exception"),
    "aborts": ("os.abort()", "crash"),
    "segfaults": ("ctypes.string_at(0)", "crash"),
    "is killed each time": ("os.kill(os.getpid(), 9)", "crash"),
    "exits": ("os._exit(0)", "crash"),
}


def misbehaving(mishap, prelude=""):
    lines = [
        "import ctypes, os, time",
        prelude,
        "def transform(value, row):",
        "  if value == '77':",
    ]
    return "\n".join([*lines, f"    {mishap}", "  return value"])


@pytest.fixture(autouse=True)
def numbers(folder):
    folder.write("in.csv", NUMBERS)


def values(folder):
    return [record["n"] for record in folder.records("out.jsonl")]


@pytest.mark.parametrize("mishap, code", MISHAPS.values(), ids=MISHAPS)
def test_a_call_that_hangs_or_crashes_costs_one_record(folder, mishap, code):
    folder.pipeline({"fields": {"n": {"code": misbehaving(mishap)}}})
    assert folder.command(f"{IN_CHUNKS} --timeout 1").returncode == 3
    assert values(folder) == [str(n) for n in range(200) if n != 77]
    (reject,) = folder.records("out.jsonl.rejects.jsonl")
    assert (reject["line"], reject["record"]) == (79, {"n": "77"})
    assert (reject["errors"][0]["field"], reject["errors"][0]["code"]) == ("n", code)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_worker_that_is_killed_from_outside_costs_no_record(folder, name):
    kill = f"os.system('test -e killed || (touch killed; kill -{name[3:]} %d)' % os.getpid())"
    folder.pipeline({"fields": {"n": {"code": misbehaving(kill)}}})
    assert folder.command(IN_CHUNKS).returncode == 0
    assert "killed" in folder.names() and values(folder) == [str(n) for n in range(200)]


def test_the_timeout_is_for_each_call(folder):
    folder.write("in.csv", "n\n1\n2\n")
    folder.pipeline(*[field_step("n", "import time; time.sleep(0.6); return value")] * 3)
    assert folder.command("run p.yaml -i in.csv --timeout 1.5").returncode == 0


def test_a_function_that_always_crashes_fails_the_run(folder):
    folder.pipeline(field_step("n", "import os; return os._exit(1)"))
    done = folder.command("run p.yaml -i in.csv -o out.jsonl --workers 1")
    assert done.returncode == 1 and "records in a row" in done.stderr


COUNTER = (
    "import itertools\ncounter = itertools.count()\ndef transform(value, row): return next(counter)"
)


def test_a_stateful_function_runs_in_input_order(folder):
    folder.pipeline({"fields": {"n": {"code": COUNTER}}})
    assert folder.command(f"{IN_CHUNKS} --workers 3").returncode == 0
    assert values(folder) == list(range(200))
    assert "keeps state" in folder.command("explain p.yaml -i in.csv").stdout


@pytest.mark.parametrize("mishap, status", [("while True: pass", 3), ("os.abort()", 1)])
def test_state_survives_an_interrupted_call_but_not_a_lost_process(folder, mishap, status):
    folder.pipeline(
        {"fields": {"n": {"code": misbehaving(mishap)}}}, {"fields": {"n": {"code": COUNTER}}}
    )
    done = folder.command(f"{IN_CHUNKS} --timeout 1")
    assert done.returncode == status
    assert values(folder) == (list(range(199)) if status == 3 else [])
    assert ("stateful" in done.stderr) == (status == 1)


@pytest.mark.parametrize("keys, several", [({}, True), ({"parallel": False}, False)])
def test_other_functions_run_in_parallel_unless_told_not_to(folder, keys, several):
    folder.pipeline(
        field_step("n", "import os, time; time.sleep(0.01); return os.getpid()", **keys)
    )
    folder.command(f"{IN_CHUNKS} --workers 2 --no-lift")
    assert (len(set(values(folder))) > 1) == several


def test_an_impure_function_is_called_once_for_each_record_that_reaches_it(folder):
    noting = "with open('calls', 'a') as file: file.write(value + '\\n')\nreturn value"
    folder.pipeline(field_step("n", "return value[1] and value"), field_step("n", noting))
    folder.command(f"{IN_CHUNKS} --workers 2")
    assert sorted(map(int, folder.read("calls").split())) == list(range(10, 200))


def test_output_does_not_depend_on_the_workers(folder):
    folder.write("in.csv", "n,s\n" + "".join(f'{n},"a\n{n}"\n' for n in range(300)))
    folder.pipeline(field_step("n", "return str(1 / (int(value) % 50)) + ''.join(set('abcdef'))"))
    outcomes = set()
    for options in "--workers 1", "--workers 3", "--workers 2 --no-lift":
        folder.command(f"run p.yaml -i in.csv -o out.csv --set {SMALL_CHUNKS} {options}")
        outcomes.add((folder.read("out.csv"), folder.read("out.csv.rejects.jsonl")))
    assert len(outcomes) == 1


def test_code_sees_its_environment_and_cannot_print_among_the_records(folder):
    names = "os.environ['ROWLIFT_ENVIRONMENT'], os.environ['DATACATER_ENVIRONMENT']"
    code = f"import os\nprint({names})\ndef transform(value, row): return value"
    folder.pipeline({"fields": {"n": {"code": code}}})
    done = folder.command("run p.yaml -i in.csv -q", env=os.environ | {"ROWLIFT_ENVIRONMENT": "x"})
    assert (done.stdout, done.stderr) == (NUMBERS, "production production\n")
    assert folder.command("explain p.yaml -i in.csv").stderr == "preview preview\n"


def test_a_file_that_a_function_left_open_is_flushed(folder):
    code = "log = open('log', 'w')\ndef transform(value, row):\n  log.write('x')\n  return value"
    folder.pipeline({"fields": {"n": {"code": code}}})
    folder.command("run p.yaml -i in.csv")
    assert folder.read("log") == "x" * 200


@pytest.mark.parametrize(
    "statement, said", [("1 / 0", "ZeroDivisionError"), ("os.abort()", "Abort")]
)
def test_top_level_code_that_fails_stops_the_load(folder, statement, said):
    folder.pipeline({"fields": {"n": {"code": misbehaving("pass", statement)}}})
    done = folder.command("run p.yaml -i in.csv")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("p.yaml:") and said in done.stderr


@pytest.mark.parametrize(
    ("group", "limits", "cores"),
    [
        ("/", {}, 8),
        ("/", {"": "max"}, 8),
        ("/", {"": 10_000}, 1),
        ("/", {"": 250_000}, 3),
        ("/", {"": 6_400_000}, 8),
        ("/pod/box", {"pod/": 200_000, "pod/box/": "max"}, 2),
        ("/pod/box", {"pod/": 400_000, "pod/box/": 300_000}, 3),
    ],
)
def test_the_usable_cores_heed_a_cpu_quota(folder, monkeypatch, group, limits, cores):
    for name, quota in limits.items():
        folder.write(f"{name}cpu.max", f"{quota} 100000\n")
    monkeypatch.setattr(process, "_OWN_CGROUPS", folder.write("own", f"1:cpu:/x\n0::{group}\n"))
    monkeypatch.setattr(process, "_CGROUPS", folder.path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert process.usable_cores() == cores
