"""A run that delivers messages to a receiver on loopback."""

import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import rowlift
from tests.support import field_step, row_step


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        record = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers = self.server.answer(record)
        if status == 200:
            self.server.taken.append(record["n"])
        self.send_response(status)
        for header in {"Content-Length": "0", **headers}.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.taken = []
        url = f"http://127.0.0.1:{server.server_port}/"
        server.step = {
            "name": "hook",
            "destination": {"type": "webhook", "parameters": {"url": url}},
        }
        folder.pipeline(server.step)
        folder.write("in.jsonl", [{"n": n} for n in range(6)])
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def failing_from(first, status, **headers):
    return lambda record: (status, headers) if record["n"] >= first else (200, {})


def test_passing_failures_are_outlasted_in_order(hook, folder):
    script = [200, 503, 500, 429, 200, 500]
    hook.answer = lambda _: (script.pop(0) if script else 200, {})
    assert (folder.run("in.jsonl").rejected, hook.taken) == (0, list(range(6)))


@pytest.mark.parametrize("status", [500, 502])
def test_a_receiver_that_fails_everything_for_a_while_costs_no_record(
    hook, folder, monkeypatch, status
):
    monkeypatch.setattr("rowlift.model.backoff.LONGEST_WAIT", 0.01)
    # The receiver recovers just after a record from behind the first was tried, and failed too.
    failures, tried = [], set()

    def answer(record):
        if record["n"] < 2 or (len(failures) > 30 and failures[-1] != 2):
            return 200, {}
        failures.append(record["n"])
        tried.add(record["n"])
        return status, {}

    hook.answer = answer
    assert (folder.run("in.jsonl").rejected, hook.taken) == (0, list(range(6)))
    assert len(tried) > 1


def test_a_last_record_that_always_fails_is_rejected_when_the_wait_is_over(hook, folder):
    hook.answer = failing_from(5, 500)
    assert (folder.run("in.jsonl", retry_for=0.3).rejected, hook.taken) == (1, list(range(5)))
    (reject,) = folder.records("rejects.jsonl")
    assert reject["record"] == {"n": 5}


def test_refusals_join_the_other_rejects_in_order_and_replay_alone(hook, folder):
    folder.pipeline(
        row_step("transformer", "return [{'n': row['n'] * 10 + it} for it in range(2)]"),
        field_step("n", "assert value not in (11, 30); return value"),
        hook.step,
    )
    hook.answer = lambda record: (422 if record["n"] in (10, 21, 31) else 200, {})
    report = folder.run("in.jsonl")
    rejects = folder.records("rejects.jsonl")
    assert [(it["line"], it["record"], it["child"], it.get("destinations")) for it in rejects] == [
        (2, {"n": 1}, [0], ["hook"]),
        (2, {"n": 1}, [1], None),
        (3, {"n": 2}, [1], ["hook"]),
        (4, {"n": 3}, [0], None),
        (4, {"n": 3}, [1], ["hook"]),
    ]
    assert [(it.written, it.rejected) for it in report.destinations.values()] == [(7, 5), (10, 2)]
    assert (report.rejected, sum(it["count"] for it in report.commonest())) == (5, 5)
    (folder.path / "rejects.jsonl").rename(folder.path / "kept.jsonl")
    hook.answer, hook.taken = lambda _: (200, {}), []
    folder.run("kept.jsonl", "again.jsonl", input_format="rejects")
    assert (hook.taken, folder.records("again.jsonl")) == ([10, 21, 31], [])


def test_at_the_deadline_the_summary_says_what_was_delivered(hook, folder):
    hook.answer = lambda record: ({0: 200, 1: 400, 2: 200}.get(record["n"], 503), {})
    done = folder.command("run p.yaml -i in.jsonl -o out.jsonl --retry-for 0.2")
    lines = [" ".join(line.split()) for line in done.stderr.splitlines()]
    assert {"written 2 at hook", "unsent 3 at hook"} < set(lines)
    assert {"written 0 at output", "unsaved 6 at output since the run failed"} < set(lines)
    assert (done.returncode, "gave up on hook" in done.stderr) == (1, True)
    assert [it["line"] for it in folder.records("out.jsonl.rejects.jsonl")] == [2]
    assert "out.jsonl" not in folder.names()


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (failing_from(2, 401), "turned the credentials down"),
        (failing_from(2, 429, **{"Retry-After": "200"}), "gave up on hook"),
    ],
)
def test_what_waiting_will_not_mend_fails_at_once(hook, folder, answer, said):
    hook.answer = answer
    with pytest.raises(rowlift.RunFailed, match=said) as failure:
        rowlift.load(folder.path / "p.yaml").run(folder.path / "in.jsonl", retry_for=150)
    assert (failure.value.report.written, failure.value.report.undelivered) == (2, {"hook": 4})


def test_an_interrupt_ends_a_wait(hook, folder):
    hook.answer = failing_from(2, 429, **{"Retry-After": "250"})
    line = "run p.yaml -i in.jsonl --retry-for 999"
    with folder.start(line, stderr=subprocess.PIPE, text=True) as process:
        assert "trying again" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 1
        assert "unsent   4 at hook" in process.stderr.read()
