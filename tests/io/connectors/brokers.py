"""A pipeline from a broker to out.jsonl, under either command that can follow one."""

import json
import os
import signal
import subprocess
from contextlib import suppress

import polars as pl

from rowlift.config import load_pipeline
from rowlift.model.flow import Shape
from rowlift.model.specs import Limits
from rowlift.runtime.built_ins import StandardCatalog
from tests.server.support import Server
from tests.services.programs import wait_for

DESCRIBE = """
import rowlift

def transform(row):
    message = rowlift.message()
    return {**row, "device": message.device, "path": message.path}
"""


def spec_of(folder, **pipeline):
    return load_pipeline(str(folder.write("p.yaml", json.dumps({"steps": [], **pipeline}))), ())


def source_of(folder, type, **parameters):
    endpoint = spec_of(folder, input={"type": type, "parameters": parameters}).input
    return StandardCatalog(project=str(folder.path)).open_source(endpoint, Limits())


def writer_of(folder, type, **parameters):
    endpoint = spec_of(folder, output={"type": type, "parameters": parameters}).output
    return StandardCatalog(project=str(folder.path)).open_sink(endpoint, Shape(), Limits())


class Reading:
    """Takes a source's chunks, and counts them for `ack`."""

    def __init__(self, source):
        self.source, self.chunks, self.count = source, source.chunks(), 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.source.close()

    def take(self, count):
        messages = []
        while len(messages) < count:
            messages += next(self.chunks).messages
            self.count += 1
        return messages

    def ack(self):
        self.source.ack(self.count)


class Follower:
    def __init__(self, folder, command, type, *steps, lake=None, **parameters):
        """With `lake`, the output is a folder of Parquet parts that has those options."""
        self._folder, self._process, self._lake = folder, None, lake
        self._server = Server(folder.path) if command == "serve" else None
        pipeline = {
            "input": {"type": type, "parameters": parameters},
            "steps": [*steps, {"transformer": {"code": DESCRIBE}}],
            "output": {"path": str(folder.path / "out.jsonl")},
        }
        if lake:
            pipeline["output"] = {"path": f"{folder.path}/lake/", **lake}
        folder.write("pipelines/p.yaml", json.dumps(pipeline))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        if self._server:
            self._process = self._server.start().process
            return
        with (self._folder.path / "server.log").open("a") as log:
            more = {"stdin": subprocess.DEVNULL, "stderr": log, "process_group": 0}
            self._process = self._folder.start("run pipelines/p.yaml", **more)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def stop(self):
        self._process.terminate()
        assert self._process.wait(60) == 0, self.log
        assert "Traceback" not in self.log

    @property
    def log(self):
        return self._folder.read("server.log")

    def records(self):
        if self._lake:
            parts = sorted(self._folder.path.glob("lake/**/*.parquet"))
            return pl.read_parquet(parts, hive_partitioning=True).to_dicts() if parts else []
        file = self._folder.path / "out.jsonl"
        lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
        return [json.loads(line) for line in lines]

    def wait_for(self, count):
        """Until that many different records are written."""
        wait_for(lambda: len({it["n"] for it in self.records()}) >= count, lambda: self.log, 60)
