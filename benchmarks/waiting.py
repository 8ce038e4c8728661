"""Functions that wait on a local service or on a model, beside scripts that do the same."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from bisect import bisect_left
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

from benchmarks.measure import ROOT, execute, seconds
from benchmarks.waiting_service import LATENCY

ROWLIFT = Path(sys.executable).with_name("rowlift")
PEER = [sys.executable, "-m", "benchmarks.waiting_peer"]
CASES = [("with_aiohttp", 32, 2500), ("with_aiohttp", 500, 40_000), ("with_streams", 500, 40_000)]
RATE = 200
TEXTS = 4000
SENTENCE = "the order came late but support was kind and sent a new lamp within two days"


def _save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _load(path):
    return list(map(json.loads, path.read_text().splitlines()))


def _ours(scratch, fields, *options):
    (pipeline := scratch / "p.yaml").write_text(json.dumps({"steps": [{"fields": fields}]}))
    files = ["-i", scratch / "in.jsonl", "-o", scratch / "ours.jsonl"]
    return [ROWLIFT, "run", pipeline, *files, "--quiet", *options]


def _theirs(scratch, job, count):
    return [*PEER, scratch / "in.jsonl", scratch / "theirs.jsonl", job, count]


def _seen():
    address = f"http://127.0.0.1:{os.environ['SERVICE_PORT']}/seen"
    with build_opener(ProxyHandler({})).open(address) as reply:
        return json.load(reply)


def _scoring(client, **keys):
    return {"score": {"function": f"waiting_peer:{client}", "new": True, "retries": 5, **keys}}


def _concurrency(scratch, scale):
    print(
        "| Client | Concurrency | Most in flight | Share of the ideal rate | The script's | Ratio |"
    )
    print("|---|---|---|---|---|---|")
    for client, concurrency, rows in CASES:
        _save(scratch / "in.jsonl", ({"id": it} for it in range(int(rows * scale))))
        ours = _ours(scratch, _scoring(client, concurrency=concurrency))
        times, shares = [], []
        for command in _theirs(scratch, client, concurrency), ours:
            times.append(seconds(command))
            arrivals = (seen := _seen())["arrivals"]
            rate = len(arrivals) / (arrivals[-1] + LATENCY - arrivals[0])
            shares.append(rate / (concurrency / LATENCY))
        if _load(scratch / "ours.jsonl") != _load(scratch / "theirs.jsonl"):
            raise SystemExit(f"{client}: the results differ")
        figures = f"{seen['most']} | {shares[1]:.1%} | {shares[0]:.1%} | {times[0] / times[1]:.2f}x"
        print(f"| {client} | {concurrency} | {figures} |")


def _rate(scratch):
    _save(scratch / "in.jsonl", ({"id": it} for it in range(3 * RATE)))
    fields = {"id": {"code": "def transform(value, row): return value"}}
    fields |= _scoring("with_streams", rate=f"{RATE}/s")
    execute(_ours(scratch, fields, "--workers", 4, "--set", "limits.chunk_bytes=8KiB"))
    arrivals = _seen()["arrivals"]
    most = max(bisect_left(arrivals, it + 1) - at for at, it in enumerate(arrivals))
    print(f"\nWith rate {RATE}/s and 4 workers, the busiest second had {most} requests.")


def run(settings):
    shutil.copy(ROOT / "benchmarks/waiting_peer.py", settings.scratch)
    command = [sys.executable, "-m", "benchmarks.waiting_service"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as service:
        try:
            os.environ["SERVICE_PORT"] = service.stdout.readline().strip()
            _concurrency(settings.scratch, settings.scale)
            _rate(settings.scratch)
        finally:
            service.kill()


def model(settings):
    """The recipe's model, as the manual prints it."""
    scratch, draw = settings.scratch, random.Random(settings.seed)
    page = (ROOT / "docs/waiting.md").read_text()
    (scratch / "model.py").write_text(re.search(r'"model.py"\n(.*?)```', page, re.DOTALL)[1])
    # The first load may download the model.
    execute([sys.executable, scratch / "model.py"])
    count, words = int(TEXTS * settings.scale), SENTENCE.split()
    texts = (" ".join(draw.choices(words, k=draw.randrange(8, 40))) for _ in range(count))
    _save(scratch / "in.jsonl", ({"text": it} for it in texts))
    theirs = seconds(_theirs(scratch, "embed", 64))
    ours = seconds(
        _ours(scratch, {"vector": {"function": "model:embed", "new": True, "batch": 64}})
    )
    vectors = ([it["vector"] for it in _load(scratch / f"{by}.jsonl")] for by in ("ours", "theirs"))
    if not np.allclose(*vectors, atol=1e-5):
        raise SystemExit("the vectors differ")
    print("| Texts | Called directly | rowlift | Ratio |\n|---|---|---|---|")
    print(f"| {count:,} | {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.2f}x |")
