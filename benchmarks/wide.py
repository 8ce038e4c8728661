"""Awkward inputs, small and large, through each interface, ranked by the ratio to the best peer.

`cli` and `run` are whole processes. `http` is a whole-file run on a server that is already up, from
the request to the end of the download. All three stand beside the peers' scripts. `apply` is a
call on data in memory, beside the same peers' calls.
"""

import json
import os
import sys
import time
from contextlib import suppress
from functools import partial
from statistics import median_low
from typing import NamedTuple

import polars as pl
import psutil
from polars.testing import assert_frame_equal

import rowlift
from benchmarks import wide_inputs, wide_loop, wide_polars
from benchmarks.measure import ROOT, execute
from benchmarks.pipelines import ROWLIFT, checking_steps, result
from benchmarks.wide_cases import CASES, KEEP_REJECTS
from tests.server.support import Server

SMALL = 100
SIZES, INTERFACES = ("small", "large"), ("cli", "run", "http", "apply")
POLARS, LOOP = "map_elements", "loop"
_SCRIPT = "import sys, rowlift; rowlift.load(sys.argv[1], plugins=['.']).run(*sys.argv[2:])"
_SHORTEST_TURN = 0.3
_POLL_SECONDS = 0.01


class Time(NamedTuple):
    wall: float
    processor: float


class Line(NamedTuple):
    case: str
    rows: int
    interface: str
    ours: Time
    peers: dict[str, Time]

    def ratio(self, clock):
        return min(getattr(it, clock) for it in self.peers.values()) / getattr(self.ours, clock)

    def __str__(self):
        best = min(self.peers, key=self.peers.get)
        return (
            f"  {self.case:<10}{self.rows:>10,} {self.interface:<6}"
            f"{self.ours.wall * 1e3:10,.1f}{self.peers[best].wall * 1e3:10,.1f} {best:<13}"
            f"{self.ratio('wall'):6.2f}x{self.ratio('processor'):9.2f}x"
        )


def descendants_seconds():
    """The processor time of all processes under this one, ended or not."""
    total = sum(os.times()[2:4])
    for member in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(member.cpu_times()[:4])
    return total


def timed(call, shortest):
    """A call that is too short for the clocks is repeated."""
    before, calls = descendants_seconds(), 0
    own, started = time.process_time(), time.perf_counter()
    while not calls or time.perf_counter() - started < shortest:
        call()
        calls += 1
    wall, own = time.perf_counter() - started, time.process_time() - own
    return Time(wall / calls, (own + descendants_seconds() - before) / calls)


def race(calls, repeat, shortest=0):
    times = {name: [] for name in calls}
    for _ in range(repeat):
        for name, call in calls.items():
            os.sync()
            times[name].append(timed(call, shortest))
    return {name: Time(*map(median_low, zip(*it, strict=True))) for name, it in times.items()}


def agree(name, results):
    """Each is a frame of the good records, and the number of bad ones."""
    (first, (expected, rejected)), *others = results.items()
    if expected.is_empty() or (name in KEEP_REJECTS and not rejected):
        raise SystemExit(f"{name}: {first} wrote no records, or no rejects")
    for tool, (found, count) in others:
        try:
            assert_frame_equal(found, expected, check_exact=True, check_column_order=False)
            assert name not in KEEP_REJECTS or count == rejected, f"{count} rejects, {rejected}"
        except AssertionError as error:
            raise SystemExit(f"{name}: {tool} and {first} disagree: {error}") from None


def pipeline_file(name, folder):
    steps = [{"fields": {it.field: {"function": it.function}}} for it in CASES[name].steps]
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"steps": checking_steps(CASES[name]) + steps}, indent=1))
    return path


def over_http(server, pipeline, source, target):
    sample = {"kind": "file", "path": source.name}
    asked = {"path": pipeline.name, "yaml": pipeline.read_text(), "sample": sample}
    answer = server.post("/api/designer/runs", json=asked | {"format": target.suffix[1:]})
    url = f"/api/designer/runs/{answer.raise_for_status().json()['id']}"
    while (account := server.get(url).json())["state"] == "running":
        time.sleep(_POLL_SECONDS + account["seconds"] / 50)
    if account["state"] != "done":
        raise SystemExit(f"the server's run failed: {account['error']}")
    for file in account["files"]:
        path = target if file["part"] == "output" else rejects_of(target)
        with server.client.stream("GET", f"{url}/{file['part']}") as got, path.open("wb") as copy:
            copy.writelines(got.iter_bytes())


def rejects_of(target):
    return target.with_name(f"{target.name}.rejects.jsonl")


def written(case, target):
    flat = case._replace(steps=tuple(it for it in case.steps if "." not in it.field))
    frame = result(flat, target)
    if case.format == "csv":
        # The csv module writes a null and an empty text alike.
        frame = frame.with_columns(pl.col(pl.String).replace("", None))
    entries = rejects_of(target).read_bytes().splitlines() if rejects_of(target).exists() else []
    return frame, len(entries)


def on_files(name, source, pipeline, interfaces, server, settings):
    case, python = CASES[name], sys.executable
    # The server's run takes one file.
    tools = [POLARS, LOOP, *(it for it in interfaces if it != "http" or source.is_file())]
    targets = {tool: settings.scratch / f"{name}-{tool}.{case.format}" for tool in tools}
    commands = {
        POLARS: [python, "-m", "benchmarks.wide_polars", name, source],
        LOOP: [python, "-m", "benchmarks.wide_loop", name, source],
        "cli": [*ROWLIFT, "run", pipeline, "--plugins", ROOT, "--quiet", "-i", source, "-o"],
        "run": [python, "-c", _SCRIPT, pipeline, source],
    }
    calls = {it: partial(execute, [*commands[it], targets[it]]) for it in tools if it in commands}
    if "http" in tools:
        os.link(source, settings.scratch / source.name)
        calls["http"] = partial(over_http, server, pipeline, source, targets["http"])
    times = race(calls, settings.repeat)
    agree(name, {tool: written(case, target) for tool, target in targets.items()})
    for target in targets.values():
        target.unlink()
        rejects_of(target).unlink(missing_ok=True)
    return times


def built(case, folder):
    """With function objects, as a caller in Python has them."""
    path = folder / "schema.yaml"
    path.write_text(json.dumps({"steps": checking_steps(case._replace(unless=None))}))
    pipeline = rowlift.load(path)
    if case.unless:
        tested, unwanted = case.unless
        pipeline = pipeline.filter(lambda row: row[tested] != unwanted)
    for step in case.steps:
        pipeline = pipeline.field(step.field, step.load())
    return pipeline


def in_memory(name, source, settings):
    """A frame of flat records, or a list of the others."""
    case, pipeline = CASES[name], built(CASES[name], settings.scratch)
    frame = wide_polars.read(case, source).collect()

    def with_rowlift(data):
        applied = pipeline.apply(data)
        return applied.data, len(applied.rejects)

    def with_polars():
        good, bad = wide_polars.apply(name, frame)
        return good, sum(it.height for it in bad)

    def with_loop(records):
        bad, rows = [], map(dict, records)
        return list(wide_loop.cleaned(case, rows, lambda *it: bad.append(it))), len(bad)

    if name in ("deep", "uneven"):
        records = list(map(json.loads, source.read_bytes().splitlines()))
        calls = {"apply": partial(with_rowlift, records), LOOP: partial(with_loop, records)}
    else:
        calls = {"apply": partial(with_rowlift, frame), POLARS: with_polars}
    results = {tool: call() for tool, call in calls.items()}
    agree(name, {tool: (pl.DataFrame(good), bad) for tool, (good, bad) in results.items()})
    del results
    return race(calls, settings.repeat, _SHORTEST_TURN)


def chosen(options, words):
    return [it for it in options if it in words] or list(options)


def run(settings):
    words, lines = settings.cases or (), []
    if unknown := set(words).difference(CASES, SIZES, INTERFACES):
        raise SystemExit(f"wide has no case, size or interface {', '.join(unknown)}")
    interfaces = chosen(INTERFACES, words)
    with Server(settings.scratch) as server:
        if "http" in interfaces:
            server.start("--plugins", ROOT)
        for name in chosen(CASES, words):
            pipeline = pipeline_file(name, settings.scratch)
            large = max(2 * SMALL, round(CASES[name].rows * settings.scale))
            for size in chosen(SIZES, words):
                rows = SMALL if size == "small" else large
                source = wide_inputs.file(settings.inputs, CASES[name], rows, settings.seed)
                races = []
                if whole := [it for it in interfaces if it != "apply"]:
                    races.append(on_files(name, source, pipeline, whole, server, settings))
                if "apply" in interfaces and source.is_file():
                    races.append(in_memory(name, source, settings))
                for times in races:
                    peers = {it: times.pop(it) for it in (POLARS, LOOP) if it in times}
                    lines += [Line(name, rows, *it, peers) for it in times.items()]
    print("\nwide: the results agree; times in ms; the worst first")
    print(f"  {'':<27}{'rowlift':>10}{'best peer':>10}{'ratio':>21}{'by CPU':>10}")
    print(*sorted(lines, key=lambda it: it.ratio("wall")), sep="\n", flush=True)
