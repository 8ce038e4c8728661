"""Runs incremental pipelines in this process."""

import json
import os
import time

import rowlift
from rowlift.config import load_pipeline
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.workers.threads import thread_pool

TYPED = {"schema": {"fields": {"id": "int"}}}


def declare(folder, *steps, output="out.jsonl", file="p.yaml", **input):
    (folder.path / "drop").mkdir(exist_ok=True)
    input = {"path": "drop/", "incremental": True} | input
    folder.write(file, json.dumps({"input": input, "steps": steps, "output": output}))


def run(folder, *overrides, file="p.yaml", **options):
    spec = load_pipeline(str(folder.path / file), overrides)
    options = Options(**{"rejects": str(folder.path / "rejects.jsonl")} | options)
    return Job(spec, StandardCatalog(), options).run(thread_pool())


def state(folder, file="p.yaml"):
    return rowlift.load(folder.path / file).state()


def drop(folder, name, content, age=3600):
    """Add to a file in the drop folder, which was then last written `age` seconds ago."""
    file = folder.path / "drop" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as opened:
        opened.write(content if isinstance(content, bytes) else content.encode())
    os.utime(file, (time.time() - age,) * 2)
    return file


def lines(*ids):
    return "".join(f'{{"id": {json.dumps(it)}}}\n' for it in ids)


def ids(folder, name="out.jsonl"):
    return [it["id"] for it in folder.records(name)]
