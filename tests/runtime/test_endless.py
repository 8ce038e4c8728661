"""Runs on a source of messages that never ends."""

import json
import os
import signal
import threading

import pytest

from rowlift.config import load_pipeline
from rowlift.io.formats.messages import MessageChunk
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Sample
from rowlift.model.messages import Message
from rowlift.model.specs import Endpoint
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.endpoints import Inputs
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.workers.threads import thread_pool
from tests.support import field_step


class Topic(Inputs):
    """Gives each chunk only once the last is acknowledged, and interrupts the run at the end."""

    def __init__(self, folder, chunks):
        self.endpoint, self.paths, self.format, self.size = Endpoint("topic"), [], None, None
        self.folder, self.given, self.seen = folder, chunks, []
        self.acknowledged, self.closed = threading.Semaphore(0), threading.Event()

    def open(self, limits):
        return self

    def probe(self, wanted):
        return Sample("topic", stream=True, messages=True, endless=True)

    def chunks(self):
        for records in self.given:
            yield MessageChunk([Message(json.dumps(it).encode(), device="d") for it in records])
            assert self.acknowledged.acquire(timeout=60), "a chunk was held back"
        self.closed.wait()

    def ack(self, count):
        if count > len(self.seen):
            files = sorted(self.folder.path.glob("[or]*.*"))
            self.seen.append([len(it.read_bytes().splitlines()) for it in files])
            self.acknowledged.release()
            if count == len(self.given):
                os.kill(os.getpid(), signal.SIGINT)

    def close(self):
        self.closed.set()


def run(folder, chunks, *steps, output="out.jsonl"):
    spec, topic = load_pipeline(str(folder.pipeline(*steps))), Topic(folder, chunks)
    options = Options(output=str(folder.path / output), rejects=str(folder.path / "rejects.jsonl"))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return Job(spec, StandardCatalog(), options, topic).run(thread_pool()), topic.seen
    finally:
        signal.signal(signal.SIGINT, previous)


def test_each_chunk_is_on_disk_before_it_is_acknowledged(folder):
    folder.write("out.jsonl", [{"earlier": True}])
    chunks = [[{"other": 1}], [{"n": 0}, {"n": 1}], [{"n": 2}]]
    report, seen = run(folder, chunks, field_step("n", "return 2 // value"))
    assert seen == [[2], [3, 1], [4, 1]]
    assert folder.records("out.jsonl") == [{"earlier": True}, {"other": 1}, {"n": 2}, {"n": 1}]
    assert (report.read, report.written, report.rejected, report.error) == (4, 3, 1, None)
    assert folder.names() == ["out.jsonl", "p.yaml", "rejects.jsonl"]


def test_a_late_key_in_csv_is_a_reject(folder):
    run(folder, [[{"a": 1, "b": "x\ny"}], [{"b": 2}, {"a": 3, "c": 4}]], output="out.csv")
    assert folder.read("out.csv") == 'a,b\n1,"x\ny"\n,2\n'
    (reject,) = folder.records("rejects.jsonl")
    assert (reject["line"], reject["record"]) == (3, {"a": 3, "c": 4})


@pytest.mark.parametrize("output", ["out.parquet", "out.json", "out.jsonl.gz"])
def test_a_format_that_needs_an_end_is_refused(folder, output):
    with pytest.raises(PipelineError, match="never end"):
        run(folder, [], output=output)
    assert folder.names() == ["p.yaml"]


def test_a_step_that_must_see_every_record_is_refused_by_name(folder):
    step = {"name": "newest", "filter": {"type": "dedupe", "parameters": {"keep": "last"}}}
    with pytest.raises(PipelineError, match='"newest" must see every record'):
        run(folder, [], step)
