"""Top-level code runs in each worker, and every record must still see one load's values."""

import pytest

import rowlift

RUN = "run p.yaml -i in.csv -o out.jsonl --workers 2 --set limits.chunk_bytes=64"
# The first worker stays in its first call until the second one has loaded the code.
BOTH_LOAD = """
import os, time
open(f"loaded-{os.getpid()}", "w").close()
def wait():
    while sum(it.startswith("loaded-") for it in os.listdir()) < 2:
        time.sleep(0.01)
"""


def pipeline(folder, top, result, **keys):
    code = f"{top}\ndef transform(value, row):\n    return {result}"
    return folder.pipeline({"fields": {"a": {"code": code, **keys}}})


@pytest.mark.parametrize(
    ("top", "result", "name"),
    [
        ("from random import *\nSALT = getrandbits(64)", "SALT", "SALT"),
        ("os.environ.setdefault('SALT', os.urandom(8).hex())", "os.getenv('SALT')", "$SALT"),
        ("import bson\nRUN = bson.ObjectId()", "str(RUN)", "RUN"),
    ],
)
def test_one_key_gets_one_pseudonym(folder, top, result, name):
    pytest.importorskip("bson" if "bson" in top else "os")
    folder.write("in.csv", "a\n" + "key\n" * 2000)
    pipeline(folder, BOTH_LOAD + top, f"wait() or {result}")
    done = folder.command(RUN)
    records = folder.records("out.jsonl")
    assert (done.returncode, records) == (0, records[:1] * 2000)
    assert f'left workers idle: step "step 1" uses `{name}`' in done.stderr


@pytest.mark.parametrize(("salt", "keys"), [("{None, 1}", {}), ("time.time()", {"parallel": True})])
def test_workers_share_the_work_if_they_agree_or_are_told_to(folder, salt, keys):
    folder.write("in.csv", "a\n" + "key\n" * 2000)
    pipeline(folder, f"{BOTH_LOAD}SALT = {salt}", "wait() or SALT and os.getpid()", **keys)
    assert "idle" not in folder.command(RUN).stderr
    assert len({it["a"] for it in folder.records("out.jsonl")}) == 2


def test_a_run_fails_if_the_only_worker_with_the_value_is_lost(folder):
    folder.write("in.csv", "a\nx\ncrash\ny\n")
    pipeline(folder, "import os\nSALT = os.urandom(8)", "SALT if value != 'crash' else os._exit(1)")
    done = folder.command("run p.yaml -i in.csv -o out.jsonl --workers 1")
    assert (done.returncode, folder.records("out.jsonl")) == (1, [])
    assert "uses `SALT`, which differs each time the code is loaded" in done.stderr


def test_a_key_that_cannot_be_compared_keeps_to_one_worker(folder):
    top = "from cryptography.fernet import Fernet\nKEY = Fernet(Fernet.generate_key())"
    steps = rowlift.load(pipeline(folder, top, "KEY.encrypt(b'a')"))
    (function,) = steps.apply([{"a": ""}]).report.functions
    assert function.stateful and "uses `KEY`, which cannot be compared" in function.reason


@pytest.mark.parametrize(("value", "loads"), [("os.urandom(8).hex()", 4), ("os.sep", 2)])
def test_apply_loads_afresh_until_two_loads_agree(folder, value, loads):
    top = f"import os\nopen({str(folder.path / 'loads')!r}, 'a').write('x')\nX = {value}"
    steps = rowlift.load(pipeline(folder, top, "X"))
    found = {steps.apply([{"a": ""}], workers=1).data[0]["a"] for _ in range(4)}
    assert (len(folder.read("loads")), len(found)) == (loads, 4 if loads == 4 else 1)


def test_a_warm_worker_that_had_other_work_is_surveyed_again(folder):
    salted = rowlift.load(pipeline(folder, "import os\nX = os.urandom(8).hex()", "X"))
    other = rowlift.Pipeline().field("a", lambda value, row: value, parallel=False)
    for steps in salted, other, salted:
        assert steps.apply([{"a": ""}], workers=1).report.written == 1
