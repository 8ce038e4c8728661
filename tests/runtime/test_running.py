"""A run's promises, on a source that never ends and two ports."""

from itertools import count

import pytest

from rowlift.config import load_pipeline
from rowlift.engine.lower import lower
from rowlift.io.rejects import RejectsFile
from rowlift.model.errors import RunError
from rowlift.model.flow import Original, Part, Sample, Sink
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.dispatch import Control
from rowlift.runtime.report import Report
from rowlift.runtime.running import prepare
from rowlift.runtime.running import run as run_plan
from rowlift.runtime.workers.supervisor import process_pool
from tests.support import field_step, row_step

PER_CHUNK = 4


class Numbers:
    """A chunk, which is also its own content."""

    size, skipped, line_count, unreadable = 1, 0, PER_CHUNK, ()

    def __init__(self, index):
        self.first, self.replays = index * PER_CHUNK, {}

    def decode(self, columnar):
        self.records = [{"n": self.first + offset} for offset in range(PER_CHUNK)]
        return self

    def originals(self, origins):
        return [Original(origin, b'{"n":%d}' % (self.first + origin)) for origin in origins]


class Counting:
    def __init__(self, log, chunks=None):
        self.log, self.indexes, self.made = log, range(chunks) if chunks else count(), 0

    def probe(self, wanted):
        return Sample("numbers", stream=True)

    def chunks(self):
        for index in self.indexes:
            self.made += 1
            yield Numbers(index)

    def ack(self, count):
        self.log.append(("ack", count))

    def close(self):
        self.log.append("closed")


class Values:
    def encode(self, records, shape):
        return Part([record["n"] for record in records], len(records))


class Collecting(Sink):
    encoder = Values()

    def __init__(self, log, immediate, fails_at=None):
        self.log, self.immediate, self.fails_at, self.values = log, immediate, fails_at, []

    def step(self, name):
        if name == self.fails_at:
            raise RunError(f"cannot {name}")
        self.log.append(name)

    def write(self, part):
        self.values += part.data

    def prepare(self):
        self.step("prepare")

    def commit(self):
        self.step("commit")

    def abort(self):
        self.step("abort")


class Enough(Exception):
    pass


@pytest.fixture
def run(folder):
    branch = row_step("transformer", "row['n'] = -1 // (row['n'] - 2) * 0 - row['n']; return row")
    branch |= {"name": "side", "destination": {"type": "file", "parameters": {"path": "x.jsonl"}}}
    spec = load_pipeline(
        str(folder.pipeline(branch, field_step("n", "assert value != 5; return value")))
    )

    def run(source, sinks, on_result=None):
        report, rejects = Report(pipeline="p"), RejectsFile(folder.path / "rejects.jsonl")
        with process_pool(2, "production") as pool:
            plan = prepare(lower(spec, StandardCatalog()), pool)
            openers = [lambda shape, sink=sink: sink for sink in sinks]
            run_plan(plan, source, openers, rejects, pool, report, Control(on_result=on_result))
        return report

    return run


def test_an_endless_source_is_delivered_in_order_and_acknowledged_as_it_goes(run, folder):
    log = []
    source, side, output = Counting(log), Collecting(log, True), Collecting(log, True)

    def stop_after_fifty_chunks(*_):
        assert log[-1] == ("ack", output.values[-1] // PER_CHUNK + 1)
        if log[-1] == ("ack", 50):
            raise Enough

    with pytest.raises(Enough):
        run(source, [side, output], stop_after_fifty_chunks)
    assert side.values == [-n for n in range(200) if n != 2]
    assert output.values == [n for n in range(200) if n != 5]
    assert source.made < 60, "reading ahead is bounded"
    rejects = folder.records("rejects.jsonl")
    assert [(it["line"], it["destinations"]) for it in rejects] == [(3, ["side"]), (6, ["output"])]


def test_all_prepare_before_any_commits_and_only_then_is_the_source_told(run):
    log = []
    report = run(Counting(log, chunks=3), [Collecting(log, False), Collecting(log, False)])
    assert log == ["prepare", "prepare", "commit", "commit", ("ack", 3), "closed"]
    assert [(it.written, it.rejected) for it in report.destinations.values()] == [(11, 1), (11, 1)]


def test_one_sink_that_fails_aborts_them_all(run):
    log = []
    with pytest.raises(RunError, match="cannot prepare"):
        run(Counting(log, chunks=3), [Collecting(log, False), Collecting(log, False, "prepare")])
    assert log == ["prepare", "abort", "abort", "closed"]
