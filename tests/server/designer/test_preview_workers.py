"""However a function misbehaves, a preview ends soon and the next one works."""

import threading

import pytest

from rowlift.config import load_pipeline
from rowlift.model.errors import RunError
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.options import Options
from rowlift.server.designer import previews
from rowlift.server.designer.preview_workers import PreviewWorkers
from tests.services.programs import wait_for
from tests.support import field_step


@pytest.fixture
def workers():
    pool = PreviewWorkers()
    yield pool
    pool.close()


@pytest.fixture
def preview(folder, monkeypatch):
    """Of 100 records with `n` from 1, and the body of a function for that field."""

    def run(worker, body, timeout=1.0, rows=None):
        monkeypatch.setattr(previews, "_OPTIONS", Options(timeout=timeout))
        data = folder.write("in.jsonl", rows or [{"n": n} for n in range(1, 101)])
        spec = load_pipeline(folder.pipeline(field_step("n", body)), [f"input.path={data}"])
        return previews.previewed(spec, StandardCatalog(), worker, 100)

    return run


def outcomes(done):
    return [change.outcome for change in done.steps[1].changes]


def test_an_endless_loop_has_its_timeout_only_once(workers, preview):
    # At a timeout each, these records would outlast the time that a preview has, and fail it.
    with workers.lend() as worker:
        done = preview(worker, "while value > 2:\n    pass\nreturn value")
    assert outcomes(done) == ["kept", "kept", "rejected"]
    assert done.steps[1].changes[2].problems[0].code == "timeout"
    assert "after line 3 were not tried" in done.stopped
    assert len(done.steps[0].changes) == 100
    with workers.lend() as worker:
        assert outcomes(preview(worker, "return value", 60)) == ["kept"] * 100


def test_a_loop_that_will_not_stop_ends_the_preview(workers, preview):
    body = (
        "import signal\nsignal.signal(signal.SIGUSR1, signal.SIG_IGN)\nwhile value: pass\nreturn 1"
    )
    with workers.lend() as worker, pytest.raises(RunError, match=r'"step 1".* would not stop'):
        preview(worker, body)


def test_a_slow_function_shows_the_records_that_it_had_time_for(workers, preview):
    with workers.lend() as worker:
        preview(worker, "return value", 60)
    with workers.lend(seconds=2) as worker:
        done = preview(worker, "import time\ntime.sleep(8 * (value > 4))\nreturn value", 9)
    assert outcomes(done) == ["kept"] * 4
    assert "after line 4 were not tried" in done.stopped


def test_a_crash_costs_one_record(workers, preview):
    for _ in range(2):
        with workers.lend() as worker:
            done = preview(worker, "import os\nreturn os._exit(1) if value == 2 else value", 60)
        assert outcomes(done) == ["kept", "rejected"] + ["kept"] * 98


def test_another_thread_can_end_a_hung_preview(workers, preview, folder):
    sign = folder.path / "hung"
    with workers.lend() as worker, pytest.raises(RunError, match="was stopped"):
        threading.Thread(
            target=lambda: wait_for(sign.exists, "the loop") and worker.cancel()
        ).start()
        preview(worker, f"open({str(sign)!r}, 'w')\nwhile value: pass\nreturn 1", 600)


def test_a_worker_is_kept_warm_in_the_preview_environment(workers, preview):
    body = "import os\nreturn os.getpid(), os.environ['ROWLIFT_ENVIRONMENT']"
    seen = set()
    for _ in range(2):
        with workers.lend() as worker:
            seen |= {tuple(it.after["n"]) for it in preview(worker, body, 60).steps[1].changes}
    assert [environment for _, environment in seen] == ["preview"]


def test_a_sample_is_read_again_only_when_its_file_changes(workers, folder):
    folder.write("in.csv", "n\n1\n")
    step = {"schema": {"fields": {"n": "int"}}}
    spec = load_pipeline(folder.pipeline(step), [f"input.path={folder.path / 'in.csv'}"])
    seen = []
    for text in None, None, "n\n2\n":
        if text:
            folder.write("new.csv", text).replace(folder.path / "in.csv")
        with workers.lend() as worker:
            (change,) = previews.previewed(spec, StandardCatalog(), worker, 100).steps[1].changes
            seen.append((change.after["n"], worker.beginning.records.heads[0]))
    assert [number for number, _ in seen] == [1, 1, 2]
    assert seen[0][1] is seen[1][1]


def test_wide_records_still_fill_the_sample(workers, preview):
    with workers.lend() as worker:
        done = preview(worker, "return 1", 60, [{"n": "x" * 9000}] * 150)
    assert outcomes(done) == ["kept"] * 100
