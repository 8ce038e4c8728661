"""Runs pipelines in a folder, as the command or, more quickly, in this process."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest.mock import patch

from rowlift.config import load_pipeline
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.threads import thread_pool

ROWLIFT = str(Path(sys.executable).with_name("rowlift"))
SMALL_CHUNKS = "limits.chunk_bytes=64"
"""Makes even a tiny file count as large, so that it takes the column lane."""


def field_step(name, body, **keys):
    """A step that runs one function, given as the lines of its body."""
    code = "def transform(value, row):\n" + textwrap.indent(textwrap.dedent(body), "    ")
    return {"fields": {name: {"code": code, **keys}}}


def row_step(kind, body):
    name = "filter" if kind == "filter" else "transform"
    return {kind: {"code": f"def {name}(row):\n" + textwrap.indent(textwrap.dedent(body), "    ")}}


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, name, content):
        """Text is dedented, and a list becomes JSON Lines."""
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        elif isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n")
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def pipeline(self, *steps):
        return self.write("p.yaml", json.dumps({"steps": steps}, indent=1, ensure_ascii=False))

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def records(self, name):
        file = self.path / name
        return [json.loads(it) for it in file.read_bytes().splitlines()] if file.exists() else []

    def names(self):
        return sorted(file.name for file in self.path.iterdir())

    def command(self, line, **more):
        """The words of `line` are the arguments."""
        more = {"capture_output": True, "text": True, "timeout": 100} | more
        done = subprocess.run([ROWLIFT, *line.split()], cwd=self.path, **more)
        assert "Traceback" not in (done.stderr or ""), done.stderr
        return done

    def start(self, line, **more):
        return subprocess.Popen([ROWLIFT, *line.split()], cwd=self.path, **more)

    def run(self, source, output="out.jsonl", *overrides, **options):
        """Run p.yaml in this process, with its rejects in rejects.jsonl."""
        (self.path / "rejects.jsonl").unlink(missing_ok=True)
        options = Options(
            inputs=[str(self.path / source)],
            output=str(self.path / output),
            rejects=str(self.path / "rejects.jsonl"),
            **{"tolerance": Tolerance(everything=True)} | options,
        )
        spec = load_pipeline(str(self.path / "p.yaml"), overrides)
        return Job(spec, StandardCatalog(), options).run(thread_pool())

    def both_lanes(self, source, columns=True):
        """The records and the rejects, which must not depend on the lane.

        `columns` says whether the lifted run must take the column lane or must not. Nested and
        uneven JSON does not, and then the test only compares rows with rows.
        """
        from rowlift.engine.column_lane import ColumnLane

        outcomes = []
        for lift in False, True:
            with patch.object(ColumnLane, "run", autospec=True, side_effect=ColumnLane.run) as lane:
                self.run(source, "out.jsonl", SMALL_CHUNKS, lift=lift)
            assert lane.called == (lift and columns), f"the column lane ran {lane.call_count} times"
            outcomes.append((self.read("out.jsonl"), self.records("rejects.jsonl")))
        assert outcomes[0] == outcomes[1]
        return self.records("out.jsonl"), outcomes[0][1]
