"""Which pipelines share workers, and that no result shows it."""

import threading

import psutil
import pytest

from rowlift.server.hub import inbox_consumer, outbox_sender, shared_workers
from tests.server.hub.support import STREAM, message, numbered, received, webhook
from tests.support import row_step


def code(top, body="return row", **more):
    return {"transformer": {"code": f"{top}\ndef transform(row):\n    {body}", **more}}


@pytest.fixture
def workers(site):
    """Gives the processes that the test's hub has started. It does not end them."""
    before = set(psutil.Process().children())
    return lambda: set(psutil.Process().children()) - before


def end(processes):
    for process in processes:
        process.kill()


def send_to_each(site, count, payload):
    site.offer([message(payload, f"/{number}", f"d{number}") for number in range(count)])
    site.settle()


def test_idle_pipelines_hold_no_process_thread_or_connection(site, stub, workers, monkeypatch):
    monkeypatch.setattr(shared_workers, "_IDLE_SECONDS", 0)
    monkeypatch.setattr(outbox_sender, "_IDLE_SECONDS", 0.05)
    for number in range(0, 30, 3):
        site.write(f"pipelines/m{number}.py", f"def f(row): return {{'n': {number}}}")
        steps = [
            {"transformer": {"function": f"m{number}:f"}},
            code(f"N = {number + 1}", "return {'n': N}"),
            {"fields": {"n": {"type": "add", "parameters": {"value": number + 2}}}},
        ]
        for at, step in enumerate(steps, number):
            unique = {"filter": {"type": "dedupe"}}
            site.pipeline(f"p{at}", step, unique, webhook(stub.url), path=f"/{at}")
    for rounds in 1, 2:
        send_to_each(site, 30, {"n": 0})
        assert sorted(map(int, received(stub))) == list(range(30))
        assert site.status("p0").processed == rounds
        site.wait_for(lambda: len(workers()) == 1)
        site.wait_for(
            lambda: not {"consumer", "sender"} & {it.name for it in threading.enumerate()}
        )


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("import re\nWORD = re.compile('a+')", "return {'n': bool(WORD.match('a'))}"),
        ("from __future__ import annotations\nfrom rowlift import Invalid", "return row"),
        ("import rowlift", "if row: raise rowlift.Invalid('no')\n    return row"),
        ("import os\nUNIT = os.environ.get('UNIT', 'c').upper()", "return {'unit': UNIT}"),
        ("import time, uuid", "return {'t': time.time(), 'id': uuid.uuid4().hex}"),
        ("from datetime import UTC, datetime", "return {'t': datetime.now(UTC).isoformat()}"),
        ("import logging\nlog = logging.getLogger(__name__)", "log.info('a'); return row"),
        ("import rowlift", "print(1); return {'d': rowlift.message().device}"),
        ("if __name__ == '__main__':\n    open('x')", "return row"),
        ("from lib.units import scale", "return {'n': scale(2)}"),
    ],
)
def test_ordinary_code_shares(site, workers, top, body):
    site.write("pipelines/lib/units.py", "from . import base\ndef scale(n): return n * base.TEN")
    site.write("pipelines/lib/base.py", "TEN = 10")
    for number in range(3):
        site.pipeline(f"p{number}", code(top, body), STREAM, path=f"/{number}")
    for number in range(3):
        site.send({}, path=f"/{number}")
        site.settle()
    assert len(site.stored()) + len(site.rejects()) == 3
    assert len(workers()) == 1


MEDDLERS = [
    code("import math\nmath.floor = lambda n: 'changed'"),
    code("import os\nos.environ['HUB_MARK'] = 'changed'"),
    code("import os", "os.environ['HUB_MARK'] = 'changed'; return row"),
    code("import string", "string.digits = 'changed'; return row", parallel=True),
    code("import decimal\ndecimal.getcontext().prec = 2"),
    code("def setup():\n    import string\n    string.digits = 'changed'\nsetup()"),
    code("import meddler"),
    code("from quiet import len\nlen(1)"),
    code("import quiet\nquiet.strip()"),
    code("import os", "os.chdir('/'); return row"),
    {"transformer": {"function": "meddler:f"}},
]


def test_no_pipeline_changes_the_results_of_another(site):
    change = "import string; string.digits = 'changed'"
    site.write("pipelines/meddler.py", f"{change}\ndef f(row): return row")
    site.write("pipelines/quiet.py", f"def len(n=0):\n    {change}\nstrip = len")
    for number, step in enumerate(MEDDLERS):
        site.pipeline(f"m{number}", step, STREAM, path=f"/{number}")
    look = "[math.floor(1.5), os.getenv('HUB_MARK'), string.digits, str(Decimal(1) / 8)]"
    top = "import math, os, string\nfrom decimal import Decimal"
    site.pipeline("shared", code(top, f"return {{'saw': {look}}}"), STREAM, path="/look")
    checked = f"{top}\nassert string.digits != 'changed'\nSALT = os.urandom(1)"
    site.pipeline("z", code(checked, f"return {{'saw': {look}}}"), STREAM, path="/look")
    send_to_each(site, len(MEDDLERS), {})
    site.send({}, path="/look", device="looker")
    site.settle()
    assert site.stored("looker") == [{"saw": [1, None, "0123456789", "0.125"]}] * 2
    assert not any(site.hub._pipelines.get(f"m{it}").version.runner._shares for it in range(11))


def test_idleness_loses_no_state_and_no_drawn_value(site, workers, monkeypatch):
    monkeypatch.setattr(shared_workers, "_IDLE_SECONDS", 0)
    counting = code("seen = []", "seen.append(1); return {'n': len(seen) - 1}")
    site.pipeline("p0", counting, STREAM, path="/0")
    site.pipeline("p1", code("import time\nT = time.time()", "return {'t': T}"), STREAM, path="/1")
    for _ in range(3):
        send_to_each(site, 2, {})
        site.hub._shared._cache.close_idle(lambda *_: True)
        assert len(workers()) == 2
    assert site.stored("d0") == numbered(3)
    assert site.stored("d1") == site.stored("d1")[:1] * 3


def test_hangs_in_shared_workers_hold_up_no_other_pipeline(site, workers):
    for number in range(5):
        spin = row_step("transformer", "while row['n']:\n    pass\nreturn row")
        site.pipeline(f"p{number}", spin, STREAM, path=f"/{number}")
    site.start(timeout=3600)
    site.offer([message({"n": 1}, f"/{number}") for number in range(4)])
    site.wait_for(lambda: len(workers()) == 4)
    site.send({"n": 0}, path="/4")
    site.wait_for(site.stored)
    site.stop()
    assert not workers()


@pytest.mark.parametrize("top", ["", "import os\nos.getpid()\n"], ids=["shared", "own worker"])
@pytest.mark.parametrize("edit", [b"TAG = ", b"\xff", None], ids=["syntax", "bytes", "removed"])
def test_a_later_worker_loads_modules_as_they_were(site, workers, top, edit):
    source = "from parts import TAG\ndef tag(row): return {'tag': TAG}"
    site.write("pipelines/tags.py", top + source)
    site.write("pipelines/parts.py", "TAG = 'first'")
    site.pipeline("p", {"transformer": {"function": "tags:tag"}}, STREAM)
    site.start()
    for name in "tags.py", "parts.py":
        file = site.folder.path / "pipelines" / name
        file.write_bytes(edit) if edit else file.unlink()
    site.wait_for(lambda: site.status("p").error)
    end(workers())
    site.send({})
    site.settle()
    assert (site.stored(), site.rejects()) == ([{"tag": "first"}], [])


def test_a_package_of_the_project_still_finds_its_data(site):
    site.write("pipelines/rates/__init__.py", "")
    site.write("pipelines/rates/rate.txt", "7")
    top = "from importlib.resources import files\nimport pkgutil, rates"
    read = "(files(rates) / 'rate.txt').read_text(), len(pkgutil.get_data('rates', 'rate.txt'))"
    site.pipeline("p", code(top, f"return {{'read': [{read}]}}"), STREAM)
    site.send({})
    site.settle()
    assert site.stored() == [{"read": ["7", 1]}]


FATAL = row_step(
    "transformer",
    """
    import os, pickle
    if "fatal" in row:
        pickle.dumps = lambda *_, **__: os._exit(1)
    return row
    """,
)
"""Ends its worker after the last call, as that sends the result."""


def test_a_crash_outside_any_call_is_traced_to_its_message(site, monkeypatch):
    monkeypatch.setattr(inbox_consumer, "_FIRST_BATCH", 4)
    site.pipeline("p", FATAL, STREAM)
    (_, fatal, _) = site.send({"n": 0}, {"fatal": 1}, {"n": 1})
    site.settle()
    assert site.stored() == numbered(2)
    assert [(it.message.id, it.errors[0].code) for it in site.rejects()] == [(fatal, "crash")]
    assert site.rejects()[0].step == "input"
