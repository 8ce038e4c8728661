import textwrap

import pytest

PRELUDE = """
import asyncio, json, os, time
import rowlift

def note(*what):
    with open({log!r}, "a") as log:
        log.write(json.dumps(what) + "\\n")

def times(*what):
    with open({log!r}) as log:
        return log.read().splitlines().count(json.dumps(what))
"""


class Calling:
    """A folder whose functions can `note` what they are called with."""

    def __init__(self, folder):
        self.folder = folder

    def function(self, code, **keys):
        prelude = PRELUDE.format(log=str(self.folder.path / "log.jsonl"))
        return {"code": prelude + textwrap.dedent(code), **keys}

    def field(self, code, name="y", **keys):
        return {"fields": {name: self.function(code, **{"new": name == "y"} | keys)}}

    def prepare(self, records, *steps):
        (self.folder.path / "log.jsonl").unlink(missing_ok=True)
        records = [{"x": it} for it in records] if isinstance(records, range) else records
        self.folder.write("in.jsonl", records)
        self.folder.pipeline(*steps)

    def run(self, records, *steps, overrides=(), **options):
        self.prepare(records, *steps)
        return self.folder.run("in.jsonl", "out.jsonl", *overrides, **options)

    def command(self, options=""):
        return self.folder.command(
            f"run p.yaml -i in.jsonl -o out.jsonl --rejects rejects.jsonl {options}"
        )

    @property
    def notes(self):
        return self.folder.records("log.jsonl")

    @property
    def out(self):
        return self.folder.records("out.jsonl")

    @property
    def rejects(self):
        found = self.folder.records("rejects.jsonl")
        return [(it["record"].get("x"), it["errors"][0]["code"]) for it in found]

    @property
    def most_in_flight(self):
        """From notes of "in" and "out"."""
        now = most = 0
        for what, *_ in self.notes:
            now += {"in": 1, "out": -1}[what]
            most = max(most, now)
        return most


@pytest.fixture
def calling(folder, monkeypatch):
    monkeypatch.setattr("rowlift.model.backoff.FIRST_WAIT", 0.001)
    monkeypatch.setattr("rowlift.model.backoff.LONGEST_WAIT", 0.01)
    return Calling(folder)
