"""Each shape of data through each interface, as a ratio to the quickest peer.

With no `--cases`, it runs the eight main shapes, large, through `cli` and `run`. `--cases` takes
names of cases, `others` for the rest of them, sizes and interfaces. `--tools` picks the peers.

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
from hashlib import sha1
from statistics import geometric_mean, median_low
from typing import NamedTuple

import orjson
import polars as pl
import psutil
from polars.testing import assert_frame_equal

import rowlift
from benchmarks import shape_inputs, shape_loop, shape_polars
from benchmarks.measure import ROOT, execute
from benchmarks.pipelines import ROWLIFT, checking_steps, result
from benchmarks.shape_cases import CASES, KEEP_REJECTS, MAIN
from tests.server.support import Server

SMALL = 100
SIZES, INTERFACES = ("small", "large"), ("cli", "run", "http", "apply")
PEERS = POLARS, STREAMING, LOOP = "map_elements", "streaming", "loop"
_UNEVEN = ("events", "messages")
"""Polars would write a null for each absent key, so it is no peer on these inputs."""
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
        floor = CASES[self.case].floor
        return (
            f"  {self.case:<13}{self.rows:>10,} {self.interface:<6}"
            f"{self.ours.wall * 1e3:10,.1f}{self.peers[best].wall * 1e3:10,.1f} {best:<13}"
            f"{self.ratio('wall'):6.2f}x{self.ratio('processor'):9.2f}x"
            f"{floor:7.1f}x {'met' if self.ratio('wall') >= floor else 'MISSED'}"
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
            # A peer that took far longer than another is not worth timing again.
            firsts = [times[it][0].wall for it in PEERS if times.get(it)]
            if name not in PEERS or not times[name] or times[name][0].wall < 1.5 * min(firsts):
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
    if CASES[name].transformer:
        steps.append({"transformer": {"function": CASES[name].transformer}})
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
    if case.data in _UNEVEN and not case.to:
        with target.open("rb") as lines:
            texts = map(orjson.dumps, map(orjson.loads, lines))
            frame = pl.DataFrame({"digest": [sha1(it).digest() for it in texts]})
    else:
        frame = result(flat._replace(format=case.to or case.format), target)
    if target.suffix == ".csv":
        # The csv module writes a null and an empty text alike.
        frame = frame.with_columns(pl.col(pl.String).replace("", None))
    entries = rejects_of(target).read_bytes().splitlines() if rejects_of(target).exists() else []
    return frame, len(entries)


def peers_of(case, words):
    if case.data in _UNEVEN:
        return [LOOP]
    able = [POLARS, STREAMING] if case.to == "parquet" else PEERS
    return [it for it in able if any(word in it for word in words or ())] or able


def on_files(name, source, pipeline, interfaces, server, settings):
    case, python = CASES[name], sys.executable
    # The server's run takes one file.
    ours = [it for it in interfaces if it != "http" or source.is_file()]
    tools = [*peers_of(case, settings.tools), *ours]
    targets = {tool: settings.scratch / f"{name}-{tool}.{case.to or case.format}" for tool in tools}
    commands = {
        POLARS: [python, "-m", "benchmarks.shape_polars", name, source],
        STREAMING: [python, "-m", "benchmarks.shape_polars", "stream", name, source],
        LOOP: [python, "-m", "benchmarks.shape_loop", name, source],
        "cli": [*ROWLIFT, "run", pipeline, "--plugins", ROOT, "--quiet", "-i", source, "-o"],
        "run": [python, "-c", _SCRIPT, pipeline, source],
    }
    calls = {it: partial(execute, [*commands[it], targets[it]]) for it in tools if it in commands}
    if "http" in tools:
        with suppress(FileExistsError):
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

    def with_rowlift(data):
        applied = pipeline.apply(data)
        return applied.data, len(applied.rejects)

    def with_polars(frame):
        good, bad = shape_polars.apply(name, frame)
        return good, sum(it.height for it in bad)

    def with_loop(records):
        bad, rows = [], map(dict, records)
        return list(shape_loop.cleaned(case, rows, lambda *it: bad.append(it))), len(bad)

    if name in ("deep", "uneven", *_UNEVEN):
        records = list(map(json.loads, source.read_bytes().splitlines()))
        calls = {"apply": partial(with_rowlift, records), LOOP: partial(with_loop, records)}
    else:
        frame = shape_polars.read(case, source).collect()
        calls = {"apply": partial(with_rowlift, frame), POLARS: partial(with_polars, frame)}
    results = {tool: call() for tool, call in calls.items()}
    agree(name, {tool: (pl.DataFrame(good), bad) for tool, (good, bad) in results.items()})
    del results
    return race(calls, settings.repeat, _SHORTEST_TURN)


def chosen(options, words, default):
    return [it for it in options if it in words] or default


def summary(lines, interface):
    """The geometric mean of the main shapes that were run, and the worst case."""
    ours = {it.case: it for it in lines if it.interface == interface and it.rows > SMALL}
    shapes = [some for cases in MAIN if (some := [ours[it] for it in cases if it in ours])]
    if shapes:
        wall, processor = (
            geometric_mean(geometric_mean(it.ratio(clock) for it in some) for some in shapes)
            for clock in Time._fields
        )
        worst = min((it for some in shapes for it in some), key=lambda it: it.ratio("wall"))
        print(
            f"  {interface}: geometric mean of {len(shapes)} of the {len(MAIN)} shapes {wall:.2f}x"
            f" ({processor:.2f}x by CPU); the worst is {worst.case}, {worst.ratio('wall'):.2f}x"
        )


def run(settings):
    words, lines = list(settings.cases or ()), []
    if unknown := set(words).difference(CASES, SIZES, INTERFACES, ["others"]):
        raise SystemExit(f"shapes has no case, size or interface {', '.join(unknown)}")
    main = [name for cases in MAIN for name in cases]
    words += [it for it in CASES if it not in main and "others" in words]
    interfaces = chosen(INTERFACES, words, ["cli", "run"])
    with Server(settings.scratch) as server:
        if "http" in interfaces:
            server.start("--plugins", ROOT)
        for name in chosen(CASES, words, main):
            pipeline = pipeline_file(name, settings.scratch)
            large = max(2 * SMALL, round(CASES[name].rows * settings.scale))
            for size in chosen(SIZES, words, ["large"]):
                rows = SMALL if size == "small" else large
                source = shape_inputs.file(settings.inputs, CASES[name], rows, settings.seed)
                races = []
                if whole := [it for it in interfaces if it != "apply"]:
                    races.append(on_files(name, source, pipeline, whole, server, settings))
                if "apply" in interfaces and source.is_file() and not CASES[name].to:
                    races.append(in_memory(name, source, settings))
                for times in races:
                    peers = {it: times.pop(it) for it in PEERS if it in times}
                    lines += [Line(name, rows, *it, peers) for it in times.items()]
    print("\nshapes: the results agree; times in ms")
    print(f"  {'':<30}{'rowlift':>10}{'best peer':>10}{'ratio':>21}{'by CPU':>10}{'floor':>8}")
    print(*lines, sep="\n", flush=True)
    for interface in interfaces:
        summary(lines, interface)
