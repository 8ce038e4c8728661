import enum
import functools
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import psutil
import pytest

import rowlift
from rowlift import Pipeline
from rowlift.api import running
from rowlift.api.records import DictRecords
from rowlift.api.termination import all_return

RECORDS = [{"a": 1}, {"a": 2}]


def values(pipeline, **options):
    return [row["a"] for row in pipeline.apply(RECORDS, **options).data]


def children():
    return {child.pid for child in psutil.Process().children()}


def script(folder, text, *command):
    folder.write("main.py", text)
    done = subprocess.run(
        [sys.executable, *command, "main.py"], cwd=folder.path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_pure_functions_start_no_process_and_others_share_one():
    before = children()
    assert values(Pipeline().field("a", lambda value, row: value * 2)) == [2, 4]
    assert children() == before
    pids = {values(Pipeline().field("a", lambda value, row: os.getpid()))[0] for _ in range(5)}
    assert len(pids) == 1 and pids <= children()


@pytest.mark.parametrize("seconds_to_send, here", [(1e9, True), (0, False)])
def test_a_long_list_goes_where_a_trial_finds_it_quicker(monkeypatch, seconds_to_send, here):
    monkeypatch.setattr(running, "_MOST_ROWS_WITHOUT_TRIAL", 1)
    monkeypatch.setattr(running, "_TRIAL_ROWS", 1)
    monkeypatch.setattr(DictRecords, "seconds_to_send", lambda _: seconds_to_send)
    # The trial's record lacks the field, which must not fail the whole list.
    text = "long enough not to be shared " * 2
    result = Pipeline().field("a", lambda value, row: value).apply([{}, {"a": text}], workers=2)
    assert result.data == [{}, {"a": text}] and result.report.read == 2
    assert (result.data[1]["a"] is text) == here


@pytest.mark.parametrize("parallel", [None, False])
def test_a_second_call_sees_changed_values(parallel):
    rates = {"rate": 2}
    pipeline = Pipeline().field("a", lambda value, row: value * rates["rate"], parallel=parallel)
    frame = pl.DataFrame({"a": range(3000)})
    for rate in 2, 2, 3:
        rates["rate"] = rate
        assert values(pipeline) == [rate, 2 * rate]
        assert pipeline.apply(frame).data["a"][-1] == 2999 * rate


def test_functions_share_state_which_is_fresh_each_time():
    seen = []

    def note(row):
        seen.append(row["a"])
        return True

    pipeline = Pipeline().filter(note).field("a", lambda value, row: sum(seen))
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(values, [pipeline] * 4)) == [[1, 3]] * 4
    assert seen == []


def test_functions_share_an_enclosing_variable():
    count = 0

    def tick(row):
        nonlocal count
        count += 1
        return True

    assert values(Pipeline().filter(tick).field("a", lambda value, row: count * 10)) == [10, 20]


def test_edited_code_is_loaded_again(folder):
    path = folder.write("p.yaml", 'steps: [{fields: {a: {function: "edited:f"}}}]')
    folder.write("edited.py", "def f(value, row): return 1")
    pipeline = rowlift.load(path)
    assert values(pipeline) == [1, 1]
    folder.write("edited.py", "def f(value, row): return 2")
    assert values(pipeline) == [2, 2]
    folder.write("edited.py", "seen = []\ndef f(value, row): return seen.append(1) or len(seen)")
    assert values(pipeline) == values(pipeline) == [1, 2]


def test_top_level_code_sees_a_workers_environment(folder):
    code = "import os\nE = os.environ['ROWLIFT_ENVIRONMENT']\ndef transform(value, row): return E"
    pipeline = rowlift.load(folder.pipeline({"fields": {"a": {"code": code}}}))
    assert values(pipeline) == ["production"] * 2


def test_a_module_imported_by_a_call_is_loaded_again(folder, monkeypatch):
    def late(value, row):
        import imported_late

        return imported_late.N

    monkeypatch.syspath_prepend(folder.path)
    pipeline = Pipeline().field("a", late)
    for number in 1, 2:
        folder.write("imported_late.py", f"N = {number}")
        assert values(pipeline) == [number] * 2


def test_a_reject_names_the_line_of_the_function():
    pipeline = Pipeline().field("a", lambda value, row: value / 0, parallel=False)
    assert "test_functions.py:" in pipeline.apply(RECORDS).rejects[0]["errors"][0]["message"]


def test_a_hang_or_a_crash_costs_one_record():
    def hang(value, row):
        while value == 1:
            pass
        return value

    def crash(value, row):
        return os._exit(9) if value == 1 else os.environ["ROWLIFT_ENVIRONMENT"]

    for function, code, left in (hang, "timeout", 2), (crash, "crash", "production"):
        result = Pipeline().field("a", function).apply(RECORDS, timeout=0.2)
        assert (result.rejects[0]["errors"][0]["code"], result.data) == (code, [{"a": left}])


def recursive(value, row):
    return recursive(value - 1, row) + recursive(value - 2, row) if value else 1


def growing(value, row):
    for item in value:
        value.append(item)
    return value


NESTED = re.compile("(a+)+$")


@pytest.mark.parametrize(
    "function",
    [
        recursive,
        growing,
        lambda value, row: growing([1], row),
        lambda value, row: 10**value,
        lambda value, row: sum(range(value)),
        lambda value, row: NESTED.match(value),
        lambda value, row: re.match(row["pattern"], value),
    ],
)
def test_what_might_not_return_is_not_trusted(function):
    assert not all_return([function])


def test_a_function_that_cannot_be_copied_is_named(folder):
    text = """
        import sqlite3, rowlift
        base = sqlite3.connect(":memory:")
        try:
            rowlift.Pipeline().filter(lambda row: base.total_changes).apply([{}])
        except rowlift.PipelineError as error:
            print(error)
    """
    assert script(folder, text).startswith(
        'main.py:4: "base", which the function uses, cannot be copied to a worker'
    )
    with pytest.raises(rowlift.RunFailed, match="cannot pass between processes"):
        Pipeline().filter(lambda row: True, parallel=False).apply([{"a": threading.Lock()}])


def test_the_callers_classes_go_and_come_back():
    class Size(enum.Enum):
        SMALL, LARGE = 1, 2

    @functools.cache
    def grown(size):
        return Size.LARGE if size is Size.SMALL else None

    pipeline = Pipeline().field("a", lambda value, row: grown(value), parallel=False)
    assert pipeline.apply([{"a": Size.SMALL}]).data[0]["a"] is Size.LARGE


def test_a_script_needs_no_guard_and_its_modules_go_as_they_are(folder):
    folder.write(
        "helpers.py",
        """
        RATE, calls = 1, 0
        def scale(value, row):
            global calls
            calls += 1
            return value * RATE
        """,
    )
    folder.write(
        "locked.py", "import threading\nL = threading.Lock()\ndef f(v, r): return L.locked()"
    )
    text = """
        import helpers, locked, rowlift
        helpers.RATE = 5
        first = rowlift.Pipeline().field("a", helpers.scale)
        print(first.field("n", lambda value, row: helpers.calls, new=True).apply([{"a": 1}]).data)
        print(rowlift.Pipeline().field("a", locked.f).apply([{"a": 1}]).data)
    """
    assert script(folder, text) == "[{'a': 5, 'n': 1}]\n[{'a': False}]\n"


def test_a_module_with_a_lock_goes_as_the_caller_configured_it(folder):
    module = """
        import threading
        _lock, _again, _own, _rate = threading.Lock(), threading.RLock(), threading.local(), 1.0
        def configure(rate):
            global _rate
            _rate, _own.fee = rate, 2
        def convert(value, row):
            with _lock, _again, _again:
                return value * _rate + _own.fee
    """
    folder.write("settings.py", module)
    text = """
        import settings, rowlift
        settings.configure(rate=1.25)
        print(rowlift.Pipeline().field("a", settings.convert).apply([{"a": 100}]).data)
    """
    assert script(folder, text) == "[{'a': 127.0}]\n"


def test_a_module_with_a_connection_is_imported_afresh_only_by_name(folder):
    module = """
        import sqlite3
        base = sqlite3.connect(":memory:")
        def double(value, row): return base.execute("select 2 * ?", [value]).fetchone()[0]
    """
    folder.write("connected.py", module)
    text = """
        import connected, rowlift
        for function in connected.double, "connected:double":
            try:
                print(rowlift.Pipeline().field("a", function).apply([{"a": 1}]).data)
            except rowlift.PipelineError as error:
                print(error.cause.partition(":")[0], "module:name" in error.fix)
    """
    assert script(folder, text).splitlines() == [
        '"base", which the function uses, cannot be copied to a worker True',
        "[{'a': 2}]",
    ]


def test_what_the_caller_replaced_holds_in_workers_until_it_is_put_back(folder):
    text = """
        import builtins, math, re, polars, rowlift
        import random  # It keeps math.floor at its import, and tempfile needs the real one.
        originals = plain_round, plain_floor, plain_sub = round, math.floor, re.sub
        frame = polars.DataFrame({"a": [2.5] * 3000})
        def show():
            for parallel in None, False:
                steps = rowlift.Pipeline().field("a", describe, returns="string", parallel=parallel)
                result = steps.apply(frame, workers=1)
                print(*set(result.data["a"]), result.report.functions[0].lifted)
        def describe(value, row):
            return re.sub("0", "1", f"{round(value)} {math.floor(value)} 0")
        builtins.round = lambda number, *places: plain_round(number + 0.01, *places)
        math.floor = math.ceil
        re.sub = lambda old, new, text: plain_sub(old, new * 2, text)
        show()
        builtins.round, math.floor, re.sub = originals
        show()
    """
    printed = ["3 3 11 False", "3 3 11 False", "2 2 1 True", "2 2 1 False"]
    assert script(folder, text).splitlines() == printed


def test_the_pool_survives_ctrl_c_and_fork_and_leaves_nothing(folder):
    text = f"""
        import os, time, rowlift
        me = os.getpid()
        pid = rowlift.Pipeline().field("a", lambda value, row: os.getpid())
        worker = lambda: pid.apply([{{"a": 0}}]).data[0]["a"]
        first = worker()
        if not (child := os.fork()):
            raise SystemExit(worker() == first)
        assert os.waitpid(child, 0)[1] == 0 and worker() == first
        try:
            stop = lambda row: os.kill(me, {signal.SIGINT:d}) or time.sleep(60)
            rowlift.Pipeline().filter(stop).apply([{{}}])
        except KeyboardInterrupt:
            print(first, worker())
    """
    # From 3.12 on, Python warns of any fork in a process that has threads.
    pids = list(map(int, script(folder, text, "-Wignore:This process:DeprecationWarning").split()))
    assert len(set(pids)) == 2
    assert not any(map(psutil.pid_exists, pids))


def test_notebook_functions_run_lift_and_print_in_their_cell(folder):
    pytest.importorskip("IPython")
    folder.write("in.csv", "a\nx\n")
    cells = [
        "import rowlift\nSUFFIX = '!'\ndef shout(value, row):\n    return value + SUFFIX",
        "p = rowlift.Pipeline().field('a', shout).filter(lambda row: row['a'] != '')",
        "print([it.lifted for it in p.explain('in.csv').functions])",
        "SUFFIX = '?'",
        "%%capture shown\np.run('in.csv', '-')\npass",
        "print(repr(shown.stdout))",
    ]
    text = f"""
        from IPython import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance(ipython_dir="ipython").run_cell(cell).raise_error()
    """
    assert script(folder, textwrap.dedent(text)) == "[True, True]\n'a\\nx?\\n'\n"


def test_a_record_is_a_json_message_from_no_device():
    def about(value, row):
        message = rowlift.message()
        return [message.device, message.path, message.content_type, bool(message.time.tzinfo)]

    assert values(Pipeline().field("a", about))[0] == [None, None, "application/json", True]
